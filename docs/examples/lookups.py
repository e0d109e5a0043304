"""Nearly every lookup is quick, but one has to refill the cache."""

import time

cache = {}


def refill():
    time.sleep(0.02)
    cache.update((key, str(key)) for key in range(100))


def lookup(key):
    if key == 15_000:
        refill()
    return cache.get(key % 100)


def main():
    for key in range(20_000):
        lookup(key)
    print(len(cache), "keys are cached")


main()
