"""Call the extension in primes.c, which calls back."""

import primes


def show(found: int) -> None:
    print(found, "primes")


primes.count(100_000, show)
