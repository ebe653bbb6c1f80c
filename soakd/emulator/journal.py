"""The spreadsheet on disk: a header, the contents, then one line for each commit."""

import zlib
from pathlib import Path

import msgspec

from soakd.core.errors import Refusal
from soakd.core.files import Directory
from soakd.emulator.book import Book, Change, Splice
from soakd.emulator.grid import Row

NAME = "spreadsheet.journal"
VERSION = 1
# The file is rewritten once its commits outweigh its contents by this much.
SLACK_BYTES = 1 << 20


class Header(msgspec.Struct):
    version: int
    spreadsheet_id: str = ""


class _Runs(msgspec.Struct, array_like=True, tag="runs"):
    """A `Splice` with each run of equal rows written once."""

    sheet_id: int
    start: int
    count: int
    runs: list[tuple[int, Row]]


_DECODER = msgspec.json.Decoder(list[Change | _Runs])


def _packed(splice: Splice) -> _Runs:
    rows = splice.rows
    starts = [at for at, row in enumerate(rows) if not at or row is not rows[at - 1]]
    runs = [(end - at, rows[at]) for at, end in zip(starts, [*starts[1:], len(rows)], strict=False)]
    return _Runs(splice.sheet_id, splice.start, splice.count, runs)


def _unpacked(packed: _Runs) -> Splice:
    rows: list[Row] = []
    for length, row in packed.runs:
        rows += [row.holding(row.values, row.styles)] * length
    return Splice(packed.sheet_id, packed.start, packed.count, rows)


def encode(changes: list[Change]) -> bytes:
    """One line, led by its checksum."""
    data = msgspec.json.encode([_packed(c) if isinstance(c, Splice) else c for c in changes])
    return b"%08x %b\n" % (zlib.crc32(data), data)


def decode(line: bytes) -> list[Change]:
    checksum, _, data = line.removesuffix(b"\n").partition(b" ")
    if checksum != b"%08x" % zlib.crc32(data):
        raise ValueError("wrong checksum")
    return [_unpacked(c) if isinstance(c, _Runs) else c for c in _DECODER.decode(data)]


class Journal:
    """It writes on the caller's thread: no request may see a commit that is not yet durable."""

    def __init__(self, directory: Directory, book: Book, spreadsheet_id: str) -> None:
        self.spreadsheet_id = spreadsheet_id
        self._directory = directory
        self._book = book
        self._size = 0
        self._size_max = 0
        directory.create()
        directory.remove(directory.stale_staging([NAME]))
        try:
            data = directory.read(NAME)
        except FileNotFoundError:
            return
        self._load(data)

    @property
    def path(self) -> Path:
        return self._directory.path / NAME

    def _load(self, data: bytes) -> None:
        # What follows the last newline was cut by a crash, and never acknowledged.
        lines = data.split(b"\n")[:-1]
        try:
            header = msgspec.json.decode(data.partition(b"\n")[0], type=Header)
            if header.version != VERSION:
                raise Refusal(
                    "emulator-journal-version",
                    f"{self.path} has format {header.version} and this soakd reads {VERSION}",
                )
            self._size_max = 2 * len(lines[1]) + SLACK_BYTES
            self._size = len(lines[0]) + 1
            for number, line in enumerate(lines[1:], 1):
                try:
                    changes = decode(line)
                except ValueError:
                    # A power cut can keep the end of the last write and lose its middle.
                    if 1 < number == len(lines) - 1:
                        break
                    raise
                for change in changes:
                    self._book.apply(change)
                self._size += len(line) + 1
        except ValueError, LookupError, msgspec.DecodeError:
            raise Refusal(
                "emulator-journal-damaged",
                f"{self.path} is damaged: restore it, or remove it for an empty spreadsheet",
            ) from None
        self.spreadsheet_id = header.spreadsheet_id
        if self._size < len(data):
            self._directory.truncate(NAME, self._size)

    def record(self, changes: list[Change]) -> None:
        """The book already holds these changes, and takes them back if this fails."""
        line = encode(changes)
        size_max, self._size_max = self._size_max, 0
        # After a failed write the limit stays at zero, so the next commit replaces the file.
        if self._size + len(line) <= size_max:
            self._directory.append(NAME, line)
            self._size, self._size_max = self._size + len(line), size_max
            return
        header = msgspec.json.encode(Header(VERSION, self.spreadsheet_id)) + b"\n"
        contents = encode(self._book.contents())
        self._directory.write(NAME, [header, contents])
        self._size, self._size_max = len(header) + len(contents), 2 * len(contents) + SLACK_BYTES
