"""The realistic workloads in two sets. Tune the calibration on one, and judge it on the other.

A held-out workload whose figures have guided a change belongs in the tuning set from then on.
"""

import ast
import configparser
import fractions
import html.parser
import io
import pprint

from .realistic import REALISTIC, orders


def unparse_code():
    tree = ast.parse(
        "".join(
            f"def {order.customer}(items, rate={order.price}):\n"
            f"    return sum(item.price * rate for item in items if item.tag in {order.tags})\n"
            for order in orders(150)
        )
    )
    return lambda: ast.unparse(tree)


def round_trip_settings():
    sections = {
        f"order {order.number}": {"customer": order.customer, "note": "%(customer)s " + order.note}
        for order in orders(400)
    }

    def work():
        written, read, text = (
            configparser.ConfigParser(),
            configparser.ConfigParser(),
            io.StringIO(),
        )
        written.read_dict(sections)
        written.write(text)
        read.read_string(text.getvalue())
        return [dict(read[name]) for name in read.sections()]

    return work


def add_fractions():
    prices = [str(order.price) for order in orders(3000)]
    rate = fractions.Fraction(19, 100)
    return lambda: sum(round(fractions.Fraction(price) * (1 + rate), 2) for price in prices)


def parse_html():
    text = "".join(
        f'<tr id="{order.number}"><td class="name">{order.customer}</td>'
        f'<td><a href="/notes?a=1&amp;b=2">{order.note}</a></td></tr>\n'
        for order in orders(700)
    )
    return lambda: html.parser.HTMLParser().feed(text)


def print_prettily():
    records = [vars(order) for order in orders(350)]
    return lambda: pprint.pformat(records, width=60)


TUNING = {
    name: REALISTIC[name] for name in ("asyncio", "email", "json", "tomllib", "jinja2", "pyyaml")
}
HELD_OUT = {name: prepare for name, prepare in REALISTIC.items() if name not in TUNING} | {
    "ast": unparse_code,
    "configparser": round_trip_settings,
    "fractions": add_fractions,
    "html": parse_html,
    "pprint": print_prettily,
}
