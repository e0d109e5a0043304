"""What to call a request. Its path may hold a secret, so that is never kept as it came."""

import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from types import FrameType
from typing import Any

MASK = "{id}"

# Returns a route's text. The route must be found while the request lasts, but only a request that
# is saved needs the text.
Route = Callable[[], str]

_MAX_SEGMENT, _MAX_WORD = 40, 15
_CAMEL_CASE = re.compile(r"[A-Za-z][a-z]{2,14}(?:[A-Z][a-z]{2,14})*")
_NUMBERED_NAME = re.compile(r"v\d{1,2}(?:\.\d)?|oauth2")
_RANDOM_LETTERS = re.compile(r"[a-f]{8}|[b-df-hj-np-tv-xz]{6}")
_PLACEHOLDER = re.compile(r"<(?:[^<>]*:)?(\w+)>")  # as in <int:year>
_REGEX_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]])*\]|\(\?P<(\w+)>|.", re.DOTALL)


def masked(path: str, values: Mapping[str, object] | None = None) -> str:
    """Replace each segment that is not plain words, or that holds one of a router's *values*."""
    names = {part: name for name, v in (values or {}).items() for part in str(v).split("/") if part}

    def shown(segment: str) -> str:
        if segment in names:
            return f"{{{names[segment]}}}"
        return segment if _is_words(segment) and not any(v in segment for v in names) else MASK

    return "/".join(map(shown, path.split("/")))


def _is_words(segment: str) -> bool:
    if _NUMBERED_NAME.fullmatch(segment):
        return True
    if len(segment) > _MAX_SEGMENT or _RANDOM_LETTERS.search(segment):
        return False
    return all(
        (part.isalpha() and part == part.lower() and len(part) <= _MAX_WORD)
        or _CAMEL_CASE.fullmatch(part)
        for part in filter(None, re.split(r"[-_.]", segment))
    )


def wsgi_text(path: str) -> str:
    """WSGI spells the bytes of a path as Latin-1."""
    return path.encode("latin-1", "backslashreplace").decode("utf-8", "backslashreplace")


def of_flask(environ: Mapping[str, Any]) -> Route | None:
    """Call it from start_response(), as Flask then takes its request out of the environ."""
    rule = getattr(getattr(environ.get("werkzeug.request"), "url_rule", None), "rule", None)
    if not isinstance(rule, str):
        return None
    prefix = environ.get("SCRIPT_NAME", "")
    return lambda: masked(wsgi_text(prefix)) + _PLACEHOLDER.sub(r"{\1}", rule)


def of_django() -> Route | None:
    """Call it as the response starts. Only the frames of Django's handler have its request.

    To resolve the path again would run the program's converters, and miss a request's own urlconf.
    """
    frame: FrameType | None = sys._getframe() if "django.core.handlers" in sys.modules else None
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__package__") == "django.core.handlers":
            request: Any = frame.f_locals.get("request")
            if match := getattr(request, "resolver_match", None):
                prefix = request.path.removesuffix(request.path_info)
                return partial(_django_text, prefix, match.route)
    return None


def _django_text(prefix: str, route: str) -> str:
    """Django's route may mix the patterns of path() with the regular expressions of re_path()."""
    text, depth = "", 0
    for found in _REGEX_TOKEN.finditer(route):
        token = found[0]
        if token.startswith("("):
            text += "" if depth else f"<{found[1] or 'id'}>"
            depth += 1
        elif token == ")":
            depth = max(depth - 1, 0)
        elif not depth and token not in ("^", "$", "?", r"\Z"):
            text += token.removeprefix("\\")
    return f"{masked(prefix)}/" + _PLACEHOLDER.sub(r"{\1}", text)


def of_starlette(scope: Mapping[str, Any]) -> Route | None:
    route = scope.get("route")
    if not (hasattr(route, "path_format") and hasattr(route, "path_regex")):
        return None
    return partial(_starlette_text, route, scope.get("path", ""), scope.get("path_params", {}))


def _starlette_text(route: Any, path: str, values: Mapping[str, object]) -> str:
    """Below a mount or an included router, the route covers only the end of the path."""
    starts = (slash.start() for slash in re.finditer(r"/|\Z", path))
    start = next((at for at in starts if route.path_regex.match(path[at:])), 0)
    outer = {name: v for name, v in values.items() if name not in route.path_regex.groupindex}
    return masked(path[:start], outer) + str(route.path_format)
