"""Total some receipts. A short program whose time goes into the libraries that it calls."""

from datetime import datetime
from fractions import Fraction

RECEIPTS = [f"2024-{n % 12 + 1:02}-{n % 28 + 1:02},{n % 97}.{n % 100:02}" for n in range(5000)]


def monthly_totals(receipts):
    totals = {}
    for receipt in receipts:
        day, amount = receipt.split(",")
        month = datetime.strptime(day, "%Y-%m-%d").month
        totals[month] = totals.get(month, 0) + Fraction(amount)
    return totals


if __name__ == "__main__":
    print(f"The best month made {float(max(monthly_totals(RECEIPTS).values())):.2f}.")
