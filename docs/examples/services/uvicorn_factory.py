import os

from uvicorn.importer import import_from_string

from fastlsprof.middleware import ASGI


def profiled():
    return ASGI(import_from_string(os.environ["APP"]), "profiles", slower_than=0.05)
