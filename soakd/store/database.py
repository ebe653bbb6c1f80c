"""SQLite behind async calls. A unit is a function of the connection, and costs one hop."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

import anyio

from soakd.core.virtual import virtual_loop
from soakd.store.changes import Change
from soakd.store.errors import StoreError, from_sqlite
from soakd.store.query import exact_like
from soakd.store.worker import start_worker

type Unit[T] = Callable[[sqlite3.Connection], T]
Connect = Callable[[Path], sqlite3.Connection]
Synchronous = Literal["full", "normal", "off"]

# How long a write waits for another process.
BUSY_TIMEOUT_MS = 5000
# Far longer than a transaction should last; waiting for ever would hide a deadlock.
TURN_TIMEOUT_SECONDS = 300
WAL_ATTEMPTS_MAX = 10


def _nothing(*_: object) -> None:
    pass


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """SQLite does not wait here for another process that is creating the same file."""
    for attempts_left in reversed(range(WAL_ATTEMPTS_MAX)):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if from_sqlite(error).code != "database-busy" or not attempts_left:
                raise
        # This does wait, up to the busy timeout.
        connection.execute("BEGIN EXCLUSIVE")
        connection.rollback()


class Transaction:
    """The right to write, held across awaits. SQLite's own begins with the first unit."""

    def __init__(self) -> None:
        self.task = asyncio.current_task()
        self.used = False
        self.ended = False
        # Read and written by units only.
        self.begun = False


