"""Real servers on loopback, for the tests and the benchmarks."""

import os
import signal
import socket
import subprocess
import sys
import sysconfig
from contextlib import contextmanager, suppress
from http.client import HTTPConnection

PATIENCE = 60
HOST = "127.0.0.1"
GUNICORN = ["gunicorn", "--no-control-socket", "--log-level=warning", "--bind=fd://{fd}"]
UVICORN = ["uvicorn", "--log-level=warning", "--fd={fd}"]


@contextmanager
def running(arguments, folder, pass_fds=(), grace=PATIENCE, script=False, **environment):
    """Run a module, and end it as a supervisor would. What it prints goes to server.log.

    script: start it by the command that pip installed, whose name has no ".py".
    """
    name, *rest = arguments
    program = [os.path.join(sysconfig.get_path("scripts"), name)] if script else ["-m", name]
    with open(os.path.join(folder, "server.log"), "w") as log:
        process = subprocess.Popen(
            [sys.executable, *program, *rest],
            cwd=folder,
            env={**os.environ, **environment},
            stdout=log,
            stderr=log,
            pass_fds=pass_fds,
            start_new_session=True,
        )
    try:
        yield
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(grace)
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextmanager
def serving(arguments, folder, **environment):
    """Yield the port. It listens before the server starts, so a first request just waits."""
    with socket.create_server((HOST, 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        fd, port = listener.fileno(), listener.getsockname()[1]
        with running([a.format(fd=fd) for a in arguments], folder, [fd], **environment):
            listener.close()  # so that a server that dies refuses its clients
            yield port


def get(port, path):
    connection = HTTPConnection(HOST, port, timeout=PATIENCE)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()
