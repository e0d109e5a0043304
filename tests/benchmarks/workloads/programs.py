"""Short programs of one's own that drive a real library, and a tight loop that drives none."""

import random

from .realistic import WORDS


def django_view():
    """A page with the classic fault: one more query for each row."""
    import django
    from django.conf import settings

    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
    settings.configure(DATABASES={"default": database})
    django.setup()
    from django.db import connection, models
    from django.http import HttpResponse
    from django.template import Context, Engine

    class Author(models.Model):
        name = models.CharField(max_length=50)

        class Meta:
            app_label = "shop"

    class Book(models.Model):
        title = models.CharField(max_length=50)
        author = models.ForeignKey(Author, models.CASCADE)

        class Meta:
            app_label = "shop"

    with connection.schema_editor() as editor:
        editor.create_model(Author)
        editor.create_model(Book)
    authors = [Author.objects.create(name=word) for word in WORDS]
    for number in range(300):
        Book.objects.create(title=f"Volume {number}", author=authors[number % len(authors)])
    page = Engine().from_string("{% for b in books %}{{ b.title }}: {{ b.by|title }}{% endfor %}")

    def describe(book):
        return {"title": book.title, "by": book.author.name}

    def view():
        books = []
        for book in Book.objects.order_by("title"):
            books.append(describe(book))
        return HttpResponse(page.render(Context({"books": books})))

    return view


def pandas_rows():
    import pandas

    generator = random.Random(0)
    table = pandas.DataFrame(
        {
            "customer": generator.choices(WORDS, k=2000),
            "price": [generator.uniform(1, 100) for _ in range(2000)],
            "count": [generator.randrange(1, 9) for _ in range(2000)],
        }
    )

    def discounted(row):
        return row["price"] * (0.9 if row["count"] > 4 else 1.0)

    def report():
        totals = {}
        for _, row in table.iterrows():
            totals[row["customer"]] = totals.get(row["customer"], 0) + row["price"]
        net = table.assign(net=table.apply(discounted, axis=1))
        return totals, net.groupby("customer")["net"].sum()

    return report


def sqlglot_transpile():
    import sqlglot
    from sqlglot import exp

    queries = [
        f"SELECT c.name, SUM(o.price * {number}) AS total FROM orders o JOIN {word} c"
        f" ON c.id = o.customer WHERE o.day > DATE_SUB(NOW(), INTERVAL {number} DAY)"
        " GROUP BY c.name HAVING COUNT(*) > 2 ORDER BY total DESC LIMIT 10"
        for number in range(1, 9)
        for word in WORDS
    ]

    def migrate():
        tables, results = set(), []
        for query in queries:
            tree = sqlglot.parse_one(query, read="mysql")
            tables.update(table.name for table in tree.find_all(exp.Table))
            results.append(tree.sql(dialect="postgres", pretty=True))
        return tables, results

    return migrate


def tight_loop():
    def step(number):
        if number % 2:
            return 3 * number + 1
        return number // 2

    def longest_chain():
        longest = 0
        for start in range(1, 3000):
            number, length = start, 1
            while number != 1:
                number = step(number)
                length += 1
            longest = max(longest, length)
        return longest

    return longest_chain


# Named as the distributions that they drive are.
DRIVERS = {"Django": django_view, "pandas": pandas_rows, "sqlglot": sqlglot_transpile}
