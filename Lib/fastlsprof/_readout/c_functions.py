"""Naming the instrumented C functions in a Profile, from the symbols of their ELF files.

C hands over each function's "place", as Modules/profile/engine/c_names.h describes it.
"""

import struct
from functools import cache, lru_cache
from types import CodeType

from fastlsprof._os.elf import ElfFunctions
from fastlsprof._os.unpatched import os

PLACE = struct.Struct("=QQqq")  # the address, and the file's stamp; then comes its path

_symbols_of = lru_cache(maxsize=16)(ElfFunctions)


@cache
def code_at(place: bytes) -> CodeType:
    """An empty code object, which is what the readers of getstats() know how to label."""
    address, inode, size, modified = PLACE.unpack_from(place)
    path = os.fsdecode(place[PLACE.size :])
    name = _symbols_of(path, (inode, size, modified)).function_at(address).name
    name = name or f"{os.path.basename(path)}+{address:#x}"
    empty = (lambda: None).__code__
    return empty.replace(co_filename=path, co_firstlineno=0, co_name=name, co_qualname=name)
