"""Opening and closing a store."""

import enum
import os
from collections.abc import Callable, Coroutine, Generator, Iterable
from functools import partial
from pathlib import Path
from typing import Any, Self, get_args

import anyio
lazy import httpx

from soakd.core.eventlog import EventLog
from soakd.sheets import INTERVAL_VARIABLE, SheetsSettings
from soakd.store.database import Connect, Database, Synchronous
from soakd.store.entity import Entity, schema_of
from soakd.store.errors import StoreError
from soakd.store.manager import EntityManager
from soakd.store.migration import migrate
from soakd.store.schema import Schema
from soakd.store.sync.service import Sync


class Default(enum.Enum):
    FROM_ENVIRONMENT = enum.auto()


class Store:
    """An open database. Many tasks may use it at once, best with a fork each."""

    def __init__(self, database: Database, schemas: dict[type, Schema], log: EventLog) -> None:
        self._database = database
        self._schemas = schemas
        self._log = log
        self._ended = False
        self.sync = Sync(database, list(schemas.values()), log)

    def fork(self) -> EntityManager:
        self._database.check_open()
        return EntityManager(self._database, self._schemas)

    async def close(self) -> None:
        """Waits for writes under way. If it raises, calling it again does what is left."""
        if self._ended:
            return
        self._database.check_loop()
        try:
            await self.sync.close()
            await self._database.close()
        except Exception as error:
            self._log.emit("error", "store", "runtime-close-failed", error)
            raise
        self._ended = True
        self._log.emit("info", "store", "runtime-close")

    def abandon(self) -> None:
        """Ends as a killed process would: nothing is drained, released or committed."""
        self._ended = True
        self.sync.abandon()
        self._database.abandon()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            with anyio.CancelScope(shield=True):
                await self.close()
        finally:
            # Nobody is left to retry a close that failed here.
            if not self._ended:
                self.abandon()


class Opening:
    """Await it, or enter it with `async with`."""

    def __init__(self, start: Callable[[], Coroutine[Any, Any, Store]]) -> None:
        self._start = start

    def __await__(self) -> Generator[Any, None, Store]:
        return self._start().__await__()

    async def __aenter__(self) -> Store:
        self._store = await self._start()
        return self._store

    async def __aexit__(self, *_: object) -> None:
        await self._store.__aexit__()


def open_store(
    path: str | os.PathLike[str],
    entities: Iterable[type[Entity]],
    *,
    sync: SheetsSettings | Default | None = Default.FROM_ENVIRONMENT,
    transport: httpx.AsyncBaseTransport | None = None,
    connect: Connect | None = None,
    log: EventLog | None = None,
    synchronous: Synchronous = "full",
) -> Opening:
    """Creates the file, tables and columns that are missing. docs/store.md has the arguments."""
    if os.fspath(path) in ("", ":memory:"):
        raise StoreError("invalid-setting", "a store needs a file; in tests, use a temporary one")
    if synchronous not in get_args(Synchronous):
        raise StoreError("invalid-setting", "synchronous must be full, normal or off")
    if not isinstance(sync, SheetsSettings | Default | None):
        raise StoreError("invalid-setting", "sync must be a SheetsSettings, or None for no sync")
    schemas = _schemas(entities)
    events = log or EventLog.from_environment(os.environ)
    # The host's pacing is for the real service, and must not reach a test's fake one.
    environment = os.environ | {INTERVAL_VARIABLE: ""} if transport else os.environ
    sheet = SheetsSettings.from_environment(environment) if isinstance(sync, Default) else sync

    async def start() -> Store:
        database = Database(Path(path).absolute(), connect, synchronous)
        store = Store(database, schemas, events)
        try:
            await database.write(partial(migrate, schemas=schemas.values()))
            await store.sync.start(sheet, transport)
        except BaseException as error:
            store.abandon()
            events.emit("error", "store", "runtime-open-failed", error)
            if isinstance(error, StoreError) and error.code == "database-inaccessible":
                # SQLite names neither the file nor the cause.
                cause = error.message if database.path.parent.is_dir() else "no such folder"
                raise StoreError(error.code, f"cannot open {database.path}: {cause}") from error
            raise
        events.emit("info", "store", "runtime-open", tables=len(schemas))
        return store

    return Opening(start)


def _schemas(entities: Iterable[type[Entity]]) -> dict[type, Schema]:
    schemas: dict[type, Schema] = {kind: schema_of(kind) for kind in entities}
    tables = {schema.table.lower() for schema in schemas.values()}
    names = {schema.name.lower() for schema in schemas.values()}
    if not len(tables) == len(names) == len(schemas):
        raise StoreError("invalid-entity", "each entity needs a name and a table of its own")
    return schemas
