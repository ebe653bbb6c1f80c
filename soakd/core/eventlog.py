"""A rotating JSON-lines log that cannot leak: it holds listed words and finite numbers only."""

import math
import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import msgspec

from soakd.core import vocabulary
from soakd.core.clock import timestamp
from soakd.core.errors import Refusal
from soakd.core.files import append_rotating, open_regular

Level = Literal["debug", "info", "warn", "error"]
LEVELS: tuple[Level, ...] = get_args(Level)
BYTES_MIN = 4096
BACKUPS_MAX = 1000
LINE_BYTES_MAX = 4096
_TIMESTAMP = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{3}Z")


class Line(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    ts: str
    level: Level
    component: str
    event: str
    code: str | None = None
    error_class: str | None = msgspec.field(default=None, name="class")
    counts: dict[str, int | float] = {}

    def is_allowed(self) -> bool:
        return (
            _TIMESTAMP.fullmatch(self.ts) is not None
            and self.component in vocabulary.COMPONENTS
            and (self.event in vocabulary.EVENTS or self.event == "unknown")
            and (self.code is None or self.code in vocabulary.CODES)
            and (self.error_class is None or self.error_class in vocabulary.CLASSES)
            and self.counts.keys() <= vocabulary.COUNTS
        )


@dataclass(frozen=True)
class LogSettings:
    path: Path | None = None
    level: Level = "info"
    bytes_max: int = 10 * 1024 * 1024
    backups: int = 5

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> LogSettings:
        level = environment.get("SOAKD_LOG_LEVEL", "").strip().lower() or cls.level
        if level not in LEVELS:
            raise Refusal("bad-setting", f"SOAKD_LOG_LEVEL must be one of {', '.join(LEVELS)}")
        return cls(
            log_path(environment.get("SOAKD_LOG_FILE", "")),
            level,
            max(BYTES_MIN, _whole(environment, "SOAKD_LOG_MAX_BYTES", cls.bytes_max, 2**40)),
            _whole(environment, "SOAKD_LOG_BACKUPS", cls.backups, BACKUPS_MAX),
        )

    def files(self) -> list[Path]:
        """The names that the log owns, newest first."""
        if self.path is None:
            return []
        stem = self.path.name.removesuffix(".txt")
        numbers = range(1, self.backups + 1)
        return [self.path, *(self.path.with_name(f"{stem}.{number}.txt") for number in numbers)]


def log_path(text: str) -> Path | None:
    """A blank path turns the log off; any other ends in `.txt`."""
    text = text.strip()
    if not text:
        return None
    stem = text.removesuffix(".txt")
    if os.path.basename(stem) in ("", ".", ".."):
        raise Refusal("bad-setting", "the log's path does not end in a file's name")
    return Path(os.path.abspath(stem + ".txt"))


def _whole(environment: Mapping[str, str], name: str, default: int, most: int) -> int:
    text = environment.get(name, "").strip() or str(default)
    if not re.fullmatch(r"[0-9]{1,15}", text) or int(text) > most:
        raise Refusal("bad-setting", f"{name} must be a whole number from 0 to {most}")
    return int(text)


def stable_code(error: BaseException) -> str | None:
    """The error's code, if it is a listed one and so safe to record."""
    code = getattr(error, "code", None)
    return code if isinstance(code, str) and code in vocabulary.CODES else None


def stable_class(error: BaseException) -> str:
    names = (kind.__name__ for kind in type(error).__mro__)
    return next((name for name in names if name in vocabulary.CLASSES), "unknown")


class EventLog:
    """Each event is in the file when `emit` returns. A log that cannot be written is dropped."""

    def __init__(self, settings: LogSettings | None = None) -> None:
        self.settings = settings or LogSettings()
        self._levels = LEVELS[LEVELS.index(self.settings.level) :]
        self._files = self.settings.files()
        self._lock = threading.Lock()

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> EventLog:
        return cls(LogSettings.from_environment(environment))

    def emit(
        self,
        level: Level,
        component: str,
        event: str,
        error: BaseException | None = None,
        **counts: float,
    ) -> None:
        path = self.settings.path
        if path is None or level not in self._levels:
            return
        line = Line(
            timestamp(),
            level,
            component,
            event if event in vocabulary.EVENTS else "unknown",
            stable_code(error) if error else None,
            stable_class(error) if error else None,
            {k: n for k, n in counts.items() if k in vocabulary.COUNTS and math.isfinite(n)},
        )
        if line.is_allowed():
            with self._lock, suppress(OSError):
                self._append(path, msgspec.json.encode(line) + b"\n")

    def touch(self) -> None:
        """Makes the file, which a quiet level might never do. Unlike `emit`, it raises OSError."""
        if self.settings.path:
            with self._lock:
                self._append(self.settings.path, b"")

    def _append(self, path: Path, data: bytes) -> None:
        try:
            append_rotating(self._files, data, self.settings.bytes_max)
        except FileNotFoundError:
            path.parent.mkdir(parents=True, exist_ok=True)
            append_rotating(self._files, data, self.settings.bytes_max)


def collect(files: list[Path]) -> Iterator[bytes]:
    """The valid lines of these files (newest first), in time order and encoded afresh."""
    decoder = msgspec.json.Decoder(Line)
    for path in reversed(files):
        if path.is_symlink() or not path.is_file():
            continue
        kept = []
        with open_regular(path) as file:
            while text := file.readline(LINE_BYTES_MAX):
                with suppress(msgspec.DecodeError, UnicodeDecodeError):
                    if (line := decoder.decode(text)).is_allowed():
                        kept.append(msgspec.json.encode(line) + b"\n")
        yield b"".join(kept)
