"""The recipes of docs/examples/services, each under the real server or framework."""

import importlib.util
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fastlsprof
from support import PATIENCE
from support.command_line import Folder
from support.sampled import needs_sampling
from support.servers import GUNICORN, UVICORN, get, running, serving
from support.systems import needs_fork
from support.third_party import need, python

pytestmark = [needs_sampling, needs_fork]

RECIPES = Path(__file__).resolve().parents[2] / "docs" / "examples" / "services"
REQUESTS = 4

# Each path has a function of its own, which takes turns with the others at working and waiting.
SHOP = """
import asyncio, os, threading, time
from rounds import sample_now, sample_while_suspended

arrived = []

def work():
    sample_now()

def wait():
    thread = threading.Thread(target=sample_now)  # under gevent, a greenlet
    thread.start()
    thread.join()

def wsgi(environ, start_response):
    start_response("200 OK", [])
    yield globals()["view_" + environ["PATH_INFO"][2:]]()

async def asgi(scope, receive, send):
    if scope["type"] == "lifespan":
        for _ in range(2):
            await send({"type": (await receive())["type"] + ".complete"})
        return
    body = await globals()["async_view_" + scope["path"][2:]]()
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": body})
"""
VIEW = """
{define}view_{n}():
    arrived.append({n})
    while len(arrived) < int(os.environ["AT_ONCE"]):
        {sleep}(0.001)
    for _ in range(2):
        work()
        {wait}()
    {sleep}(0.06)  # The recipes keep only requests that are slower than 0.05 s.
    return b"{n}"
"""
# A recipe's work is a sleep of 0.1 s, which a sampling thread that is held up would miss.
SITE = """
import rounds, time
def sleep(seconds, sleep=time.sleep):
    sleep(seconds)
    if seconds == 0.1:
        rounds.sample_now()
time.sleep = sleep
"""


@pytest.fixture
def _recipes_are_sampled(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITE)


def installed(*modules):
    """Without importing them, which would leave their threads and patches in this process."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            need(module)


def profiles_in(folder):
    return [fastlsprof.load(path) for path in sorted((folder / "profiles").iterdir())]


def names(recording):
    return {function.name for function in recording.functions}


def log_of(folder):
    return (folder / "server.log").read_text()


@pytest.fixture(autouse=True)
def _environment(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(Folder(tmp_path).with_rounds().path), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(RECIPES), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONWARNINGS", "ignore:The global interpreter lock")  # gevent needs it


@pytest.mark.parametrize(
    ("framework", "command"),
    [
        ("django", [*GUNICORN, "--preload", "django_site"]),
        ("flask", [*GUNICORN, "flask_app:app"]),
        ("fastapi", [*UVICORN, "fastapi_app:app"]),
    ],
    ids=["django", "flask", "fastapi"],
)
@pytest.mark.usefixtures("_recipes_are_sampled")
def test_a_framework(framework, command, tmp_path):
    installed(framework, command[0])
    with serving(command, tmp_path) as port:
        assert get(port, "/orders?token=secret") == (200, "3 orders")
        if framework == "flask":
            assert get(port, "/health") == (200, "ok")
    assert log_of(tmp_path) == ""
    [profile] = profiles_in(tmp_path)
    assert re.fullmatch(r"GET /orders 200 in \d+\.\d ms", profile._data.info.title)
    assert "orders" in names(profile)


# Nothing is saved until the server ends, and a search of the heap would be an error in the log.
ROUTED = """
import gc
from fastlsprof._integrations.web import saver
from fastlsprof.middleware import ASGI, WSGI
saver.BURST_SECONDS = -1e9
del gc.get_objects, gc.get_referrers
"""
DJANGO = """
from django.conf import settings
from django.core import asgi, wsgi
from django.http import HttpResponse
from django.urls import include, path, re_path

def view(request, **values):
    sample_now()
    return HttpResponse()

inner = [re_path(r"^files/(?P<name>[^/(]+(x|y)?)/?$", view)]
urlpatterns = [path("reset/<slug:token>", view), path("shops/<shop>/", include(inner))]
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
app = WSGI(wsgi.get_wsgi_application(), "profiles")
async_app = ASGI(asgi.get_asgi_application(), "profiles")
"""
FLASK = """
from flask import Flask
app = Flask(__name__)
app.wsgi_app = WSGI(app.wsgi_app, "profiles")

@app.get("/reset/<string(minlength=2):token>")
@app.get("/shops/<shop>/files/<path:name>/")
def view(**values):
    sample_now()
    return ""
"""
FASTAPI = """
from fastapi import APIRouter, FastAPI
app, inner = FastAPI(), APIRouter()
app.add_middleware(ASGI, output="profiles")

@app.get("/reset/{token}")
@inner.get("/files/{name}/")
def view():
    sample_now()

app.include_router(inner, prefix="/shops/{shop}")
"""
STARLETTE = """
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount, Route

def view(request):
    sample_now()
    return Response()

