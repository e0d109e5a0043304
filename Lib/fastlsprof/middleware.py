"""Middleware that saves a profile of each slow request of a web application."""

from ._integrations.web.asgi import ASGI
from ._integrations.web.wsgi import WSGI

__all__ = ["ASGI", "WSGI"]
