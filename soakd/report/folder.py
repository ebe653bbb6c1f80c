"""An output directory as a report may see it: its own regular files, and nothing else."""

import base64
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from soakd.core.documents import OtherVersion, Unreadable, read_document
from soakd.core.errors import Refusal
from soakd.core.files import open_regular

REPORT = "report.html"
STATE = "state.json"
SUMMARY = "summary.json"
# Pictures past this are linked, so that the page still opens quickly and fits in a mail.
PICTURES_BYTES_MAX = 12 * 1024 * 1024

_MEDIA_TYPES = {b"\x89PNG": "image/png", b"GIF8": "image/gif"}


class Picture(NamedTuple):
    """Without `source` it is not in the page; without `link` either, it is missing."""

    source: str | None
    link: str | None


class Folder:
    """File names come from artifacts, which a target's process could have written."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._picture_bytes_left = PICTURES_BYTES_MAX

    def has(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def document[T](self, name: str, kind: type[T], version: int | None = None) -> T:
        try:
            return read_document(self._inside(name), kind, version)
        except OSError as error:
            raise Refusal("damaged-record", f"{name}: {error.strerror}") from None
        except OtherVersion:
            raise Refusal("damaged-record", f"{name} is from another release of soakd") from None
        except Unreadable as error:
            raise Refusal("damaged-record", f"{name} is damaged: {error}") from None

    def link(self, name: str) -> str | None:
        """The `./` keeps a name with a colon from being read as a scheme."""
        with suppress(OSError), open_regular(self._inside(name)):
            return "./" + quote(name, errors="surrogateescape")
        return None

    def picture(self, name: str) -> Picture:
        """Those that are asked for first get the room."""
        with suppress(OSError), open_regular(self._inside(name)) as file:
            size = os.fstat(file.fileno()).st_size
            media_type = _MEDIA_TYPES.get(head := file.read(4))
            if media_type and size > self._picture_bytes_left:
                return Picture(None, self.link(name))
            if media_type:
                self._picture_bytes_left -= size
                encoded = base64.b64encode(head + file.read(size)).decode()
                return Picture(f"data:{media_type};base64,{encoded}", self.link(name))
        return Picture(None, None)

    def _inside(self, name: str) -> Path:
        path = self.path / name
        if "\0" in name or not Path(os.path.realpath(path)).is_relative_to(self.path):
            raise OSError(0, "it leads out of the directory", name)
        return path
