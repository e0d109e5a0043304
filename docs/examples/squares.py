"""Share work among two processes. Run it with fastlsprof --subprocesses."""

from multiprocessing import Pool


def total(n):
    return sum(i * i for i in range(n))


if __name__ == "__main__":
    with Pool(2) as pool:
        pool.map(total, [100_000] * 8)
