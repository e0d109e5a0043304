"""Everyday jobs for widely used libraries, on generated input that is the same on every run."""

import asyncio
import dataclasses
import difflib
import email.message
import email.policy
import io
import json
import logging
import random
import tomllib

WORDS = ("amber", "bridge", "cargo", "delta", "engine", "forest", "garden", "harbour", "island")


@dataclasses.dataclass
class Order:
    number: int
    customer: str
    note: str
    price: float
    tags: list[str]


def orders(count):
    generator = random.Random(0)

    def words(length):
        return generator.choices(WORDS, k=length)

    return [
        Order(number, "_".join(words(2)), " ".join(words(9)), number * 1.25, words(3))
        for number in range(count)
    ]


def round_trip_json():
    records = orders(1500)

    def work():
        for record in records:
            Order(**json.loads(json.dumps(dataclasses.asdict(record))))

    return work


def parse_toml():
    text = "".join(
        f'[orders.{order.number}]\ncustomer = "{order.customer}"  # buyer\n'
        f'note = "{order.note}"\nprice = {order.price}\ntags = {order.tags}\n\n'
        for order in orders(500)
    )
    return lambda: tomllib.loads(text)


def write_and_read_mail():
    records = orders(10)

    def work():
        for order in records:
            message = email.message.EmailMessage()
            message["From"] = "Shop <shop@example.com>"
            message["To"] = f"{order.customer}@example.org"
            message["Subject"] = order.note
            message.set_content(f"{order.note}\n" * 20)
            received = email.message_from_bytes(bytes(message), policy=email.policy.default)
            received.items()
            received.get_content()

    return work


def write_log():
    records = orders(1800)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logger = logging.getLogger("shop.orders")
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.INFO)

    def work():
        handler.setStream(io.StringIO())
        for order in records:
            logger.debug("looking at %r", order)
            logger.info("order %d costs %.2f", order.number, order.price)

    return work


def run_task_queue():
    records = orders(3000)

    async def consume(queue):
        while await queue.get():
            await asyncio.sleep(0)

    async def produce():
        queue = asyncio.Queue(maxsize=16)
        async with asyncio.TaskGroup() as group:
            consumers = [group.create_task(consume(queue)) for _ in range(8)]
            for item in records + [None] * len(consumers):
                await queue.put(item)

    return lambda: asyncio.run(produce())


def compare_texts():
    old = [f"{order.number}: {order.note}\n" for order in orders(500)]
    new = [line if index % 5 else line.replace("cargo", "load") for index, line in enumerate(old)]
    return lambda: list(difflib.ndiff(old, new))


def render_template():
    import jinja2

    source = """
        {% macro tag(name) %}<a href="/tags/{{ name|urlencode }}">{{ name }}</a>{% endmacro %}
        <table>{% for order in orders %}
          <tr class="{{ loop.cycle('odd', 'even') }}">
            <td>{{ order.customer|title }}</td><td>{{ order.note|truncate(40) }}</td>
            <td>{% if order.price %}{{ '%.2f'|format(order.price) }}{% else %}free{% endif %}</td>
            <td>{% for name in order.tags %}{{ tag(name) }}{% endfor %}</td>
          </tr>
        {% endfor %}</table>
    """
    records = orders(450)
    return lambda: jinja2.Environment(autoescape=True).from_string(source).render(orders=records)


def highlight_code():
    from pygments import formatters, highlight, lexers

    source = "".join(
        f'def {order.customer}(items, rate={order.price}):\n    """{order.note}."""\n'
        f"    wanted = {order.tags}  # by tag\n"
        "    return sum(item.price * rate for item in items if item.tag in wanted)\n\n"
        for order in orders(40)
    )
    return lambda: highlight(source, lexers.PythonLexer(), formatters.HtmlFormatter())


def convert_markdown():
    import markdown

    text = "".join(
        f"## Order {order.number}\n\nFor **{order.customer}**: {order.note}, see "
        f"[the invoice](/invoices/{order.number}) and `price={order.price}`.\n\n"
        + "".join(f"- *{tag}*\n" for tag in order.tags)
        + "\n"
        for order in orders(45)
    )
    return lambda: markdown.markdown(text)


def round_trip_yaml():
    import yaml

    records = [dataclasses.asdict(order) for order in orders(30)]
    return lambda: yaml.safe_load(yaml.safe_dump(records))


REALISTIC = {
    "asyncio": run_task_queue,
    "difflib": compare_texts,
    "email": write_and_read_mail,
    "json": round_trip_json,
    "logging": write_log,
    "tomllib": parse_toml,
    "jinja2": render_template,
    "markdown": convert_markdown,
    "pygments": highlight_code,
    "pyyaml": round_trip_yaml,
}

# The workloads that are named after a distribution, whose version the report gives.
PACKAGES = ("jinja2", "markdown", "pygments", "pyyaml")
