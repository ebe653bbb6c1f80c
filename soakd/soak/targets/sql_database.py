"""Connecting to the database of a `sqlalchemy:` target, and claiming its soak tables."""

import fcntl
import importlib.util
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

import anyio
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from soakd.core.errors import Refusal
from soakd.soak.tables import Table

DRIVERS = {"sqlite": "aiosqlite", "postgresql": "asyncpg", "postgres": "asyncpg"}
BLOCKING_DRIVERS = ("", "pysqlite", "psycopg2", "pg8000")
# What SQLAlchemy hands to asyncpg in a form that it takes. The other URL parameters are libpq's.
ASYNCPG_PARAMETERS = ("host", "port", "user", "password", "ssl", "prepared_statement_cache_size")
# A fork has a connection only while it works, so these serve any number of actors.
CONNECTIONS = 10
WAIT_SECONDS = 60
# The lock of a run that was just killed lasts until the server notices.
CLAIM_ATTEMPTS = 20
CLAIM_PAUSE_SECONDS = 0.05
ADVISORY_LOCK_CLASS = int.from_bytes(b"soak")


def parse_url(text: str) -> sa.URL:
    """A URL that names no async driver gets the async one that soakd's extra installs."""
    try:
        url = sa.make_url(text.strip().strip("\"'"))
    except sa.exc.ArgumentError, ValueError:
        examples = "sqlalchemy:sqlite:///FILE or sqlalchemy:postgresql://USER@HOST/DATABASE"
        raise Refusal("bad-target", f"write a SQLAlchemy target as {examples}") from None
    backend, _, driver = url.drivername.partition("+")
    if backend not in DRIVERS:
        problem = "sqlalchemy: takes SQLite and PostgreSQL; for another, write a python: target"
        raise Refusal("bad-target", problem)
    if backend == "sqlite" and url.host:
        problem = "a SQLite URL has three slashes before a relative path, four before an absolute"
        raise Refusal("bad-target", problem)
    if "@" in (url.host or "") or (url.password and "@" in (url.database or "")):
        # The rest of the password would be taken for the host, and errors name the host.
        raise Refusal("bad-target", "write an @ in the database password as %40")
    dialect = "sqlite" if backend == "sqlite" else "postgresql"
    if driver in BLOCKING_DRIVERS or (driver == "psycopg" and not importlib.util.find_spec(driver)):
        driver = DRIVERS[backend]
    return url.set(drivername=f"{dialect}+{driver}")


def sqlite_file(url: sa.URL) -> str | None:
    """None for a database in memory, of which each connection would have its own."""
    name = url.database or ""
    if name.startswith("file:") and sa.util.asbool(url.query.get("uri", False)):
        name = "" if url.query.get("mode") == "memory" else unquote(urlsplit(name).path)
    return None if name in ("", ":memory:") else name


def _for_driver(url: sa.URL) -> tuple[sa.URL, dict[str, Any]]:
    """The URL and `connect_args`. asyncpg reads sslmode and its like from a DSN only."""
    if url.get_backend_name() == "sqlite":
        # These would win over the URL's own.
        return url, {} if "timeout" in url.query else {"timeout": WAIT_SECONDS}
    if url.get_driver_name() != "asyncpg":
        return url, {}
    libpq = {k: v[-1] for k, v in url.normalized_query.items() if k not in ASYNCPG_PARAMETERS}
    url = url.difference_update_query(libpq)
    if libpq.pop("channel_binding", None) == "require":
        problem = "asyncpg has no channel_binding: remove it from the URL, or install psycopg"
        raise Refusal("bad-target", f"{problem} and write postgresql+psycopg://")
    # To libpq, 0 means no limit.
    timeout = float(libpq.pop("connect_timeout", 0)) or WAIT_SECONDS
    return url, {"dsn": f"postgresql://?{urlencode(libpq)}", "timeout": timeout}


