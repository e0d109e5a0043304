"""Middleware that saves a profile of each slow request of a web application."""

from ._integrations.web.middleware import ASGI, WSGI

__all__ = ["ASGI", "WSGI"]
