"""Comparing what a target returned with what the oracle expects."""

from datetime import UTC, datetime
from typing import Any

import orjson


class Mismatch(Exception):
    """A wrong answer. Only `reason` may reach an artifact."""

    def __init__(self, reason: str, expected: object, actual: object) -> None:
        super().__init__(reason)
        self.reason = reason
        self.expected = expected
        self.actual = actual


def encode(value: object) -> bytes:
    """Stricter than `==`, which takes 1 for True, and the same on every host."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return b"unencodable"


def same(expected: Any, actual: Any) -> bool:
    """Equal in value and type, but for a date's zone and a whole float given as an integer."""
    if isinstance(expected, dict):
        return (
            isinstance(actual, dict)
            and expected.keys() == actual.keys()
            and all(same(value, actual[name]) for name, value in expected.items())
        )
    if isinstance(expected, list | tuple):
        return (
            isinstance(actual, list | tuple)
            and len(expected) == len(actual)
            and all(map(same, expected, actual, strict=True))
        )
    if isinstance(expected, datetime):
        is_aware = isinstance(actual, datetime) and actual.tzinfo is not None
        return is_aware and expected == actual.astimezone(UTC)
    types = (float, int) if type(expected) is float else (type(expected),)
    return type(actual) in types and bool(expected == actual)


def confirm(reason: str, expected: object, actual: object) -> bytes:
    """The answer's canonical bytes, or a Mismatch."""
    answer = encode(actual)
    # Equal bytes alone would take a date for its ISO text.
    if expected == actual and encode(expected) == answer:
        return answer
    if same(expected, actual):
        return encode(expected)
    raise Mismatch(reason, expected, actual)


def by_id(rows: Any) -> Any:
    """For answers whose order is free. Anything that is not a list of rows stays as it is."""
    try:
        return sorted(rows, key=lambda row: row["id"])
    except TypeError, KeyError:
        return rows