class _SqliteMoment(sa.TypeDecorator[datetime]):
    """SQLAlchemy stores no time zone in SQLite."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> datetime | None:
        return None if value is None else value.replace(tzinfo=UTC)


_COLUMN_TYPES: dict[type, sa.types.TypeEngine[Any]] = {
    # The C collation sorts by code point and folds ASCII letters only, whatever the locale.
    str: sa.Text().with_variant(sa.Text(collation="C"), "postgresql"),
    int: sa.BigInteger(),
    float: sa.Double(),
    bool: sa.Boolean(),
    datetime: sa.DateTime(timezone=True).with_variant(_SqliteMoment(), "sqlite"),
}


def declare(table: Table, metadata: sa.MetaData) -> sa.Table:
    columns = (
        sa.Column(f.name, _COLUMN_TYPES[f.type], primary_key=f.name == "id", nullable=f.nullable)
        for f in table.fields
    )
    return sa.Table(table.name, metadata, *columns)


@asynccontextmanager
async def connected(
    url: sa.URL, tables: Iterable[sa.Table], *, creates: bool
) -> AsyncIterator[AsyncEngine]:
    """An engine for a database that has these tables and no other run."""
    is_sqlite = url.get_backend_name() == "sqlite"
    if is_sqlite and not (creates or Path(str(sqlite_file(url))).exists()):
        raise Refusal("database-missing", "the database's file is not there")
    url, connect_args = _for_driver(url)
    engine = create_async_engine(
        url,
        # Before SQLAlchemy 2.0.38, aiosqlite's default was no pool.
        poolclass=sa.AsyncAdaptedQueuePool,
        pool_size=CONNECTIONS,
        max_overflow=0,
        pool_timeout=WAIT_SECONDS,
        connect_args=connect_args,
    )
    try:
        async with _claim_sqlite(engine) if is_sqlite else _claim_postgresql(engine):
            async with engine.begin() as connection:
                await connection.run_sync(_create_or_check, list(tables), creates)
            yield engine
    finally:
        with anyio.CancelScope(shield=True):
            await engine.dispose()


def _in_use() -> Refusal:
    return Refusal("database-in-use", "another soak is running on this database")


@contextmanager
def _lock_file(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have removed this file just after we opened it.
            is_held = os.path.samestat(os.fstat(file.fileno()), path.stat())
        except BlockingIOError, FileNotFoundError:
            is_held = False
        if not is_held:
            raise _in_use()
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


@asynccontextmanager
async def _claim_sqlite(engine: AsyncEngine) -> AsyncIterator[None]:
    path = Path(str(sqlite_file(engine.url))).resolve()
    if not path.parent.is_dir():
        raise Refusal("bad-target", f"cannot open the database: there is no folder {path.parent}")
    # Not the database itself: closing any descriptor of that file would drop SQLite's locks.
    with _lock_file(path.with_name(f"{path.name}-soakd-lock")):
        # The mode is stored in the file, so one that exists keeps what its owner chose.
        if not path.exists():
            async with engine.connect() as connection:
                await connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        yield


@asynccontextmanager
async def _claim_postgresql(engine: AsyncEngine) -> AsyncIterator[None]:
    connection = await engine.connect()
    key = f"{ADVISORY_LOCK_CLASS}, hashtext(coalesce(current_schema(), ''))"
    try:
        await connection.execution_options(isolation_level="AUTOCOMMIT")
        if await connection.scalar(sa.text("SHOW server_encoding")) != "UTF8":
            raise Refusal("bad-target", "the soak needs a database with the encoding UTF8")
        for _ in range(CLAIM_ATTEMPTS):
            if await connection.scalar(sa.text(f"SELECT pg_try_advisory_lock({key})")):
                break
            await anyio.sleep(CLAIM_PAUSE_SECONDS)
        else:
            raise _in_use()
        yield
    finally:
        # The lock ends with its connection, which the server may have dropped already.
        with anyio.CancelScope(shield=True), suppress(sa.exc.DBAPIError):
            await connection.invalidate()
            await connection.close()


def _create_or_check(connection: sa.Connection, tables: list[sa.Table], creates: bool) -> None:
    def shape(table: sa.Table) -> set[tuple[object, ...]]:
        return {
            (each.name, each.type.compile(connection.dialect), each.nullable, each.primary_key)
            for each in table.columns
        }

    missing = [table for table in tables if not sa.inspect(connection).has_table(table.name)]
    for table in tables:
        if table not in missing:
            found = sa.Table(table.name, sa.MetaData(), autoload_with=connection)
            is_typed = not any(isinstance(each.type, sa.types.NullType) for each in found.columns)
            if not is_typed or shape(found) != shape(table):
                problem = f"the database has a table {table.name} that soakd did not make"
                raise Refusal("schema-mismatch", f"{problem}; nothing was changed")
    if missing and not creates:
        raise Refusal("schema-drift", f"the database has no table {missing[0].name}")
    for table in missing:
        table.create(connection)
