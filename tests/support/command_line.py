"""Running programs in a folder of their own, with the profiler and without."""

import marshal
import os
import shutil
import subprocess
import sys
from textwrap import dedent

import fastlsprof
from fastlsprof._cli.run import Command
from support import rounds


class Folder:
    def __init__(self, path):
        self.path = path

    def write(self, source, name="app.py"):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(dedent(source), encoding="utf-8")

    def with_rounds(self):
        """Let its programs use `from rounds import sample_now`."""
        shutil.copy(rounds.__file__, self.path)
        return self

    def python(self, *arguments, stdout=subprocess.PIPE):
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=self.path,
            stdout=stdout,
            stderr=subprocess.PIPE,
            env={"PYTHONIOENCODING": "utf-8", **os.environ},
            encoding=os.environ.get("PYTHONIOENCODING", "utf-8"),
            timeout=60,
        )
        return done.returncode, done.stdout, done.stderr

    def profile(self, *arguments, **options):
        return self.python("-m", "fastlsprof", *arguments, **options)

    def run_both_ways(self, *arguments, flags=()):
        """Check that profiling changes neither the status nor the output, and return them."""
        plain = self.python(*flags, *arguments)
        assert self.python(*flags, "-m", "fastlsprof", "-o", "out.prof", *arguments) == plain
        return plain

    def stats(self, name="out.prof"):
        return marshal.loads((self.path / name).read_bytes())

    def calls(self):
        return {name: row[1] for (_, _, name), row in self.stats().items()}


def subcommand(name, arguments):
    """Run it in this process, and return its exit status. A failure is raised as SystemExit."""
    search_path = sys.path[:]
    try:
        fastlsprof.main([name, *arguments])
    except SystemExit as end:
        if end.code == 2 or not isinstance(end.code, int) or end.code == 0:
            raise
        return end.code
    finally:
        sys.path[:] = search_path
    return 0


def parse_arguments(arguments):
    """The command that would run a program, with its `config` and `recorder`."""
    return Command(arguments, None)
