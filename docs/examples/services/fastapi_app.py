import time

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse

from fastlsprof.middleware import ASGI

app = FastAPI()
app.add_middleware(ASGI, output="profiles", slower_than=0.05)


@app.get("/orders", response_class=PlainTextResponse)
def orders():  # FastAPI runs it in a worker thread, which gets a track of its own
    time.sleep(0.1)
    return "3 orders"
