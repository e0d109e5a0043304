"""The program in the screenshot: it reads orders, and writes a report on them."""

import json
import statistics
from datetime import datetime


def make_orders(count):
    return [
        json.dumps({"customer": f"c{n % 400}", "day": f"2025-03-{n % 28 + 1:02}", "total": n % 97})
        for n in range(count)
    ]


def parse_day(text):
    return datetime.strptime(text, "%Y-%m-%d")


def parse_order(line):
    order = json.loads(line)
    order["day"] = parse_day(order["day"])
    return order


def load_orders(lines):
    return [parse_order(line) for line in lines]


def belongs_to(order, customer):
    return order["customer"] == customer


def orders_of(customer, orders):
    return [order for order in orders if belongs_to(order, customer)]


def summarise(customer, orders):
    totals = [order["total"] for order in orders_of(customer, orders)]
    return customer, statistics.mean(totals), statistics.stdev(totals)


def write_report(orders):
    customers = sorted({order["customer"] for order in orders})
    return json.dumps([summarise(customer, orders) for customer in customers], indent=2)


def main():
    write_report(load_orders(make_orders(6000)))


if __name__ == "__main__":
    main()
