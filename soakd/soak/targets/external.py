"""A store in any language, behind JSON lines. docs/store-exec.md is the wire format."""

import itertools
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from soakd.core.errors import SoakdError
from soakd.core.loading import split_command
from soakd.sheets import SYNC_VARIABLES
from soakd.soak.tables import Table
from soakd.soak.targets.child import REPLY_TIMEOUT_SECONDS, Child
from soakd.soak.targets.protocol import Factory, Query, Row, Setup, SheetLayout, Where

WIRE_VERSION = 1
_TYPE_NAMES = {str: "string", int: "int", float: "float", bool: "bool", datetime: "datetime"}


class _Layout(msgspec.Struct, forbid_unknown_fields=True):
    system_tab: str = SheetLayout.system_tab
    input_tab: str = SheetLayout.input_tab
    tombstone_column: str = SheetLayout.tombstone_column
    columns: dict[str, str] = {}
    status_column: str | None = None
    other_tabs: tuple[str, ...] = ()


class _Declaration(msgspec.Struct, forbid_unknown_fields=True):
    lacks: list[str] = []
    sheets: _Layout | None = None
    process_id: int | None = None


def _to_wire(value: object) -> object:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat("T", "milliseconds").replace("+00:00", "Z")
    if isinstance(value, list | tuple):
        return [_to_wire(item) for item in value]
    # Many JSON parsers round a number beyond 2^53.
    return str(value) if type(value) is int else value


def _wire_row(row: Row) -> Row:
    return {name: _to_wire(value) for name, value in row.items()}


def _wire_where(where: Where) -> list[Row]:
    return [
        {"field": name, "op": test, "value": _to_wire(operand)}
        for name, tests in where.items()
        for test, operand in (tests if isinstance(tests, Mapping) else {"eq": tests}).items()
    ]


def _wire_query(query: Query) -> Row:
    order = [{"field": name, "direction": way} for name, way in query.order_by.items()]
    where = _wire_where(query.where)
    return {"where": where, "order_by": order, "limit": query.limit, "offset": query.offset}


def _wire_table(table: Table) -> Row:
    fields = [
        {"name": field.name, "type": _TYPE_NAMES[field.type], "nullable": field.nullable}
        for field in table.fields
    ]
    return {"name": table.name, "entity": table.entity, "fields": fields}


_PARSERS: dict[type, Callable[[str], object]] = {int: int, datetime: datetime.fromisoformat}


class ExternalFork:
    """An answer of the wrong shape is passed on as it came, for the judge to fail."""

    def __init__(self, child: Child, number: int, tables: Mapping[str, Table]) -> None:
        self._child = child
        self._number = number
        self._tables = tables

    async def insert(self, table: str, row: Row) -> None:
        await self._call("insert", table=table, row=_wire_row(row))

    async def update(self, table: str, row_id: str, changes: Row) -> Any:
        before = await self._call("update", table=table, row_id=row_id, changes=_wire_row(changes))
        return self._parsed(table, before)

    async def delete(self, table: str, row_id: str) -> Any:
        return self._parsed(table, await self._call("delete", table=table, row_id=row_id))

    async def flush(self) -> None:
        await self._call("flush")

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        try:
            await self._call("begin")
            yield
        except BaseException:
            # If the task was cancelled, the request is still sent, and nobody waits for it.
            await self._call("rollback")
            raise
        await self._call("commit")

    async def find(self, table: str, query: Query) -> Any:
        return self._parsed(table, await self._call("find", table=table, **_wire_query(query)))

    async def find_one(self, table: str, query: Query) -> Any:
        return self._parsed(table, await self._call("find_one", table=table, **_wire_query(query)))

    async def count(self, table: str, where: Where) -> Any:
        return await self._call("count", table=table, where=_wire_where(where))

    async def find_and_count(self, table: str, query: Query) -> Any:
        answer = await self._call("find_and_count", table=table, **_wire_query(query))
        if isinstance(answer, dict) and answer.keys() == {"rows", "count"}:
            return self._parsed(table, answer["rows"]), answer["count"]
        return answer

    async def insert_foreign(self) -> None:
        await self._call("insert_foreign")

    async def close(self) -> None:
        await self._call("close_fork")

    async def _call(self, operation: str, **arguments: object) -> Any:
        return await self._child.call(operation, fork=self._number, **arguments)

    def _parsed(self, table: str, answer: Any) -> Any:
        """Parses the ints and dates of a row, or of a list of rows, in place."""
        rows = [row for row in (answer if type(answer) is list else [answer]) if type(row) is dict]
        for field in self._tables[table].fields:
            if parse := _PARSERS.get(field.type):
                for row in rows:
                    if type(text := row.get(field.name)) is str:
                        with suppress(ValueError):
                            row[field.name] = parse(text)
        return answer


class ExternalTarget:
    def __init__(self, child: Child, setup: Setup, declared: _Declaration) -> None:
        self._child = child
        self._tables = {table.name: table for table in setup.tables}
        self._fork_numbers = itertools.count(1)
        self._has_closed = False
        self.lacks = frozenset(declared.lacks)
        self.process_id = declared.process_id or child.process_id
        if declared.sheets:
            self.sheets = SheetLayout(**msgspec.structs.asdict(declared.sheets))

    def fork(self) -> ExternalFork:
        return ExternalFork(self._child, next(self._fork_numbers), self._tables)

    async def close(self) -> None:
        """After an error in reply the child lives on, for the retry. A lost one fails each time."""
        try:
            if not self._has_closed:
                await self._child.call("close")
        except BaseException as error:
            if self._child.lost or not isinstance(error, SoakdError):
                await self._child.stop()
            raise
        self._has_closed = True
        await self._child.stop()


def external_factory(command: str, reply_timeout_seconds: float = REPLY_TIMEOUT_SECONDS) -> Factory:
    arguments, variables = split_command(command)

    async def open_external(setup: Setup) -> ExternalTarget:
        withheld = () if setup.live else SYNC_VARIABLES
        child = Child(reply_timeout_seconds)
        inherited = {name: value for name, value in os.environ.items() if name not in withheld}
        await child.start(arguments, inherited | variables)
        try:
            declared = await child.call(
                "open",
                version=WIRE_VERSION,
                tables=[_wire_table(table) for table in setup.tables],
                database_path=str(setup.database_path.absolute()),
                live=setup.live,
            )
            try:
                return ExternalTarget(child, setup, msgspec.convert(declared or {}, _Declaration))
            except msgspec.ValidationError as error:
                raise child.lose("target-rubbish", f"the reply to open is wrong: {error}") from None
        except BaseException:
            await child.stop()
            raise

    return open_external
