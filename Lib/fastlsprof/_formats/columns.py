"""Named, typed columns as bytes. A table's class says which it has, so new ones need no code."""

import re
import sys
from array import array
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from .checks import BadFile, require

INT, FLOAT, TEXT = "int64", "float64", "text"
_TYPECODES = {INT: "q", FLOAT: "d"}


@cache
def types_of(table: Any) -> dict[str, str]:
    """Map each field of a NamedTuple to the type of its column, going by its annotation."""
    types = {}
    for field in table._fields:
        words = re.findall(r"\w+", str(table.__annotations__[field]))
        types[field] = FLOAT if "float" in words else TEXT if "str" in words else INT
    return types


class Writer:
    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def table(self, table: type, rows: int, columns: Mapping[str, Any]) -> dict[str, object]:
        """Write the columns that are not None, and return their description."""
        types = [item for item in types_of(table).items() if columns[item[0]] is not None]
        for name, kind in types:
            self._column(kind, columns[name])
        return {"rows": rows, "columns": types}

    def _column(self, kind: str, values: Iterable[Any]) -> None:
        if kind == TEXT:
            texts = [text.encode("utf-8", "surrogatepass") for text in values]
            self._column(INT, map(len, texts))
            self.chunks.append(b"".join(texts))
            return
        numbers = array(_TYPECODES[kind], values)
        if sys.byteorder == "big":
            numbers.byteswap()
        self.chunks.append(numbers.tobytes())


class Reader:
    """Reads tables in the order in which they were written."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self.position = 0

    def table(self, table: Any, description: Any) -> dict[str, Any]:
        """Return the described columns that the class knows, and pass over the others."""
        rows, types = description["rows"], types_of(table)
        require(type(rows) is int, "a number of rows is not a number")
        columns = {}
        for name, kind in description["columns"]:
            column = self._column(kind, rows)
            if name in types:
                require(kind == types[name], f"the column {name} has the wrong type")
                columns[name] = column
        for name in types:
            require(name in columns or name in table._field_defaults, f"there is no column {name}")
        return columns

    def take(self, size: int) -> memoryview:
        start = self.position
        self.position += size
        if not start <= self.position <= len(self._data):
            raise BadFile("a length leads outside it")
        return self._data[start : self.position]

    def _column(self, kind: str, rows: int) -> Any:
        if kind == TEXT:
            sizes = self._column(INT, rows)
            return [str(self.take(size), "utf-8", "surrogatepass") for size in sizes]
        numbers = array(_TYPECODES[kind])
        numbers.frombytes(self.take(rows * numbers.itemsize))
        if sys.byteorder == "big":
            numbers.byteswap()
        return numbers
