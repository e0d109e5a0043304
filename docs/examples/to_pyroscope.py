"""An output for Continuous that posts each period to Pyroscope."""

import math
import tempfile
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen


def to_pyroscope(server, application):
    def post(period):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "period.pb.gz")
            period.save(file)
            body = file.read_bytes()
        query = {
            "name": application,
            "format": "pprof",
            "from": math.floor(period.started),
            "until": math.ceil(period.started + period.duration),
        }
        headers = {"Content-Type": "application/octet-stream"}
        urlopen(Request(f"{server}/ingest?{urlencode(query)}", body, headers), timeout=10).close()

    return post
