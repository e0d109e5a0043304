"""Where a web request's time goes: in the handler, the ORM or the database driver."""

import json
import sqlite3

from fastlsprof import scope

database = sqlite3.connect(":memory:")
database.execute("create table orders (id, price)")
database.executemany("insert into orders values (?, ?)", [(n, n % 97) for n in range(5000)])


@scope("execute", layer="driver")
def execute(sql):
    return database.execute(sql).fetchall()


@scope("load orders", layer="orm")
def load_orders(on_load):
    rows = execute("select id, price from orders")
    orders = [{"id": number, "price": price} for number, price in rows]
    on_load(orders)
    return orders


@scope("add tax", layer="handler", subtract=True)  # the ORM calls this, but it is our code
def add_tax(orders):
    for order in orders:
        order["tax"] = round(order["price"] * 0.2, 2)


def list_orders():
    with scope("GET /orders", layer="handler", phase="load") as request:
        orders = load_orders(on_load=add_tax)
        request.switch("render")
        [(count,)] = execute("select count(*) from orders")  # goes round the ORM
        return json.dumps({"count": count, "orders": orders})


def main():
    for _ in range(20):
        list_orders()
    database.close()


if __name__ == "__main__":
    main()
