import fastlsprof


def square(n):
    return n * n


def through_a_helper():
    for n in range(200_000):
        _ = square(n)


def inline():
    for n in range(200_000):
        _ = n * n


with fastlsprof.Profile(compensate=True) as profile:
    through_a_helper()
    inline()

for function in profile.recording().functions:
    if function.name in ("through_a_helper", "inline", "OVERHEAD"):
        total, raw = function.total_time, function.raw_total_time
        print(f"{function.name:16} {total:.3f}, raw {raw:.3f}")
