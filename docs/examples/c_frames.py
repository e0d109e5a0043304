"""Where NumPy and zlib spend their time. Needs NumPy, and libdw from elfutils."""

import zlib

import numpy as np

import fastlsprof


def smooth(signal: np.ndarray) -> np.ndarray:
    return np.cumsum(np.sin(signal))


def pack(signal: np.ndarray) -> bytes:
    return zlib.compress(signal.astype(np.int16).tobytes())


def main() -> None:
    noise = np.random.default_rng(1).normal(size=1_000_000)
    with fastlsprof.Sampler(native=True) as sampler:
        for _ in range(5):
            pack(smooth(noise))
    print(sampler.recording().report("tree"))


if __name__ == "__main__":
    main()
