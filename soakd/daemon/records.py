"""The daemon's files. A job's are in its own directory, so moving that away starts it afresh."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from soakd.core.documents import OtherVersion, Unreadable, encode_document, read_document
from soakd.core.errors import Refusal
from soakd.core.files import Directory, open_regular
from soakd.daemon.kinds import Kind

FORMAT_VERSION = 1
DAEMON_FILE = "daemon.json"
JOB_FILE = "job.json"
VERDICTS_FILE = "verdicts.jsonl"
TAIL_BYTES = 64 * 1024

# A refused run did nothing, so it is tried again at the next start. A failed one never is.
Outcome = Literal["passed", "failed", "refused"]


class Record(msgspec.Struct, rename="camel", omit_defaults=True):
    pass


class Versioned(Record):
    version: int


class Verdict(Record):
    """How one run ended."""

    run: int
    status: Outcome
    ended_at: str
    reason: str | None = None
    exit_code: int | None = None
    seed: int | None = None
    restarts: int = 0
    findings: int = 0


class JobRecord(Versioned):
    kind: Kind
    fingerprint: str
    repeat: bool
    status: Outcome | Literal["running", "interrupted"]
    run: int = 1
    restarts: int = 0
    pid: int | None = None
    # Of the run numbered `run`. Once it is here, that run is never started again unless refused.
    verdict: Verdict | None = None
    notified: bool = False


class JobEntry(Record):
    kind: Kind
    after: str | None = None


class DaemonRecord(Versioned):
    pid: int
    jobs: dict[str, JobEntry]
    # For each spreadsheet, by a hash of its id, the directory of the last run started on it.
    last_live_runs: dict[str, str] = {}
    stop_reason: str | None = None


def run_folder(job_folder: Path, repeat: bool, number: int) -> Path:
    return job_folder / f"run-{number:06}" if repeat else job_folder


def read_record[RecordT: Versioned](path: Path, kind: type[RecordT]) -> RecordT | None:
    try:
        return read_document(path, kind, FORMAT_VERSION)
    except FileNotFoundError:
        return None
    except OtherVersion:
        raise Refusal("unsupported-version", f"{path} is from another release of soakd") from None
    except Unreadable:
        message = f"{path} is damaged; restore it, or move its directory away"
        raise Refusal("damaged-record", message) from None


def write_record(path: Path, record: Versioned) -> None:
    directory = Directory(path.parent)
    directory.create()
    directory.remove(directory.stale_staging([path.name]))
    directory.write(path.name, encode_document(record))


def last_lines(path: Path) -> list[bytes]:
    """The end of a file of any length, split at newlines. The last piece is an unfinished line."""
    with suppress(FileNotFoundError), open_regular(path) as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
        return file.read().split(b"\n")[1 if start else 0 :] or [b""]
    return [b""]


def append_verdict(job_folder: Path, verdict: Verdict) -> None:
    """Safe to repeat after a crash at any point."""
    directory, path = Directory(job_folder), job_folder / VERDICTS_FILE
    *lines, torn = last_lines(path)
    if torn:
        directory.truncate(VERDICTS_FILE, path.stat().st_size - len(torn))
    line = msgspec.json.encode(verdict)
    if lines[-1:] != [line]:
        directory.append(VERDICTS_FILE, line + b"\n")
