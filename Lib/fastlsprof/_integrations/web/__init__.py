"""The WSGI and ASGI middleware."""
