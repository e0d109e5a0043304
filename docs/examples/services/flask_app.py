import time

from flask import Flask

from fastlsprof.middleware import WSGI

app = Flask(__name__)
app.wsgi_app = WSGI(
    app.wsgi_app, "profiles", select=lambda environ: environ["PATH_INFO"] != "/health"
)


@app.get("/orders")
def orders():
    time.sleep(0.1)
    return "3 orders"


@app.get("/health")
def health():
    return "ok"
