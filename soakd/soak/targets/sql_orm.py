"""SQLAlchemy's AsyncSession as a target, on SQLite or PostgreSQL."""

import operator
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import anyio
import anyio.lowlevel
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession

from soakd.core.errors import Refusal, SoakdError
from soakd.soak.targets.protocol import Factory, Query, Rejected, Row, Setup, Where
from soakd.soak.targets.sql_database import connected, declare, parse_url, sqlite_file

Column = sa.Column[Any]
Condition = sa.ColumnElement[bool]
_RANGES: dict[str, Callable[[Any, Any], Any]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}


class Mapped:
    """One table's entity class, and the statements that query it."""

    def __init__(self, entity: str, table: sa.Table, registry: orm.registry, dialect: str) -> None:
        self.entity: Any = type(entity, (), {})
        registry.map_imperatively(self.entity, table)
        self.table = table
        self._names = table.columns.keys()
        self._like_folds_case = dialect == "sqlite"

    def row(self, entity: object) -> Row:
        return {name: getattr(entity, name) for name in self._names}

    def select(self, query: Query) -> sa.Select[Any]:
        if (query.limit or 0) < 0 or (query.offset or 0) < 0:
            raise Rejected("invalid-query", "a negative limit or offset")
        keys = [self._order(name, direction) for name, direction in query.order_by.items()]
        statement = sa.select(self.entity).where(*self._conditions(query.where))
        return statement.order_by(*keys, self.table.c.id).limit(query.limit).offset(query.offset)

    def count(self, where: Where) -> sa.Select[Any]:
        return sa.select(sa.func.count()).select_from(self.table).where(*self._conditions(where))

    def _column(self, name: str) -> Column:
        if name not in self._names:
            raise Rejected("unknown-field", f"{self.table.name} has no field {name}")
        return self.table.c[name]

    def _order(self, name: str, direction: str) -> sa.ColumnElement[Any]:
        column = self._column(name)
        if direction == "asc":
            return column.asc().nulls_first() if column.nullable else column.asc()
        return column.desc().nulls_last() if column.nullable else column.desc()

    def _conditions(self, where: Where) -> list[Condition]:
        return [
            self._condition(self._column(name), test, operand)
            for name, tests in where.items()
            for test, operand in (tests if isinstance(tests, Mapping) else {"eq": tests}).items()
        ]

    def _condition(self, column: Column, test: str, operand: Any) -> Condition:
        if test == "eq":
            return column == operand  # type: ignore[no-any-return]
        if test == "ne":
            return column.is_not(None) if operand is None else column.is_distinct_from(operand)
        if test in _RANGES and operand is not None:
            # A bare True or False would be refused.
            return _RANGES[test](column, sa.literal(operand, column.type))  # type: ignore[no-any-return]
        if test in ("in", "nin"):
            values = [value for value in operand if value is not None]
            listed = column.in_(values) if test == "in" else column.not_in(values)
            if not column.nullable:
                return listed
            nulls_pass = (None in operand) == (test == "in")
            return listed | column.is_(None) if nulls_pass else listed & column.is_not(None)
        if test == "like" and isinstance(column.type, sa.Text):
            if self._like_folds_case:
                return column.like(operand)
            # PostgreSQL takes a backslash for an escape.
            return column.ilike(operand.replace("\\", "\\\\"))
        raise Rejected("invalid-query", f"{test} does not apply to {column.name}")


