"""What some systems lack, as marks, and what they do in another way."""

import ctypes
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest

WINDOWS = sys.platform == "win32"


def _can_link():
    """Windows wants a privilege for it, and Wine reports success and makes nothing."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            os.symlink("target", link := os.path.join(folder, "link"))
        except OSError:
            return False
        return os.path.islink(link)


def _has_libdw():
    try:
        return hasattr(ctypes.CDLL("libdw.so.1"), "dwfl_frame_reg")  # new in elfutils 0.188
    except OSError:
        return False


def _can_unshare():
    command = ["unshare", "--mount", "--pid", "--fork", "true"]
    return shutil.which("unshare") and not subprocess.run(command, capture_output=True).returncode


needs_namespaces = pytest.mark.skipif(not _can_unshare(), reason="needs to make a container")
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
needs_exec = pytest.mark.skipif(WINDOWS, reason="needs an exec that keeps the process")
needs_signals = pytest.mark.skipif(WINDOWS, reason="needs the signals of POSIX")
needs_dev_fd = pytest.mark.skipif(WINDOWS, reason="needs names for descriptors, as in /dev/fd")
needs_posix_files = pytest.mark.skipif(WINDOWS, reason="needs the modes, names or FIFOs of POSIX")
needs_symlinks = pytest.mark.skipif(not _can_link(), reason="needs symbolic links")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs attach, C frames or ELF")
needs_c_frames = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64") or not _has_libdw(),
    reason="needs libdw, and Linux on x86-64",
)
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")
needs_windows = pytest.mark.skipif(not WINDOWS, reason="only Windows does this")

# The exit statuses after Ctrl-C, and after signal.raise_signal(SIGTERM).
INTERRUPTED = 0xC000013A if WINDOWS else -signal.SIGINT
TERMINATED = 3 if WINDOWS else -signal.SIGTERM


def marked(mark, *cases):
    """Cases for `parametrize`. One of several values is a tuple."""
    return [pytest.param(*(c if isinstance(c, tuple) else [c]), marks=mark) for c in cases]
