"""The names of `typing` that saving a profile needs, without the time that its import takes."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any as Any
    from typing import NamedTuple as NamedTuple
else:
    from collections import namedtuple

    Any = object

    class _Builder(type):
        """For modules that import `annotations` from __future__."""

        def __new__(cls, name, bases, body):
            if not bases:
                return super().__new__(cls, name, bases, body)
            fields = body["__annotations__"]
            defaults = [body.pop(field) for field in fields if field in body]
            built = namedtuple(name, fields, defaults=defaults)
            for key, value in body.items():
                setattr(built, key, value)
            return built

    class NamedTuple(metaclass=_Builder):
        pass
