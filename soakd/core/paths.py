"""Looking for files. pathlib takes what it may not read to be absent; these raise instead."""

from collections.abc import Iterator
from pathlib import Path
from typing import Never


def exists(path: Path) -> bool:
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def is_folder(path: Path) -> bool:
    return exists(path) and path.is_dir()


def files_below(folder: Path, suffix: str) -> Iterator[Path]:
    """In a fixed order. Hidden files are editors' locks and macOS's "._" companions."""
    for parent, folders, names in folder.walk(on_error=_raise):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        wanted = (name for name in names if name.lower().endswith(suffix) and name[0] != ".")
        yield from (parent / name for name in sorted(wanted))


def _raise(error: OSError) -> Never:
    raise error
