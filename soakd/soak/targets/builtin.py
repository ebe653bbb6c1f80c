"""soakd's own store as a target."""

import types
from collections import deque
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

lazy import httpx

from soakd.soak.tables import Table
from soakd.soak.targets.protocol import Factory, Query, Rejected, Row, Setup, SheetLayout, Where
from soakd.store import (
    VALIDATION_CODES,
    Connect,
    Entity,
    EntityManager,
    Store,
    StoreError,
    Synchronous,
    open_store,
)
lazy from soakd.sheets import SheetsSettings

# The identity map is weak, so only entities that somebody holds can ever go stale in it.
HELD_ENTITIES_MAX = 64


def entity_class(table: Table) -> type[Entity]:
    hints = {each.name: each.type | None if each.nullable else each.type for each in table.fields}
    body = {"__annotations__": hints, "__module__": __name__}
    return types.new_class(table.entity, (Entity,), {"table": table.name}, lambda n: n.update(body))


class _Rejecting:
    """Turns the store's validation errors into the protocol's."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, StoreError) and error.code in VALIDATION_CODES:
            raise Rejected(error.code, error.message) from error


_REJECTING = _Rejecting()


class BuiltinFork:
    def __init__(self, em: EntityManager, entities: Mapping[str, type[Entity]]) -> None:
        self.em = em
        self.entities = entities
        self.held: deque[Entity] = deque(maxlen=HELD_ENTITIES_MAX)

    async def insert(self, table: str, row: Row) -> None:
        with _REJECTING:
            entity = self.entities[table](**row)
            self.em.persist(entity)
        self.held.append(entity)

    async def update(self, table: str, row_id: str, changes: Row) -> Row | None:
        with _REJECTING:
            entity = await self.em.get(self.entities[table], row_id)
            if entity is None:
                return None
            before = entity.__dict__
            for name, value in changes.items():
                setattr(entity, name, value)
        self.held.append(entity)
        return before

    async def delete(self, table: str, row_id: str) -> Row | None:
        with _REJECTING:
            entity = await self.em.get(self.entities[table], row_id)
        if entity is None:
            return None
        self.em.remove(entity)
        self.held.append(entity)
        return entity.__dict__

    async def flush(self) -> None:
        await self.em.flush()

    def transaction(self) -> AbstractAsyncContextManager[object]:
        return self.em.transaction()

    async def find(self, table: str, query: Query) -> list[Row]:
        with _REJECTING:
            found = await self.em.find(
                self.entities[table],
                query.where,
                order_by=query.order_by,
                limit=query.limit,
                offset=query.offset,
            )
        return [entity.__dict__ for entity in found]

    async def find_one(self, table: str, query: Query) -> Row | None:
        with _REJECTING:
            entity = await self.em.find_one(
                self.entities[table], query.where, order_by=query.order_by, offset=query.offset
            )
        return None if entity is None else entity.__dict__

    async def count(self, table: str, where: Where) -> int:
        with _REJECTING:
            return await self.em.count(self.entities[table], where)

    async def find_and_count(self, table: str, query: Query) -> tuple[list[Row], int]:
        with _REJECTING:
            found, total = await self.em.find_and_count(
                self.entities[table],
                query.where,
                order_by=query.order_by,
                limit=query.limit,
                offset=query.offset,
            )
        return [entity.__dict__ for entity in found], total

    async def insert_foreign(self) -> None:
        with _REJECTING:
            self.em.persist(object())  # type: ignore[arg-type]

    async def close(self) -> None:
        self.em.clear()
        self.held.clear()


class BuiltinTarget:
    sheets = SheetLayout(status_column="__typed_sheets_status")

    def __init__(self, store: Store, entities: Mapping[str, type[Entity]]) -> None:
        self.store = store
        self.entities = entities

    def fork(self) -> BuiltinFork:
        return BuiltinFork(self.store.fork(), self.entities)

    async def close(self) -> None:
        await self.store.close()


def builtin_factory(
    *,
    sheets: SheetsSettings | None = None,
    transport: httpx.AsyncBaseTransport | None = None,
    connect: Connect | None = None,
    synchronous: Synchronous = "full",
) -> Factory:
    """A live set-up syncs with `sheets`, or else with the spreadsheet in the environment."""

    async def open_builtin(setup: Setup) -> BuiltinTarget:
        entities = {table.name: entity_class(table) for table in setup.tables}
        sync: dict[str, Any] = {"sync": sheets} if sheets else {}
        store = await open_store(
            setup.database_path,
            entities.values(),
            transport=transport,
            connect=connect,
            log=setup.log,
            synchronous=synchronous,
            **(sync if setup.live else {"sync": None}),
        )
        return BuiltinTarget(store, entities)

    return open_builtin
