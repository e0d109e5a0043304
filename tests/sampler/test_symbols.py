"""Names for addresses, checked against the dynamic loader."""

import ctypes
import os
import random
import shutil
import sys
from pathlib import Path

import pytest

from fastlsprof._os import elf as _symbols
from fastlsprof._os.elf import ElfFunctions, stamp_of
from support.compiled import compile_library

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs ELF libraries")

SOURCE = """
extern char __ehdr_start;
static int hidden(int n) { return n * 3 + 1; }
int exported(int n) { return hidden(n) + 2; }
int __exported(int n) __attribute__((alias("exported")));
long where_hidden(void) { return (char *)hidden - &__ehdr_start; }
long where_exported(void) { return (char *)exported - &__ehdr_start; }
"""
BUILD_ID = "-Wl,--build-id=0xabcdef0123"


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("elf") / "full.so", SOURCE, BUILD_ID)


@pytest.fixture(scope="module")
def stripped(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("elf") / "bare.so", SOURCE, BUILD_ID, "-s")


def where(path, name):
    return ctypes.CDLL(path)[f"where_{name}"]()


@pytest.mark.parametrize("name", ["hidden", "exported"])
@pytest.mark.parametrize("offset", [0, 2])
def test_an_address_gets_the_function_that_holds_it(full, name, offset):
    start = where(full, name)
    assert ElfFunctions(full).function_at(start + offset) == (start, name)


def test_a_stripped_function_has_a_start_but_not_its_neighbours_name(stripped):
    symbols = ElfFunctions(stripped)
    hidden, exported = where(stripped, "hidden"), where(stripped, "exported")
    assert symbols.function_at(hidden + 2) == (hidden, None)
    assert symbols.function_at(exported + 2) == (exported, "exported")


def test_a_debug_file_is_found_by_the_build_id(full, stripped, tmp_path, monkeypatch):
    (tmp_path / "ab").mkdir()
    shutil.copy(full, tmp_path / "ab" / "cdef0123.debug")
    monkeypatch.setattr(_symbols, "DEBUG_FOLDER", str(tmp_path))
    assert ElfFunctions(stripped).function_at(where(stripped, "hidden")).name == "hidden"


def test_a_file_that_was_replaced_or_removed_gives_no_names(full, tmp_path):
    path, address = shutil.copy(full, tmp_path / "copy.so"), where(full, "exported")
    stamp = stamp_of(os.stat(path))
    assert ElfFunctions(path, stamp).function_at(address).name == "exported"
    os.replace(shutil.copy(full, tmp_path / "other.so"), path)
    assert ElfFunctions(path, stamp).function_at(address) == (address, None)
    os.remove(path)
    assert ElfFunctions(path).function_at(address) == (address, None)
    os.mkfifo(path)
    assert ElfFunctions(path).function_at(address) == (address, None)


def test_damaged_files_raise_nothing(full, tmp_path):
    content, address = Path(full).read_bytes(), where(full, "exported")
    chance, path, names = random.Random(1), tmp_path / "damaged.so", set()
    for _ in range(300):
        damaged = bytearray(content[: chance.choice([None, None, chance.randrange(len(content))])])
        for _ in range(40 if damaged else 0):  # the tables are at the two ends
            damaged[chance.randrange(-2500, 1000) % len(damaged)] = chance.randrange(256)
        path.write_bytes(damaged)
        names.add(ElfFunctions(str(path)).function_at(address).name)
    assert {None, "exported"} <= names
