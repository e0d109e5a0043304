"""Nearly every lookup is quick, but one has to refill the cache."""

import time

cache = {}


def refill():
    time.sleep(0.02)
    cache.update((key, str(key)) for key in range(100))


def lookup(key):
    if key == 150_000:
        refill()
    return cache.get(key % 100)


def main():
    for key in range(200_000):
        lookup(key)


main()
