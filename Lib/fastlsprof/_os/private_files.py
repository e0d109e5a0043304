"""Files and folders that are made unattended, and so are for their owner alone from the start."""

from contextlib import suppress

from .unpatched import open, os


def make_private_folders(path: str) -> None:
    """As os.makedirs, which would give the mode to the last folder only. *path* is absolute."""
    if not os.path.isdir(path):
        if (parent := os.path.dirname(path)) != path:
            make_private_folders(parent)
        with suppress(FileExistsError):  # Another process came first.
            os.mkdir(path, 0o700)


def draft_of(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name}.tmp")


def create_private_file(path: str, content: bytes) -> bool:
    """Make a whole new file, or return False if the name is taken.

    Only one process can make the draft, and so only one can claim the name.
    """
    draft = draft_of(path)
    try:
        file = open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
        if not os.path.lexists(path):
            os.replace(draft, path)
            return True
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
    os.unlink(draft)
    return False
