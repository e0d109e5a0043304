"""Programs of two parts that tracing slows unequally, for the accuracy suite.

Each part takes about a millisecond, so that a change in the machine's speed hits both alike.
"""

import time


def inline():
    total = 0
    for n in range(15_000):
        total += n * n % 7


def _square(n):
    return n * n % 7


def helper_calls():
    total = 0
    for n in range(10_000):
        total += _square(n)


def builtin_calls():
    found = []
    for n in range(5_000):
        found.append(min(abs(n - 50), len(found)))


def _squares(numbers):
    for n in numbers:
        yield n * n


def _remainders(numbers):
    for n in numbers:
        yield n % 7


def generators():
    total = 0
    for n in _remainders(_squares(range(8_000))):
        total += n


def _fibonacci(n):
    return n if n < 2 else _fibonacci(n - 1) + _fibonacci(n - 2)


def recursion():
    _fibonacci(19)


class _Account:
    def __init__(self):
        self.balance = 0

    def allows(self, amount):
        return self.balance + amount >= 0

    def add(self, amount):
        if self.allows(amount):
            self.balance += amount


def methods():
    account = _Account()
    for n in range(6_000):
        account.add(n % 7 - 3)


def sleep():
    time.sleep(0.001)


PROGRAMS = {
    "calls": (helper_calls, inline),
    "builtins": (builtin_calls, inline),
    "generators": (generators, inline),
    "recursion": (recursion, inline),
    "methods": (methods, inline),
    "sleep": (helper_calls, sleep),
}
