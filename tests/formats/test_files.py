"""Files are replaced whole, and whatever cannot be replaced is written in place."""

import errno
import os
import stat

import pytest

from fastlsprof._os import files as _files
from fastlsprof._os.files import check_writable, write_atomically
from support.systems import WINDOWS, needs_dev_fd, needs_posix_files, needs_symlinks, needs_windows


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "out.prof"
    path.write_bytes(b"old content")
    return path


def failing_with(code):
    def fail(*args):
        raise OSError(code, os.strerror(code), "some other file")

    return fail


@pytest.mark.parametrize("spell", [str, os.fsencode, lambda path: path])
def test_a_reader_of_the_old_file_is_undisturbed(old, spell):
    with old.open("rb") as reader:
        write_atomically(spell(old), b"new")
        assert reader.read() == (b"new" if WINDOWS else b"old content")  # It cannot be replaced.
    assert old.read_bytes() == b"new"
    assert list(old.parent.iterdir()) == [old]


@needs_windows
@pytest.mark.parametrize("attempt", [check_writable, lambda path: write_atomically(path, b"new")])
def test_a_file_that_a_program_keeps_to_itself(old, attempt):
    import _winapi

    handle = _winapi.CreateFile(str(old), _winapi.GENERIC_READ, 0, 0, _winapi.OPEN_EXISTING, 0, 0)
    try:
        with pytest.raises(PermissionError, match="another program may have it open"):
            attempt(old)
    finally:
        _winapi.CloseHandle(handle)
    assert old.read_bytes() == b"old content"
    assert list(old.parent.iterdir()) == [old]


def test_a_failure_keeps_the_old_file_and_names_it(old, monkeypatch):
    monkeypatch.setattr(_files.os, "replace", failing_with(errno.ENOSPC))
    with pytest.raises(OSError) as caught:
        write_atomically(old, b"new")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(old))
    assert old.read_bytes() == b"old content"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("code", [errno.EACCES, errno.EBUSY])
def test_a_file_that_cannot_be_replaced_is_overwritten(old, monkeypatch, code):
    monkeypatch.setattr(_files, "_replace", failing_with(code))
    write_atomically(old, b"new")
    assert old.read_bytes() == b"new"


def test_a_read_only_file_is_refused(old, monkeypatch):
    monkeypatch.setattr(
        _files.os, "access", lambda *args, **kwargs: False
    )  # chmod does not stop root
    with pytest.raises(PermissionError):
        write_atomically(old, b"new")
    assert old.read_bytes() == b"old content"


@needs_posix_files
def test_modes(old, tmp_path):
    old.chmod(0o604)
    previous = os.umask(0o027)
    try:
        write_atomically(old, b"new")
        write_atomically(tmp_path / "fresh", b"new")
    finally:
        os.umask(previous)
    assert stat.S_IMODE(old.stat().st_mode) == 0o604
    assert stat.S_IMODE((tmp_path / "fresh").stat().st_mode) == 0o640


@needs_symlinks
@pytest.mark.parametrize("name", ["out.prof", "not yet there"])
def test_a_symbolic_link_is_followed(old, tmp_path, name):
    link = tmp_path / "link"
    link.symlink_to(name)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (tmp_path / name).read_bytes() == b"new"


@needs_posix_files
def test_a_fifo_is_written_to(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with open(os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(tmp_path / "fifo", b"new")
        assert reader.read() == b"new"


@needs_dev_fd
def test_a_descriptor_keeps_its_file(old):
    with old.open("r+b") as file:
        write_atomically(f"/dev/fd/{file.fileno()}", b"new")
        assert os.path.samestat(os.fstat(file.fileno()), old.stat())
    assert old.read_bytes().startswith(b"new")


@needs_dev_fd
def test_a_redirected_standard_stream_keeps_what_it_holds(capfd):
    os.write(2, b"earlier ")
    write_atomically("/dev/stderr", b"new")
    assert capfd.readouterr().err == "earlier new"


def test_the_longest_name(tmp_path):
    write_atomically(tmp_path / ("n" * 255), b"new")
    assert (tmp_path / ("n" * 255)).read_bytes() == b"new"


@pytest.mark.parametrize("attempt", [check_writable, lambda path: write_atomically(path, b"")])
@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("missing/out", FileNotFoundError),
        ("missing/", FileNotFoundError),
        ("", FileNotFoundError),
        (".", IsADirectoryError),
    ],
)
def test_bad_paths(tmp_path, monkeypatch, attempt, name, error):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error) as caught:
        attempt(name)
    assert caught.value.filename == name
    assert not os.listdir()


def test_checking_changes_nothing(old, tmp_path):
    check_writable(old)
    check_writable(tmp_path / "fresh")
    assert list(tmp_path.iterdir()) == [old]
    assert old.read_bytes() == b"old content"