class SessionFork:
    def __init__(self, engine: AsyncEngine, tables: Mapping[str, Mapped]) -> None:
        self._session = AsyncSession(engine, autoflush=False, expire_on_commit=False)
        self._tables = tables
        self._is_threaded = engine.name == "sqlite"
        self._in_transaction = False
        # The entities with unflushed changes, and None for those removed.
        self._changed: dict[tuple[str, str], Any] = {}

    async def insert(self, table: str, row: Row) -> None:
        entity = self._changed[table, row["id"]] = self._tables[table].entity()
        for name, value in row.items():
            setattr(entity, name, value)
        self._session.add(entity)

    async def update(self, table: str, row_id: str, changes: Row) -> Row | None:
        entity = await self._load(table, row_id)
        if entity is None:
            return None
        before = self._tables[table].row(entity)
        for name, value in changes.items():
            setattr(entity, name, value)
        self._changed[table, row_id] = entity
        return before

    async def delete(self, table: str, row_id: str) -> Row | None:
        entity = await self._load(table, row_id)
        if entity is None:
            return None
        if sa.inspect(entity).pending:
            self._session.expunge(entity)
        else:
            await self._session.delete(entity)
        self._changed[table, row_id] = None
        return self._tables[table].row(entity)

    async def flush(self) -> None:
        await self._call(self._session.flush if self._in_transaction else self._session.commit)
        self._changed.clear()

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        self._in_transaction = True
        try:
            yield
            await self._call(self._session.commit)
        finally:
            self._in_transaction = False
            await self.close()

    async def find(self, table: str, query: Query) -> list[Row]:
        rows = await self._rows(table, query)
        await self._release()
        return rows

    async def find_one(self, table: str, query: Query) -> Row | None:
        rows = await self.find(table, Query(query.where, query.order_by, 1, query.offset))
        return rows[0] if rows else None

    async def count(self, table: str, where: Where) -> int:
        total = await self._call(self._session.scalar, self._tables[table].count(where))
        await self._release()
        return int(total)

    async def find_and_count(self, table: str, query: Query) -> tuple[list[Row], int]:
        return await self._rows(table, query), await self.count(table, query.where)

    async def insert_foreign(self) -> None:
        try:
            self._session.add(object())
        except orm.exc.UnmappedInstanceError as error:
            raise Rejected("unknown-entity", str(error)) from error

    async def close(self) -> None:
        self._changed.clear()
        with anyio.CancelScope(shield=True):
            await self._session.close()

    async def _call(self, method: Callable[..., Awaitable[Any]], *args: Any, **kwargs: Any) -> Any:
        await anyio.lowlevel.checkpoint_if_cancelled()
        # Cancelling cannot stop aiosqlite's thread, and would leave its connection half closed.
        with anyio.CancelScope(shield=self._is_threaded):
            return await method(*args, **kwargs)

    async def _rows(self, table: str, query: Query) -> list[Row]:
        mapped = self._tables[table]
        entities = await self._call(self._session.scalars, mapped.select(query))
        return [mapped.row(entity) for entity in entities]

    async def _load(self, table: str, row_id: str) -> Any:
        if (table, row_id) in self._changed:
            return self._changed[table, row_id]
        kind = self._tables[table].entity
        entity = await self._call(self._session.get, kind, row_id, populate_existing=True)
        if entity is None:
            await self._release()
        return entity

    async def _release(self) -> None:
        """Gives the connection back, unless work is under way."""
        if not self._in_transaction and not self._changed:
            await self.close()


class SessionTarget:
    def __init__(
        self, engine: AsyncEngine, tables: Mapping[str, Mapped], resources: AsyncExitStack
    ) -> None:
        self.engine = engine
        self._tables = tables
        self._resources = resources

    def fork(self) -> SessionFork:
        return SessionFork(self.engine, self._tables)

    async def close(self) -> None:
        await self._resources.aclose()


def sqlalchemy_factory(text: str) -> Factory:
    """A SQLite URL without a file means the one in the run's directory."""
    given = parse_url(text)
    dialect = given.get_backend_name()

    async def open_session_target(setup: Setup) -> SessionTarget:
        url = given
        if dialect == "sqlite" and sqlite_file(given) is None:
            url = given.set(database=str(setup.database_path))
            url = url.difference_update_query(["uri", "mode", "cache"])
        registry = orm.registry()
        tables = {
            table.name: Mapped(table.entity, declare(table, registry.metadata), registry, dialect)
            for table in setup.tables
        }
        resources = AsyncExitStack()
        resources.callback(registry.dispose)
        try:
            declared = [mapped.table for mapped in tables.values()]
            opening = connected(url, declared, creates=not setup.read_only)
            return SessionTarget(await resources.enter_async_context(opening), tables, resources)
        except SoakdError:
            raise
        except Exception as error:
            raise Refusal("bad-target", f"cannot open the database: {_cause(error, url)}") from None

    return open_session_target


def _cause(error: Exception, url: sa.URL) -> str:
    """The driver's first line, without the password."""
    cause = getattr(error, "orig", None) or error
    text = str(cause).partition("\n")[0] or type(cause).__name__
    for secret in (url.password, *url.normalized_query.get("password", ())):
        text = text.replace(secret, "***") if secret else text
    return text
