"""The middleware for WSGI (PEP 3333)."""

from collections.abc import Iterable, Iterator
from typing import Any, cast
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from .middleware import Middleware, Request


class WSGI(Middleware[WSGIApplication]):
    """Wraps a WSGI application, and saves a profile of each selected request that was slow.

    output: a folder, or a callable that is given each Recording, on a thread of ours.
    select: is given the environ, and says whether to record the request. By default all are.
    slower_than: the seconds that a request must take to be saved.
    keep: how many of the newest profiles stay in the folder.
    recorder: makes the recorder of one request. The default is `lambda: Sampler(context=True)`.
    """

    __module__ = "fastlsprof.middleware"

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = self._begin(environ, _method_and_path)
        if request is None:
            return self.app(environ, start_response)

        def note_status(status: str, *args: Any, **kwargs: Any) -> Any:
            request.status = status
            return start_response(status, *args, **kwargs)

        try:
            files = _Files(environ)
            body = self.app(environ, note_status)
        except BaseException as error:
            request.end(type(error))
            raise
        if type(body) in (list, tuple) or body in files:  # all that is left is the server's work
            request.end()
            return body
        return (_SizedBody if hasattr(body, "__len__") else _Body)(body, request)


def _method_and_path(environ: WSGIEnvironment) -> tuple[str, str]:
    path = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
    # WSGI spells the bytes of a path as Latin-1.
    text = path.encode("latin-1", "backslashreplace").decode("utf-8", "backslashreplace")
    return environ.get("REQUEST_METHOD", ""), text


class _Files:
    """The bodies from wsgi.file_wrapper, which the server must get back to use sendfile()."""

    def __init__(self, environ: WSGIEnvironment) -> None:
        self._wrapper: Any = environ.get("wsgi.file_wrapper")
        self._made: list[object] = []
        if callable(self._wrapper) and not isinstance(self._wrapper, type):  # as uWSGI's is
            environ["wsgi.file_wrapper"] = self._wrap

    def _wrap(self, *args: Any, **kwargs: Any) -> object:
        self._made.append(body := self._wrapper(*args, **kwargs))
        return body

    def __contains__(self, body: object) -> bool:
        if isinstance(self._wrapper, type):
            return isinstance(body, self._wrapper)
        return any(body is made for made in self._made)


class _Body:
    """The application's body, whose close() also ends the recording."""

    def __init__(self, body: Any, request: Request) -> None:
        self._body, self._profiled = body, request

    def __iter__(self) -> Iterator[bytes]:
        return iter(cast("Iterable[bytes]", self._body))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    def close(self) -> None:
        try:
            if hasattr(self._body, "close"):
                self._body.close()
        finally:
            self._profiled.end()

    def __del__(self) -> None:
        self._profiled.end()  # or a caller that forgets close() would leave the recorder on


class _SizedBody(_Body):
    """A class of its own, as servers ask whether there is a __len__."""

    def __len__(self) -> int:
        return len(self._body)