inner = Mount("/shops/{shop}", routes=[Route("/files/{name:path}/", view)])
app = ASGI(Starlette(routes=[Route("/reset/{token}", view), inner]), "profiles")
"""


@pytest.mark.parametrize(
    ("framework", "source", "command"),
    [
        ("django", DJANGO, [*GUNICORN, "--preload", "routed:app"]),
        ("django", DJANGO, [*UVICORN, "routed:async_app"]),
        ("flask", FLASK, [*GUNICORN, "routed:app"]),
        ("fastapi", FASTAPI, [*UVICORN, "--lifespan=off", "routed:app"]),
        ("starlette", STARLETTE, [*UVICORN, "routed:app"]),
    ],
    ids=["django-wsgi", "django-asgi", "flask", "fastapi", "starlette"],
)
def test_requests_are_saved_at_sigterm_under_their_routes(framework, source, command, tmp_path):
    installed(framework, command[0])
    (tmp_path / "routed.py").write_text("from rounds import sample_now" + ROUTED + source)
    with serving(command, tmp_path, script=True) as port:
        for path in "/reset/hush", "/shops/hush/files/hushed/", "/missing/hush1":
            get(port, path)
    assert "fastlsprof" not in log_of(tmp_path)
    titles = [each._data.info.title.partition(" in ")[0] for each in profiles_in(tmp_path)]
    assert sorted(titles) == [
        "GET /missing/{id} 404",
        "GET /reset/{token} 200",
        "GET /shops/{shop}/files/{name}/ 200",
    ]
    assert not [file for file in tmp_path.glob("profiles/*") if b"hush" in file.read_bytes()]


CONFIGURED = [*GUNICORN, f"--config={RECIPES / 'gunicorn_config.py'}", "shop:wsgi"]
FACTORY = [*UVICORN, "--factory", "uvicorn_factory:profiled"]


@pytest.mark.parametrize(
    ("command", "extras", "at_once", "suspends"),
    [
        ([*CONFIGURED, "--workers=2"], [], 1, False),
        ([*CONFIGURED, "--worker-class=gthread", f"--threads={REQUESTS}"], [], REQUESTS, False),
        ([*CONFIGURED, "--worker-class=gevent"], ["gevent"], REQUESTS, True),
        ([*FACTORY, "--loop=asyncio"], [], REQUESTS, True),
        ([*FACTORY, "--loop=uvloop"], ["uvloop"], REQUESTS, True),
    ],
    ids=["gunicorn-sync", "gunicorn-gthread", "gunicorn-gevent", "uvicorn", "uvicorn-uvloop"],
)
def test_concurrent_requests_hold_nothing_of_each_other(
    command, extras, at_once, suspends, tmp_path
):
    installed(command[0], *extras)
    kinds = [
        {"define": "def ", "sleep": "time.sleep", "wait": "wait"},
        {
            "define": "async def async_",
            "sleep": "await asyncio.sleep",
            "wait": "await sample_while_suspended",
        },
    ]
    views = [VIEW.format(n=n, **kind) for n in range(REQUESTS) for kind in kinds]
    (tmp_path / "shop.py").write_text("".join([SHOP, *views]))
    with (
        serving(command, tmp_path, APP="shop:asgi", AT_ONCE=str(at_once)) as port,
        ThreadPoolExecutor(REQUESTS) as clients,
    ):
        answers = list(clients.map(lambda n: get(port, f"/v{n}"), range(REQUESTS)))
    assert answers == [(200, str(n)) for n in range(REQUESTS)]
    assert log_of(tmp_path) == ""
    seen = []
    for profile in profiles_in(tmp_path):
        path = re.fullmatch(r"GET /v(\d) 200 in [\d.]+ ms", profile._data.info.title)[1]
        seen.append((path, [name[-1] for name in names(profile) if "view_" in name]))
        assert "work" in names(profile)
        assert ("<await>" in names(profile)) == suspends
    assert sorted(seen) == [(str(n), [str(n)]) for n in range(REQUESTS)]


@pytest.mark.usefixtures("_recipes_are_sampled")
def test_celery(tmp_path, monkeypatch):
    installed("celery")
    (tmp_path / "settings.py").write_text(
        "broker_url = 'filesystem://'\n"
        "broker_transport_options = {'data_folder_in': 'queue', 'data_folder_out': 'queue'}\n"
        "worker_enable_remote_control = False\n"
    )
    (tmp_path / "queue").mkdir()
    monkeypatch.setenv("CELERY_CONFIG_MODULE", "settings")
    python("-c", "import celery_tasks; celery_tasks.send_receipts.delay()", cwd=tmp_path)
    alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    worker = ["celery", "--app=celery_tasks", "worker", "--concurrency=1", *alone]
    with running(worker, tmp_path, grace=0):  # Celery takes five seconds to shut down.
        deadline = time.monotonic() + PATIENCE
        while not list(tmp_path.glob("profiles/celery_tasks.send_receipts-*.prof")):
            assert time.monotonic() < deadline, log_of(tmp_path)
            time.sleep(0.02)
    [profile] = profiles_in(tmp_path)
    assert "send_receipts" in names(profile)
