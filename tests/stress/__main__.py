"""Run stress scenarios, each in a process of its own."""

import argparse
import faulthandler
import importlib
import subprocess
import sys

from . import Unavailable, child_environment, scenarios

PATIENCE = 1800  # seconds for a full scenario; only a hung one takes this long


def run_here(name, seed, length, strict):
    faulthandler.enable()
    faulthandler.dump_traceback_later(max(100, PATIENCE * length), exit=True)
    try:
        print(f"{name}: ok:", importlib.import_module(f"stress.{name}").run(seed, length))
    except Unavailable as reason:
        print(f"{name}: skipped: {reason}")
        if strict:
            sys.exit(1)
    faulthandler.cancel_dump_traceback_later()


def run_in_child(name, seed, length, strict):
    options = [f"--seed={seed}", f"--length={length}", *["--strict-skips"] * strict, name]
    command = [sys.executable, "-m", "stress", *options]
    status = subprocess.run(command, env=child_environment()).returncode
    if status:
        print(f"{name}: FAILED with status {status}. To repeat it, pass:", *options, flush=True)
    return status


def main():
    known = ", ".join(scenarios())
    parser = argparse.ArgumentParser(prog="stress", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="scenario", help=f"{known} (default: all)")
    parser.add_argument("--seed", type=int, default=0, help="for all random choices (default: 0)")
    parser.add_argument("--length", type=float, default=1, help="1, the default, is the full run")
    parser.add_argument("--strict-skips", action="store_true", help="fail if one cannot run")
    options = parser.parse_args()
    if unknown := set(options.names) - set(scenarios()):
        parser.error(f"there is no scenario named {min(unknown)}; choose from {known}")
    if not 0 < options.length <= 1000:
        parser.error("the length must be above 0 and at most 1000")
    names = options.names or scenarios()
    settings = options.seed, options.length, options.strict_skips
    if len(names) == 1:
        run_here(names[0], *settings)
    else:
        statuses = [run_in_child(name, *settings) for name in names]
        sys.exit(any(statuses))


main()
