"""Mark the parts of a job that matter, and time only those."""

import json
import zlib

from fastlsprof import Scopes, scope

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


with Scopes() as scopes:
    for _ in range(3):
        export(20_000)
print(scopes.recording().report("tree"))
