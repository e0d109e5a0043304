"""Turning the symbols of C++ and Rust functions into their names as they are written in source."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from .modules import deferred

if TYPE_CHECKING:
    import ctypes
else:
    ctypes = deferred("ctypes")

# Rust's legacy scheme is that of C++, with a hash as the last name and escapes in the others.
_LEGACY_RUST = re.compile(r"_ZN(.+)17h[0-9a-f]{16}E(\..*)?")
_LEGACY_ESCAPE = re.compile(r"\$(?:u([0-9a-f]{2,5})|(SP|BP|RF|LT|GT|LP|RP|C))\$")
_ESCAPED = {"SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")", "C": ","}


def demangle(symbol: bytes) -> str:
    """A symbol that cannot be read stays as it is."""
    text = symbol.decode(errors="backslashreplace")
    with suppress(ValueError, IndexError):
        if text.startswith("_R"):
            return _RustSymbol(text[2:]).path(in_type=False)
        if legacy := _LEGACY_RUST.fullmatch(text):
            return _legacy_rust(legacy[1])
    if text.startswith("_Z") and (demangler := _cpp_demangler()):
        return demangler(symbol).decode(errors="backslashreplace")
    return text


@cache
def _cpp_demangler() -> Callable[[bytes], bytes] | None:
    """The C++ runtime's, which a process with C++ in it has."""
    try:
        convert, free = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"], ctypes.CDLL(None).free
    except (ImportError, OSError, AttributeError):
        return None
    convert.restype, free.restype = ctypes.c_void_p, None

    @cache
    def demangler(name: bytes) -> bytes:
        text = ctypes.c_void_p(convert(name, None, None, None))
        try:
            return ctypes.string_at(text) if text else name
        finally:
            free(text)

    return demangler


def _legacy_rust(rest: str) -> str:
    names = []
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        name, rest = rest[length.end() : end], rest[end:]
        name = name.removeprefix("_" * name.startswith("_$")).replace("..", "::")
        names.append(_LEGACY_ESCAPE.sub(lambda m: _ESCAPED.get(m[2]) or chr(int(m[1], 16)), name))
    if rest:
        raise ValueError
    return "::".join(names)


_BASIC_TYPES = dict(
    zip(
        "abcdefhijlmnopstuvxyz",
        "i8 bool char f64 str f32 u8 isize usize i32 u32 i128 u128 _ i16 u16 () ... i64 u64 !".split(),  # noqa: E501, SIM905
        strict=True,
    )
)
_POINTERS = {"R": "&", "Q": "&mut ", "P": "*const ", "O": "*mut "}
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_LENGTH = re.compile(r"(u?)(0|[1-9]\d*)_?")
# A symbol can refer back to its own parts, so a short one could stand for a name without end.
_MAX_STEPS, _MAX_DEPTH = 20_000, 150


class _RustSymbol:
    """Reads Rust's "v0" scheme, which the rustc book defines. Lifetimes are left out."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._steps = self._depth = 0

    def path(self, in_type: bool = True) -> str:
        return self._nested(lambda tag: self._path(tag, in_type))

    def _type(self) -> str:
        return self._nested(self._type_with)

    def _constant(self) -> str:
        return self._nested(self._constant_with)

    def _nested(self, read: Callable[[str], str]) -> str:
        """Read one part, given its first letter. B stands for a part that came earlier."""
        self._steps, self._depth = self._steps + 1, self._depth + 1
        if self._steps > _MAX_STEPS or self._depth > _MAX_DEPTH:
            raise ValueError
        if (tag := self._next()) == "B":
            earlier = self._number()
            resume, self._at = self._at, earlier
            text = self._nested(read)
            self._at = resume
        else:
            text = read(tag)
        self._depth -= 1
        return text

    def _path(self, tag: str, in_type: bool) -> str:
        if tag == "C":  # a crate
            self._optional_number("s")
            return self._name()
        if tag == "N":  # a name inside a path
            space, outer = self._next(), self.path(in_type)
            number, name = self._optional_number("s"), self._name()
            if space.isupper():
                kind = {"C": "closure", "S": "shim"}.get(space, space)
                name = f"{{{kind}{name and ':'}{name}#{number}}}"
            return f"{outer}::{name}" if name else outer
        if tag == "I":  # a path with generic arguments
            outer, arguments = self.path(in_type), self._list(self._argument)
            return outer + ("" if in_type else "::") + f"<{arguments}>" if arguments else outer
        if tag in "MX":  # an impl block, whose own path says nothing more
            self._optional_number("s")
            self.path()
        elif tag != "Y":
            raise ValueError
        return f"<{self._type()}>" if tag == "M" else f"<{self._type()} as {self.path()}>"

    def _type_with(self, tag: str) -> str:
        if tag in _BASIC_TYPES:
            return _BASIC_TYPES[tag]
        if tag in _POINTERS:
            self._optional_number("L")
            return _POINTERS[tag] + self._type()
        if tag in "AS":
            return f"[{self._type()}; {self._constant()}]" if tag == "A" else f"[{self._type()}]"
        if tag == "T":
            items = self._items(self._type)
            return f"({', '.join(items)}{',' * (len(items) == 1)})"
        if tag == "F":
            self._optional_number("G")
            prefix = "unsafe " * self._take("U")
            if self._take("K"):
                prefix += f'extern "{"C" if self._take("C") else self._name()}" '
            parameters, result = self._list(self._type), self._type()
            return f"{prefix}fn({parameters})" + f" -> {result}" * (result != "()")
        if tag == "D":
            self._optional_number("G")
            traits = " + ".join(self._items(self._trait))
            self._optional_number("L")
            return f"dyn {traits}"
        return self._path(tag, in_type=True)

    def _trait(self) -> str:
        trait = self.path()
        while self._take("p"):
            start = trait[:-1] + ", " if trait.endswith(">") else trait + "<"
            trait = f"{start}{self._name()} = {self._type()}>"
        return trait

    def _argument(self) -> str:
        if self._optional_number("L"):
            return ""
        return self._constant() if self._take("K") else self._type()

    def _constant_with(self, tag: str) -> str:
        if tag == "p":
            return "_"
        sign, end = "-" * self._take("n"), self._text.index("_", self._at)
        value, self._at = int(self._text[self._at : end] or "0", 16), end + 1
        return str(bool(value)).lower() if tag == "b" else f"{sign}{value}"

    def _list(self, read: Callable[[], str]) -> str:
        return ", ".join(filter(None, self._items(read)))

    def _items(self, read: Callable[[], str]) -> list[str]:
        items = []
        while not self._take("E"):
            items.append(read())
        return items

    def _name(self) -> str:
        if (length := _LENGTH.match(self._text, self._at)) is None:
            raise ValueError
        self._at = length.end() + int(length[2])
        name = self._text[length.end() : self._at]
        if length[1]:  # Punycode, with _ in the place of -
            return "-".join(name.rsplit("_", 1)).encode().decode("punycode")
        return name

    def _optional_number(self, tag: str) -> int:
        return self._number() + 1 if self._take(tag) else 0

    def _number(self) -> int:
        value = -1
        while (digit := self._next()) != "_":
            value = max(value, 0) * len(_DIGITS) + _DIGITS.index(digit)
        return value + 1

    def _take(self, tag: str) -> bool:
        found = self._text.startswith(tag, self._at)
        self._at += found
        return found

    def _next(self) -> str:
        self._at += 1
        return self._text[self._at - 1]
