"""Whole files: the JSON documents that jobs store, and the text that people write."""

import os
import re
from pathlib import Path
from typing import Any
lazy import tomllib
lazy import unicodedata

import msgspec

from soakd.core.files import open_regular

DOCUMENT_BYTES_MAX = 256 * 1024 * 1024


class Unreadable(ValueError):
    """What is wrong with a file's content. The caller adds its name and a code."""

    def __init__(self, cause: str, line: int = 1) -> None:
        super().__init__(cause)
        self.line = line


class OtherVersion(Unreadable):
    pass


class _Versioned(msgspec.Struct):
    version: object


def encode_document(document: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def read_document[T](path: Path, kind: type[T], version: int | None = None) -> T:
    """Raises OSError or Unreadable. The version is read first: another may have other fields."""
    with open_regular(path) as file:
        if os.fstat(file.fileno()).st_size > DOCUMENT_BYTES_MAX:
            raise Unreadable("it is too large")
        content = file.read()
    if version is not None and decode(content, _Versioned).version != version:
        raise OtherVersion(f"it is not of format version {version}")
    return decode(content, kind)


def decode[T](content: bytes, kind: type[T]) -> T:
    """The error names the field at fault. msgspec would quote a foreign value too."""
    try:
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        text = str(error)
        if text.startswith("Invalid enum value"):
            text = "an unknown word" + text[text.rfind(" - at ") :]
        raise Unreadable(text[:200]) from None
    except ValueError, RecursionError:
        raise Unreadable("it is not JSON") from None


def read_text(path: Path, bytes_max: int) -> str:
    """UTF-8, with or without a byte order mark. Raises Unreadable."""
    try:
        with path.open("rb") as file:
            content = file.read(bytes_max + 1)
        if len(content) > bytes_max:
            raise Unreadable(f"the file is over the limit of {bytes_max >> 20} MiB")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise Unreadable(f"cannot read the file: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable("this is not UTF-8; save the file as UTF-8", line) from None


def parse_toml(text: str) -> dict[str, Any]:
    """Raises Unreadable. It names a character that only looks right, and quotes no value."""
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise Unreadable("the file is nested too deeply") from None
    except ValueError as error:
        hint = ""
        if place := re.search(r"at line (\d+), column (\d+)", str(error)):
            character = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
            if not character.isascii():
                hint = f"; there is a {unicodedata.name(character, 'special character').lower()}"
        raise Unreadable(f"not valid TOML: {error}{hint}") from None
