"""A run's directory: its file names, and reading and writing its records."""

import os
import shutil
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from soakd.core import documents
from soakd.core.errors import Refusal
from soakd.core.eventlog import LogSettings, collect, log_path
from soakd.core.files import Directory, open_regular
from soakd.core.progress import Progress
from soakd.soak.records import (
    FORMAT_VERSION,
    Checkpoint,
    CycleRecord,
    Failure,
    Record,
    Sealed,
    State,
)

CYCLES = "cycles.jsonl"
OPERATIONS = "operations.jsonl"
RESOURCES = "resources.jsonl"
STATE = "state.json"
CHECKPOINT = "checkpoint.json"
SUMMARY = "summary.json"
SUMMARY_PAGE = "summary.md"
REPORT = "report.html"
LOG = "soakd-internal-log.txt"
COLLECTED_LOG = "collected-log.txt"
# An outside target may make it a folder.
DATABASE = "soak.sqlite"
LEDGER = "people-ledger.json"
SIMULATED_SHEET = "simulated-sheet"

STREAMS = (CYCLES, OPERATIONS, RESOURCES)
# The summary comes first, so that an old verdict never outlives what it spoke of.
VERDICTS = (SUMMARY, SUMMARY_PAGE, REPORT, COLLECTED_LOG)
DOCUMENTS = (*VERDICTS, STATE, CHECKPOINT, LEDGER)
DATABASE_FILES = tuple(DATABASE + suffix for suffix in ("", "-wal", "-journal", "-shm"))
# The largest real record, a checkpoint of 64,000 failed turns, is under half of this.
RECORD_BYTES_MAX = 32 * 1024 * 1024


class Unprovable(Refusal):
    """The directory's files do not prove a history. docs/resume.md lists the codes."""


class RunDirectory(Directory):
    def write_document(self, name: str, record: Record) -> None:
        record = record.sealed() if isinstance(record, Sealed) else record
        self.write(name, documents.encode_document(record))

    def mark_in_flight(
        self, run_id: str, cycle: int, failures: list[Failure], probing: CycleRecord | None
    ) -> None:
        marker = Checkpoint(FORMAT_VERSION, run_id, cycle, "in-flight", failures, probing)
        self.write_document(CHECKPOINT, marker)

    def mark_completed(self, state: State) -> None:
        marker = Checkpoint(FORMAT_VERSION, state.run_id, state.last_completed_cycle, "completed")
        self.write_document(CHECKPOINT, marker)

    def append_records(self, name: str, records: Iterable[Sealed]) -> None:
        self.append(name, msgspec.json.Encoder().encode_lines(each.sealed() for each in records))

    def read_document[RecordT: Record](self, name: str, kind: type[RecordT]) -> RecordT:
        label = name.removesuffix(".json")
        try:
            return documents.read_document(self.path / name, kind, FORMAT_VERSION)
        except documents.OtherVersion:
            message = f"{name} is not of format version {FORMAT_VERSION}"
            raise Unprovable(f"{label}-version", message) from None
        except FileNotFoundError:
            raise Unprovable(f"{label}-missing", f"there is no {name}") from None
        except OSError as error:
            raise Unprovable(f"{label}-invalid", f"{name}: {error.strerror}") from None
        except documents.Unreadable as error:
            raise Unprovable(f"{label}-invalid", f"{name} is damaged: {error}") from None

    def records[RecordT: Record](self, name: str, kind: type[RecordT]) -> RecordStream[RecordT]:
        return RecordStream(self.path / name, kind)

    def holds_unfinished_run(self) -> bool:
        ended = self.peek(SUMMARY).get("status") in ("passed", "failed")
        return not ended and "version" in self.peek(STATE)

    def reset(self, log_files: Iterable[Path]) -> None:
        """Removes what an earlier run owned, and nothing else."""
        self.remove([SUMMARY])
        # On its own, so that no crash leaves a state beside half of its files.
        self.remove([STATE])
        if (folder := self.path / DATABASE).is_dir() and not folder.is_symlink():
            shutil.rmtree(folder)
        self.remove([*DOCUMENTS, *STREAMS, *DATABASE_FILES, *self.debris()])
        for path in log_files:
            if self.contains(path.parent):
                path.unlink(missing_ok=True)
        sheet = self.path / SIMULATED_SHEET
        if sheet.is_symlink():
            sheet.unlink()
        elif sheet.is_dir():
            Directory(sheet).remove(os.listdir(sheet))
            sheet.rmdir()

    def debris(self) -> list[str]:
        return self.stale_staging([*DOCUMENTS, LOG])

    def mend_log(self) -> None:
        """The log is not synced, so a power cut or a full disk can leave half a line in it."""
        path = self.path / LOG
        if path.is_file() and not path.is_symlink():
            events = b"".join(collect([path]))
            if events != self.read(LOG):
                self.write(LOG, events)

    def contains(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.path.resolve())

    def log_settings(
        self, log_file: str | None, environment: Mapping[str, str], progress: Progress
    ) -> LogSettings:
        default = self.path.absolute() / LOG
        named = environment.get("SOAKD_LOG_FILE") if log_file is None else log_file
        path = default if named is None else log_path(named)
        if path and not path.is_relative_to(os.path.abspath(self.path)):
            # The operator's own path: its links are theirs to keep.
            path = path if path == default else path.resolve()
        elif path and not self.contains(path.parent):
            progress.notice(f"soakd: the log's folder is a link out of the run; using {LOG}")
            path = default
        if path and path.name == COLLECTED_LOG and self.contains(path.parent):
            raise Refusal("bad-option", f"the log cannot be named {COLLECTED_LOG}")
        return replace(LogSettings.from_environment(environment), path=path)

    def peek(self, name: str) -> dict[str, Any]:
        """A document's fields, unchecked: none if it cannot be read."""
        try:
            return documents.read_document(self.path / name, dict[str, Any])
        except OSError, documents.Unreadable:
            return {}


class RecordStream[RecordT: Record]:
    """Reads a JSON-lines file once, in bounded memory. A line without its end is no record."""

    def __init__(self, path: Path, kind: type[RecordT]) -> None:
        self.name = path.name
        self.whole_bytes = 0
        self.is_torn = False
        self._records = self._read(path, kind)

    def __iter__(self) -> Iterator[RecordT]:
        return self._records

    def take(self) -> RecordT | None:
        return next(self._records, None)

    def close(self) -> None:
        self._records.close()

    def _read(self, path: Path, kind: type[RecordT]) -> Generator[RecordT]:
        number = 0
        try:
            with open_regular(path) as file:
                while line := file.readline(RECORD_BYTES_MAX):
                    number += 1
                    if not line.endswith(b"\n") and len(line) < RECORD_BYTES_MAX:
                        self.is_torn = True
                        return
                    record = documents.decode(line, kind)
                    self.whole_bytes += len(line)
                    yield record
        except OSError as error:
            raise Unprovable("history-missing", f"{self.name}: {error.strerror}") from None
        except documents.Unreadable as error:
            message = f"line {number} of {self.name} is damaged: {error}"
            raise Unprovable("history-invalid", message) from None