class Database:
    """Writers take turns. Readers wait for no transaction and see only what is committed."""

    def __init__(self, path: Path, connect: Connect | None, synchronous: Synchronous) -> None:
        self.path = path
        # Called inside each flush's SQLite transaction, after its rows were written.
        self.record_changes: Callable[[sqlite3.Connection, Sequence[Change]], None] = _nothing
        # Called on the loop after a commit that held such changes.
        self.changes_committed: Callable[[], None] = _nothing
        self._connect = connect or partial(sqlite3.connect, cached_statements=512)
        self._synchronous = synchronous
        self._connections: dict[str, sqlite3.Connection] = {}
        self._loop = asyncio.get_running_loop()
        self._worker = start_worker()
        # The loop's own connection, for `look_up`. A simulation has no hop to save.
        self._glances = virtual_loop() is None
        self._glancing: sqlite3.Connection | None = None
        self._stopped = False
        self._turn = asyncio.Lock()
        self._transaction: Transaction | None = None
        self._ended_as: Literal["closed", "abandoned"] | None = None

    def check_open(self) -> None:
        if self._ended_as:
            raise StoreError(f"store-{self._ended_as}", f"the store was {self._ended_as}")

    def check_loop(self) -> None:
        if asyncio.get_running_loop() is not self._loop:
            problem = "the store was opened on another event loop; open one for each loop or thread"
            raise StoreError("wrong-loop", problem)

    async def read[T](self, unit: Unit[T], within: Transaction | None = None) -> T:
        """No other unit runs meanwhile, so its statements agree with each other."""
        self.check_open()
        self.check_loop()
        if within is None:
            return await self._worker.read(lambda: self._guarded(self._read, unit))
        within.used = True
        return await self._worker.read(lambda: self._guarded(self._read_within, unit, within))

    async def look_up[T](self, unit: Unit[T], within: Transaction | None = None) -> T:
        """A read of at most one row, by key, which takes less time than the hop that it saves."""
        if within is None and self._glances:
            await asyncio.sleep(0)
            self.check_open()
            self.check_loop()
            # During a write it could see a commit of which the writing fork has not yet heard.
            if self._transaction is None:
                # It never waits for a lock; the worker does that, and reports any other error.
                with suppress(sqlite3.Error):
                    self._glancing = self._glancing or self._open_connection(busy_timeout_ms=0)
                    return unit(self._glancing)
        return await self.read(unit, within)

    async def write[T](self, unit: Unit[T]) -> T:
        """Commits all that `unit` does, or nothing if it raises. Once started, it finishes."""
        transaction = await self.begin()
        try:
            return await self.commit(transaction, unit)
        finally:
            self.end(transaction)

    async def begin(self) -> Transaction:
        """Waits for the turn to write. `end` must follow."""
        self.check_open()
        self.check_loop()
        await self._take_turn()
        self._transaction = Transaction()
        return self._transaction

    async def stage[T](self, within: Transaction, unit: Unit[T], done: Callable[[], None]) -> T:
        """Writes without committing. A unit that raises leaves the transaction as it was."""
        self.check_open()
        self.check_loop()
        within.used = True
        return await self._worker.write(lambda: self._guarded(self._stage, unit, within), done)

    async def commit[T](
        self, transaction: Transaction, unit: Unit[T], done: Callable[[], None] = _nothing
    ) -> T:
        """Runs a last unit and commits. `done` runs if that worked, also in a cancelled task."""
        self.check_open()
        transaction.used = True

        def committed() -> None:
            transaction.used = False
            done()

        result = await self._worker.write(
            lambda: self._guarded(self._commit, unit, transaction), committed
        )
        # A process that died just after its commit would never have heard of it.
        self._check_alive()
        return result

    def end(self, transaction: Transaction) -> None:
        """Rolls back what was not committed, and gives up the turn. It never waits or fails."""
        if transaction is self._transaction:
            self._transaction = None
            if transaction.used:
                self._worker.post(partial(self._roll_back, transaction))
            self._turn.release()

    async def close(self) -> None:
        """Lets earlier writers finish. If this raises, it may be called again."""
        if self._stopped:
            return
        await self._take_turn()
        try:
            if not self._stopped:
                self._ended_as = "closed"
                self._stop_glancing()
                await self._worker.write(self._disconnect, self._stop)
        except sqlite3.Error as error:
            raise from_sqlite(error) from error
        finally:
            self._turn.release()

    def abandon(self) -> None:
        """Refuses every unit that has not started, and loses the open transaction."""
        if self._stopped:
            return
        self._ended_as = "abandoned"
        if self._transaction:
            self.end(self._transaction)
        with suppress(Exception):
            self._stop_glancing()
        self._worker.post(self._drop_connections)
        self._stop()

    def _stop_glancing(self) -> None:
        # Before the others, because the last connection to close syncs the file.
        if self._glancing:
            self._glancing.close()
            self._glancing = None

    def _open_connection(self, busy_timeout_ms: int) -> sqlite3.Connection:
        connection = self._connect(self.path)
        connection.isolation_level = None
        connection.create_function("exact_like", 2, exact_like, deterministic=True)
        connection.execute(f"PRAGMA busy_timeout = {busy_timeout_ms}")
        return connection

    def _stop(self) -> None:
        self._stopped = True
        self._worker.stop()

    async def _take_turn(self) -> None:
        if self._transaction is None:
            await self._turn.acquire()
            return
        if self._transaction.task is asyncio.current_task():
            raise StoreError("transaction-open", "this task must first end its open transaction")
        with anyio.move_on_after(TURN_TIMEOUT_SECONDS):
            await self._turn.acquire()
            return
        problem = f"waited {TURN_TIMEOUT_SECONDS} s for another task's transaction to end"
        raise StoreError("database-busy", problem)

    def _check_alive(self) -> None:
        if self._ended_as == "abandoned":
            self.check_open()

    # Everything below runs in the worker.

    def _guarded[T, *Args](self, step: Callable[[*Args], T], *arguments: *Args) -> T:
        if self._stopped:
            self.check_open()
        try:
            return step(*arguments)
        except sqlite3.Error as error:
            raise from_sqlite(error) from error

    def _connection(self, role: str) -> sqlite3.Connection:
        connection = self._connections.get(role)
        if connection is None:
            connection = self._connections[role] = self._open_connection(BUSY_TIMEOUT_MS)
            _switch_to_wal(connection)
            connection.execute(f"PRAGMA synchronous = {self._synchronous}")
            # On macOS a plain fsync leaves the data in the drive's cache.
            connection.execute("PRAGMA fullfsync = ON")
        return connection

    def _read[T](self, unit: Unit[T]) -> T:
        # Each commit empties a second connection's page cache, so that one is the last resort.
        connection = self._connection("main")
        return unit(self._connection("reader") if connection.in_transaction else connection)

    def _enter(self, transaction: Transaction) -> sqlite3.Connection:
        connection = self._connection("main")
        # SQLite itself rolls back after some errors, such as a full disk.
        if transaction.ended or (transaction.begun and not connection.in_transaction):
            raise StoreError("transaction-lost", "the transaction is no longer open")
        if not transaction.begun:
            if connection.in_transaction:
                connection.rollback()
            connection.execute("BEGIN IMMEDIATE")
            transaction.begun = True
        return connection

    def _read_within[T](self, unit: Unit[T], transaction: Transaction) -> T:
        return unit(self._enter(transaction))

    def _stage[T](self, unit: Unit[T], transaction: Transaction) -> T:
        connection = self._enter(transaction)
        connection.execute("SAVEPOINT unit")
        try:
            result = unit(connection)
        except BaseException:
            if connection.in_transaction:
                connection.execute("ROLLBACK TO unit")
                connection.execute("RELEASE unit")
            raise
        connection.execute("RELEASE unit")
        return result

    def _commit[T](self, unit: Unit[T], transaction: Transaction) -> T:
        connection = self._enter(transaction)
        result = unit(connection)
        connection.commit()
        transaction.ended = True
        return result

    def _roll_back(self, transaction: Transaction) -> None:
        transaction.ended = True
        # If this fails, the next writer tries again, and readers use their own connection.
        with suppress(Exception):
            self._connections["main"].rollback()

    def _disconnect(self) -> None:
        for role in list(self._connections):
            self._connections[role].close()
            del self._connections[role]
        self._stopped = True

    def _drop_connections(self) -> None:
        while self._connections:
            with suppress(Exception):
                self._connections.popitem()[1].close()
