"""A job with marks around the parts that matter. Run it with fastlsprof --scopes."""

import json
import zlib

from fastlsprof import scope

COMPRESS = scope("compress")


@scope("read rows")
def read_rows(count):
    for number in range(count):
        yield {"id": number, "name": f"customer {number}"}


@scope("export")
def export(count):
    rows = list(read_rows(count))
    with scope("encode"):
        data = json.dumps(rows).encode()
    with COMPRESS:
        return zlib.compress(data)


if __name__ == "__main__":
    for _ in range(3):
        export(20_000)
