"""What the model needs of `typing` and `functools`, without the time that their import takes."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from functools import cached_property as cached_property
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

    class cached_property:
        """Python 3.11's takes a lock, which a fork on another thread would copy while held."""

        def __init__(self, function):
            self._function, self.__doc__ = function, function.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self._function.__name__, self._function(instance))
