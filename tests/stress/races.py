"""The chaos scenario against a copy of the extension that is built with ThreadSanitizer."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import fastlsprof

from . import FREE_THREADED, Unavailable

HERE = Path(__file__).parent
SOURCES = sorted(HERE.parent.parent.glob("Modules/**/*.c"))
FLAGS = [
    *("-shared", "-fPIC", "-std=c11", "-O1", "-g", "-fvisibility=hidden"),
    *("-fsanitize=thread", "-finstrument-functions"),
    "-Wl,--wrap=_PyEval_StopTheWorld,--wrap=_PyEval_StartTheWorld",
    *(f"-DPyMem_{name}=PyMem_Raw{name}" for name in ("Malloc", "Calloc", "Free")),
    f"-I{sysconfig.get_path('include')}",
]


def build(folder):
    package = Path(folder, "fastlsprof")
    shutil.copytree(Path(fastlsprof.__file__).parent, package)
    core = package / f"_core{sysconfig.get_config_var('EXT_SUFFIX')}"
    subprocess.run(["gcc", *FLAGS, *SOURCES, HERE / "_tsan_ordering.c", "-o", core], check=True)


def run(seed, length):
    if not (FREE_THREADED and SOURCES and shutil.which("gcc")):
        raise Unavailable("it needs a free-threaded Python, the C sources and GCC")
    runtime = subprocess.check_output(["gcc", "-print-file-name=libtsan.so"], text=True).strip()
    with tempfile.TemporaryDirectory() as folder:
        build(folder)
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join([folder, str(HERE.parent)]),
            "LD_PRELOAD": runtime,
            "TSAN_OPTIONS": "ignore_noninstrumented_modules=1:die_after_fork=0",
        }
        command = [sys.executable, "-m", "stress", f"--seed={seed}", f"--length={length / 3}"]
        report = subprocess.check_output([*command, "chaos"], env=environment, text=True)
    return report.strip().removeprefix("chaos: ok: ")
