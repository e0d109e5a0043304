"""The middleware for ASGI 3."""

from collections.abc import Awaitable, Callable
from typing import Any

from .middleware import Middleware
from .saver import drain

# Frameworks disagree on the types of scopes and messages.
Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]


class ASGI(Middleware[Callable[[Any, Receive, Send], Awaitable[None]]]):
    """Wraps an ASGI application, and saves a profile of each selected HTTP request that was slow.

    The arguments are those of WSGI, but `select` is given the scope.
    """

    __module__ = "fastlsprof.middleware"

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        request = self._begin(scope, _method_and_path) if scope["type"] == "http" else None
        if request is None:
            await self.app(scope, receive, send)
            if scope["type"] == "lifespan":
                drain()  # uvicorn goes on to die of its SIGTERM, which runs no exit handler
            return

        async def note_status(message: Any) -> None:
            if message.get("type") == "http.response.start":
                request.status = message.get("status")
            await send(message)

        try:
            await self.app(scope, receive, note_status)
        except BaseException as error:
            request.end(type(error))
            raise
        request.end()


def _method_and_path(scope: Any) -> tuple[str, str]:
    return scope.get("method", ""), scope.get("path", "")
