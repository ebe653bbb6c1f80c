"""A fork: the unit of work through which an application reads and writes."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Self

from soakd.store.changes import apply_changes
from soakd.store.database import Database, Transaction
from soakd.store.entity import Entity
from soakd.store.errors import StoreError
from soakd.store.query import OrderBy, Where, order_clause, page_clause, where_clause
from soakd.store.schema import Schema, Values
from soakd.store.tracking import Flush, Tracker


class EntityManager:
    """Has one object for each row in use, and keeps changes to itself until `flush`.

    Queries match what was flushed, and refresh the fields that this fork has not assigned.
    """

    def __init__(self, database: Database, schemas: Mapping[type, Schema]) -> None:
        self._database = database
        self._schemas = schemas
        self._tracker = Tracker()
        self._transaction: Transaction | None = None
        self._has_staged = False
        # Tasks that share a fork and its transaction must not write one change twice.
        self._staging = asyncio.Lock()

    def persist(self, *entities: Entity) -> None:
        """The next flush inserts them. A loaded entity needs no call: just assign to it."""
        for entity in entities:
            self._schema(type(entity))
        for entity in entities:
            self._tracker.persist(entity)

    def remove(self, *entities: Entity) -> None:
        """The next flush deletes them."""
        for entity in entities:
            self._schema(type(entity))
        for entity in entities:
            self._tracker.remove(entity)

    def detach(self, entity: Entity) -> None:
        """Forgets the entity and its unflushed changes."""
        self._schema(type(entity))
        self._tracker.detach(entity)

    def clear(self) -> None:
        """Forgets every entity and all unflushed changes."""
        self._tracker.clear()

    async def flush(self) -> None:
        """Writes all changes or none. If it fails, they are still pending."""
        self._database.check_open()
        # What another task's transaction wrote may yet be rolled back, so wait for its end.
        must_wait = self._tracker.is_outsider()
        if self._transaction and not must_wait:
            await self._stage(self._transaction)
        elif must_wait or self._tracker.has_changes():
            transaction = await self._database.begin()
            try:
                await self._commit(transaction)
            finally:
                self._database.end(transaction)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Self]:
        """Flushes and commits on leaving. Any exception restores the rows and this fork.

        Other writers wait meanwhile, so what is read inside stays true until the commit.
        """
        transaction = self._transaction = await self._database.begin()
        self._tracker.mark()
        try:
            yield self
            async with self._staging:
                self._transaction = None
                await self._commit(transaction)
        finally:
            self._transaction, self._has_staged = None, False
            self._tracker.return_to_mark()
            self._database.end(transaction)

    async def get[E: Entity](self, kind: type[E], entity_id: str) -> E | None:
        """The entity with this id. Unlike a query, it knows of unflushed persists and removes."""
        schema = self._schema(kind)
        entity_id = schema.fields["id"].check(entity_id)
        decided, entity = self._tracker.unflushed(kind, entity_id)
        if decided:
            return entity
        unit = partial(_fetch, schema, " WHERE id = ?", [entity_id])
        found = self._tracker.load(kind, await self._database.look_up(unit, self._transaction))
        return found[0] if found else None

    async def find[E: Entity](
        self,
        kind: type[E],
        where: Where | None = None,
        *,
        order_by: OrderBy | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> list[E]:
        """Ties, and rows without an order, go by ascending id."""
        rows = await self.find_rows(kind, where, order_by=order_by, limit=limit, offset=offset)
        return self._tracker.load(kind, rows)

    async def find_rows(
        self,
        kind: type[Entity],
        where: Where | None = None,
        *,
        order_by: OrderBy | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> list[Values]:
        """The flushed values as plain dicts, which cost less than entities."""
        schema = self._schema(kind)
        condition, operands = where_clause(schema, where)
        page, bounds = page_clause(limit, offset)
        clauses = condition + order_clause(schema, order_by) + page
        unit = partial(_fetch, schema, clauses, operands + bounds)
        is_by_id = where and len(where) == 1 and isinstance(where.get("id"), str)
        self._tracker.sweep(kind)
        read = self._database.look_up if is_by_id or limit == 0 else self._database.read
        return await read(unit, self._transaction)

    async def find_one[E: Entity](
        self,
        kind: type[E],
        where: Where | None = None,
        *,
        order_by: OrderBy | None = None,
        offset: int | None = None,
    ) -> E | None:
        found = await self.find(kind, where, order_by=order_by, limit=1, offset=offset)
        return found[0] if found else None

    async def count(self, kind: type[Entity], where: Where | None = None) -> int:
        schema = self._schema(kind)
        unit = partial(_count, schema, *where_clause(schema, where))
        return await self._database.read(unit, self._transaction)

    async def find_and_count[E: Entity](
        self,
        kind: type[E],
        where: Where | None = None,
        *,
        order_by: OrderBy | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> tuple[list[E], int]:
        """A page, and the number of matches on all pages, as of one moment."""
        schema = self._schema(kind)
        condition, operands = where_clause(schema, where)
        page, bounds = page_clause(limit, offset)
        clauses = condition + order_clause(schema, order_by) + page

        def unit(connection: sqlite3.Connection) -> tuple[list[Values], int]:
            # Another process may commit between two statements.
            connection.execute("SAVEPOINT page")
            try:
                rows = _fetch(schema, clauses, operands + bounds, connection)
                if rows and len(rows) != limit:
                    return rows, (offset or 0) + len(rows)
                return rows, _count(schema, condition, operands, connection)
            finally:
                if connection.in_transaction:
                    connection.execute("RELEASE page")

        self._tracker.sweep(kind)
        rows, total = await self._database.read(unit, self._transaction)
        return self._tracker.load(kind, rows), total

    def _schema(self, kind: type) -> Schema:
        self._database.check_open()
        schema = self._schemas.get(kind) if isinstance(kind, type) else None
        if schema is None:
            name = getattr(kind, "__name__", repr(kind))
            raise StoreError("unknown-entity", f"{name} is not one of this store's entities")
        return schema

    async def _stage(self, transaction: Transaction) -> None:
        def staged(flush: Flush) -> None:
            if self._transaction is transaction:
                self._has_staged = True
                self._tracker.written(flush)

        async with self._staging:
            if flush := self._tracker.plan():
                unit = partial(self._write, flush)
                await self._database.stage(transaction, unit, partial(staged, flush))

    async def _commit(self, transaction: Transaction) -> None:
        def committed() -> None:
            self._tracker.forget_mark()
            self._tracker.written(flush)
            if flush or self._has_staged:
                self._database.changes_committed()

        self._database.check_open()
        flush = self._tracker.plan()
        if flush or transaction.used:
            await self._database.commit(transaction, partial(self._write, flush), committed)
        else:
            committed()

    def _write(self, flush: Flush, connection: sqlite3.Connection) -> None:
        if applied := apply_changes(connection, [change for _, change in flush]):
            self._database.record_changes(connection, applied)


def _fetch(
    schema: Schema, clauses: str, parameters: list[Any], connection: sqlite3.Connection
) -> list[Values]:
    cursor = connection.execute(schema.select_sql + clauses, parameters)
    try:
        return schema.decode(cursor)
    finally:
        cursor.close()


def _count(
    schema: Schema, condition: str, operands: list[Any], connection: sqlite3.Connection
) -> int:
    sql = f"SELECT count(*) FROM {schema.sql_table}{condition}"
    return int(connection.execute(sql, operands).fetchone()[0])
