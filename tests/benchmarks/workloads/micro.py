"""One kind of event and next to no other work: a tracing profiler's worst cases."""


def recursion():
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    return lambda: fibonacci(22)


def methods():
    class Counter:
        value = 0

        def add(self, amount):
            self.value += amount

    def work():
        counter = Counter()
        for _ in range(50_000):
            counter.add(1)

    return work


def builtins():
    def work():
        stack = []
        for _ in range(20_000):
            stack.append(len(stack))
            stack.pop()

    return work


def generators():
    def doubled(numbers):
        for number in numbers:
            yield 2 * number

    return lambda: sum(doubled(doubled(range(25_000))))


MICRO = {case.__name__: case for case in (recursion, methods, builtins, generators)}
