"""Add up scopes by layer and phase, and list the calls that break the schema."""

from pathlib import Path

from web_request import main

import fastlsprof

with fastlsprof.Scopes() as scopes:
    main()

layers = scopes.recording().layers(Path(__file__).with_name("web_request.toml"))
for (layer, phase), bucket in layers.items():
    total, own = bucket.total_time * 1000, bucket.self_time * 1000
    print(f"{layer:8}{phase:7} total {total:5.1f} ms  self {own:5.1f} ms")
for fault in layers.bad_nesting:
    print(f"{' > '.join(fault.path)} ({fault.calls} calls): {fault.reason}")
