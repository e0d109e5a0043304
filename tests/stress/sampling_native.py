"""The sampling scenario again, with C frames."""

import fastlsprof

from . import Unavailable, sampling


def run(seed, length):
    try:
        fastlsprof.Sampler(native=True)
    except (NotImplementedError, OSError) as error:
        raise Unavailable(error) from None
    return sampling.run(seed, length, native=True)
