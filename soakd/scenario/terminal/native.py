"""The C library, and the handles that it hands out."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from soakd.scenario.terminal import binding

ffi, lib = binding.load()


class TerminalError(Exception):
    """The emulator turned a call down."""


def check(result: int) -> None:
    if result != lib.GHOSTTY_SUCCESS:
        raise TerminalError(f"ghostty result {result}")


def new(type_name: str, value: object = None) -> Any:
    return ffi.new(f"{type_name}*", value)


def sized(type_name: str) -> Any:
    """A new struct of the kind whose first field is its own size."""
    return new(type_name, {"size": ffi.sizeof(type_name)})


@contextmanager
def owned(type_name: str, prefix: str, *arguments: object) -> Iterator[Any]:
    """A pointer to a new handle, which is freed at the end."""
    pointer = new(type_name)
    check(getattr(lib, f"ghostty_{prefix}_new")(ffi.NULL, pointer, *arguments))
    try:
        yield pointer
    finally:
        getattr(lib, f"ghostty_{prefix}_free")(pointer[0])
