"""The five field types: what each accepts, and how SQLite holds it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from soakd.store.errors import StoreError

NO_DEFAULT = sentinel("NO_DEFAULT")

# SQLite takes a column's affinity from the INT or TEXT in its type; the rest tells ours apart.
COLUMN_TYPES: dict[type, str] = {
    str: "TEXT",
    int: "INTEGER",
    float: "REAL",
    bool: "BOOLEAN_INT",
    datetime: "DATETIME_TEXT",
}


def _text(value: str) -> str:
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise ValueError("holds a lone surrogate, which is not Unicode text") from None
    # str() would give a string enum's name.
    return str.__str__(value)


def _integer(value: int) -> int:
    if not -(2**63) <= value < 2**63:
        raise ValueError("does not fit in 64 bits")
    return int(value)


def _real(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError("must be finite")
    # SQLite keeps no sign on zero, and adding zero drops it here too.
    return float(value) + 0.0


def _moment(value: datetime) -> datetime:
    if value.tzinfo is not UTC:
        if value.utcoffset() is None:
            raise ValueError("needs a time zone")
        value = value.astimezone(UTC)
    finer = value.microsecond % 1000
    return value.replace(microsecond=value.microsecond - finer) if finer else value


_NORMALIZERS: dict[type, Callable[[Any], Any]] = {
    str: _text,
    int: _integer,
    float: _real,
    bool: bool,
    datetime: _moment,
}


def encode(value: Any) -> Any:
    """A checked value as SQLite holds it. Datetimes become text that sorts in time order."""
    if isinstance(value, datetime):
        return value.isoformat("T", "milliseconds")[:-6] + "Z"
    return value


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True, slots=True)
class Field:
    entity: str
    name: str
    type: type
    nullable: bool
    default: Any = NO_DEFAULT

    def check(self, value: Any) -> Any:
        """The value as it will be read back."""
        kind = self.type
        if type(value) is not kind:
            if value is None and self.nullable:
                return None
            accepted = (int, float) if kind is float else kind
            if isinstance(value, bool) or not isinstance(value, accepted):
                found = "None" if value is None else type(value).__name__
                raise self._invalid(f"must be {kind.__name__}, not {found}")
        try:
            return _NORMALIZERS[kind](value)
        except ValueError as error:
            raise self._invalid(str(error)) from None
        except OverflowError:
            raise self._invalid("is out of range") from None

    def _invalid(self, problem: str) -> StoreError:
        return StoreError("invalid-value", f"{self.entity}.{self.name} {problem}")
