"""Calls a target for the contract's checks, and tells whose fault a failure is.

An answer of the wrong shape or type, or a call that the adapter cannot take, is the adapter's
mistake. A well-formed answer that is wrong is the store's.
"""

import inspect
import reprlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime
from typing import Any, Literal

from soakd.core.errors import Refusal
from soakd.soak.tables import Field, Table
from soakd.soak.targets.loading import open_target
from soakd.soak.targets.protocol import Factory, Query, Rejected, Row, Setup, TargetLost, Where

Culprit = Literal["adapter", "store"]
# What Python raises for a call that does not fit the code it reaches.
_SLIPS = (AttributeError, ImportError, KeyError, NameError, NotImplementedError, TypeError)

_short = reprlib.Repr()
_short.maxdict = _short.maxlist = 12
_short.maxstring, _short.maxother = 60, 100
show = _short.repr


class Breach(Exception):
    def __init__(self, culprit: Culprit, detail: str) -> None:
        super().__init__(detail)
        self.culprit = culprit


class RollBack(Exception):
    """What a check raises inside a transaction."""


@contextmanager
def blamed(call: str) -> Iterator[None]:
    try:
        yield
    except Breach, Refusal, Rejected, RollBack, TargetLost:
        raise
    except Exception as error:
        culprit: Culprit = "adapter" if isinstance(error, _SLIPS) else "store"
        raise Breach(culprit, f"{call} raised {type(error).__name__}: {error}") from error


def _fits(field: Field, value: object) -> bool:
    if value is None:
        return field.nullable
    if field.type is datetime:
        return isinstance(value, datetime) and value.tzinfo is not None
    return type(value) in ((float, int) if field.type is float else (field.type,))


def _require(holds: bool, call: str, wanted: str, answer: object) -> None:
    if not holds:
        raise Breach("adapter", f"{call} must give {wanted}, not {show(answer)}")


class CheckedFork:
    """A fork on one table, whose answers have the shape that the protocol promises."""

    def __init__(self, fork: Any, table: Table, inserted: set[str]) -> None:
        self._fork = fork
        self._table = table
        self._inserted = inserted

    async def call(self, method: str, *arguments: object) -> Any:
        with blamed(method):
            answer = getattr(self._fork, method)(*arguments)
            _require(inspect.isawaitable(answer), method, "an awaitable (use async def)", answer)
            return await answer

    async def insert(self, *rows: Row) -> None:
        for row in rows:
            self._inserted.add(row["id"])
            await self.call("insert", self._table.name, dict(row))

    async def update(self, row_id: str, **changes: object) -> Row | None:
        return await self._optional_row("update", row_id, changes)

    async def delete(self, row_id: str) -> Row | None:
        return await self._optional_row("delete", row_id)

    async def flush(self) -> None:
        await self.call("flush")

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        with blamed("transaction"):
            async with self._fork.transaction():
                yield

    async def find(self, query: Query) -> list[Row]:
        return self._rows("find", await self.call("find", self._table.name, query))

    async def all_rows(self) -> list[Row]:
        return sorted(await self.find(Query()), key=lambda row: row["id"])

    async def find_one(self, query: Query) -> Row | None:
        return await self._optional_row("find_one", query)

    async def count(self, where: Where) -> int:
        total = await self.call("count", self._table.name, where)
        _require(type(total) is int, "count", "an int", total)
        return int(total)

    async def find_and_count(self, query: Query) -> tuple[list[Row], int]:
        answer = await self.call("find_and_count", self._table.name, query)
        is_pair = isinstance(answer, tuple | list) and len(answer) == 2 and type(answer[1]) is int
        _require(is_pair, "find_and_count", "the rows and an int", answer)
        return self._rows("find_and_count", answer[0]), answer[1]

    async def _optional_row(self, method: str, *arguments: object) -> Row | None:
        answer = await self.call(method, self._table.name, *arguments)
        return None if answer is None else self._rows(method, [answer])[0]

    def _rows(self, call: str, rows: Any) -> list[Row]:
        _require(isinstance(rows, list), call, "a list of rows", rows)
        names = [field.name for field in self._table.fields]
        for row in rows:
            has_fields = isinstance(row, dict) and row.keys() == set(names)
            _require(has_fields, call, f"each row as a dict of {', '.join(names)}", row)
            for field in self._table.fields:
                kind = "datetime with a zone" if field.type is datetime else field.type.__name__
                value = row[field.name]
                _require(_fits(field, value), call, f"{field.name} as {kind}", value)
        # Copies, in case the target goes on changing what it handed out.
        return [dict(row) for row in rows]


class Rig:
    """An open target, with the forks that the current check made."""

    def __init__(self, factory: Factory, setup: Setup) -> None:
        self._factory = factory
        self._setup = setup
        self._forks: list[CheckedFork] = []
        self.tables = setup.tables
        self.is_open = False
        # The ids to delete afterwards, by table.
        self.inserted: dict[str, set[str]] = {}

    async def open(self) -> None:
        with blamed("the factory"):
            self._target = await open_target(self._factory, self._setup)
        self.is_open = True
        self.lacks = frozenset(getattr(self._target, "lacks", ()))

    def fork(self, table: Table) -> CheckedFork:
        with blamed("fork"):
            fork: Any = self._target.fork()
        if inspect.iscoroutine(fork):
            fork.close()
            raise Breach("adapter", "fork must be a plain function, not async")
        self._forks.append(CheckedFork(fork, table, self.inserted.setdefault(table.name, set())))
        return self._forks[-1]

    async def close_forks(self) -> None:
        forks, self._forks = self._forks, []
        for fork in forks:
            await fork.call("close")

    async def close(self) -> None:
        self.is_open = False
        with blamed("close"):
            await self._target.close()
