"""The applications that the services suite serves, wrapped as $PROFILER says."""

import os

ROWS = 200
PROFILER = os.environ["PROFILER"]


def orders():
    return [{"id": n, "customer": f"customer {n}", "total": n * 1.25} for n in range(ROWS)]


def ours(kind, app):
    from fastlsprof import middleware

    slower_than = {"fastlsprof": 60.0, "fastlsprof, saving": 0.0}[PROFILER]
    return getattr(middleware, kind)(app, "profiles", slower_than=slower_than)


def flask_app():
    from flask import Flask, g

    app = Flask(__name__)
    page = app.jinja_env.from_string(
        "{% for o in orders %}<li>{{ o.id }} {{ o.customer }} {{ o.total }}{% endfor %}"
    )
    app.get("/orders", endpoint="orders")(lambda: page.render(orders=orders()))
    app.get("/empty", endpoint="empty")(lambda: "")

    if PROFILER == "pyinstrument":
        from pyinstrument import Profiler

        @app.before_request
        def start():
            g.profiler = Profiler()
            g.profiler.start()

        @app.after_request
        def stop(response):
            g.profiler.stop()
            return response

    return ours("WSGI", app) if PROFILER.startswith("fastlsprof") else app


def fastapi_app():
    from fastapi import FastAPI

    app = FastAPI()

    @app.get("/orders")
    async def list_orders():
        return orders()

    @app.get("/empty")
    async def empty():
        return ""

    if PROFILER == "pyinstrument":
        from pyinstrument import Profiler

        async def profiled(scope, receive, send):
            with Profiler(async_mode="enabled"):
                await app(scope, receive, send)

        return profiled

    return ours("ASGI", app) if PROFILER.startswith("fastlsprof") else app
