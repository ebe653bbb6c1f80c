"""`store.sync`: the background task, and what the application may ask of it."""

import asyncio
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TypeGuard, get_args

import anyio
lazy import httpx

from soakd.core.clock import epoch_seconds, monotonic_seconds
from soakd.core.errors import SoakdError
from soakd.core.eventlog import EventLog
from soakd.core.streams import unique_bits
from soakd.sheets import RequestCounts, SheetsError, SheetsSettings
from soakd.store.changes import Change
from soakd.store.database import Database
from soakd.store.errors import StoreError
from soakd.store.schema import Schema
from soakd.store.sync import edits, journal
from soakd.store.sync.courier import Courier
from soakd.store.sync.holds import REJECTIONS_MAX
from soakd.store.sync.layout import TITLE_LENGTH_MAX, tab_name
from soakd.store.sync.lease import Lease, Standby
from soakd.store.sync.records import Conflict, Edit, Side, SyncStatus
from soakd.store.sync.status import obstacle, read_status
lazy from soakd.sheets import SheetsClient

POLL_SECONDS = 10
# Above this many rows in all tabs, polls are spaced in proportion.
POLL_ROWS = 50_000
QUIET_SECONDS = 0.1
QUIET_WAITS_MAX = 20
OPEN_WAIT_SECONDS = 5
CLOSE_WAIT_SECONDS = 15
BACKOFF_SECONDS_MAX = 32
KNOCK_LOOKS_PER_LEASE = 4

_FINAL_CODES = ("store-closed", "store-abandoned")


class Sync:
    """Without a spreadsheet it does nothing, and conflicts from earlier can still be resolved."""

    def __init__(self, database: Database, schemas: Sequence[Schema], log: EventLog) -> None:
        self.counts = RequestCounts()
        self._database = database
        self._schemas = {schema.name: schema for schema in schemas}
        self._log = log
        self._has_journal = False
        self._standby: Standby | None = None
        self._is_released = False
        self._task: asyncio.Task[None] | None = None
        self._courier: Courier | None = None
        self._error: SoakdError | None = None
        self._wake = asyncio.Event()
        self._attached = asyncio.Event()
        # Each with the number of reads that had begun when it was asked for.
        self._settles: dict[asyncio.Future[SoakdError | None], int] = {}
        # Those for which the held tabs are being tried again.
        self._retrying_for: set[asyncio.Future[SoakdError | None]] = set()

    async def settle(self) -> None:
        """Returns once all that was flushed or typed before the call is merged and delivered.

        It waits out an outage. It raises if Google refuses us, or if a tab or a row is held.
        """
        self._database.check_open()
        if self._task is None or self._courier is None:
            return
        error: SoakdError | None = self._error or StoreError("sync-failed", "the sync has stopped")
        if not self._task.done():
            asked: asyncio.Future[SoakdError | None] = asyncio.get_running_loop().create_future()
            self._settles[asked] = self._courier.reads_begun
            self._wake.set()
            try:
                error = await asked
            finally:
                self._settles.pop(asked, None)
        if error:
            raise StoreError(error.code, error.message) from error.__cause__

    async def status(self) -> SyncStatus:
        if not self._has_journal:
            self._database.check_open()
            return SyncStatus()
        code = self._error.code if self._error else None
        names = list(self._schemas)
        held = self._courier.holds.codes() if self._courier else {}
        return await self._database.read(partial(read_status, self._courier, names, held, code))

    async def conflicts(self) -> list[Conflict]:
        """The open ones, oldest first."""
        if not self._has_journal:
            return []
        return await self._database.read(partial(edits.list_conflicts, schemas=self._schemas))

    async def edits(self) -> list[Edit]:
        """What became of each value that people typed, oldest first."""
        if not self._has_journal:
            return []
        return await self._database.read(partial(edits.list_edits, schemas=self._schemas))

    async def resolve(self, conflict: Conflict | str, keep: Side) -> None:
        """Closes a conflict, given itself or its id. "sheet" writes its value to the row."""
        if keep not in get_args(Side):
            raise StoreError("invalid-value", 'keep must be "sheet" or "store"')
        if not self._has_journal:
            raise StoreError("conflict-missing", "there is no such open conflict")
        token = conflict if isinstance(conflict, str) else conflict.id

        def unit(db: sqlite3.Connection) -> None:
            entity = edits.resolve(db, self._schemas, token, keep)
            engine = self._courier.engine if self._courier else None
            if engine and entity in engine.conflicts:
                engine.conflicts[entity].todo[token] = None

        try:
            await self._database.write(unit)
        except edits.RolledBack:
            await self._database.write(unit)
        self._flushed()

    # The store calls the next three.

    async def start(
        self, settings: SheetsSettings | None, transport: httpx.AsyncBaseTransport | None
    ) -> None:
        if settings is None:
            self._has_journal = await self._database.read(journal.has_journal)
            if self._has_journal:
                self._database.record_changes = _record_while_off
            return
        if any(len(tab_name(name, "Conflicts")) > TITLE_LENGTH_MAX for name in self._schemas):
            raise StoreError("invalid-entity", "an entity's name is too long for a tab's title")
        client = SheetsClient(settings, transport=transport, log=self._log, counts=self.counts)
        lease = await self._database.write(Lease.take)
        self._has_journal = True
        self._database.record_changes = _record
        self._database.changes_committed = self._flushed
        self._courier = Courier(self._database, list(self._schemas.values()), lease, client)
        self._task = asyncio.create_task(self._run(self._courier, client))
        with anyio.move_on_after(OPEN_WAIT_SECONDS):
            await self._attached.wait()
        if (error := self._error) and _is_refusal(error):
            # Or the process that was writing would have to wait for the lease to run out.
            with suppress(StoreError):
                await self.close()
            raise StoreError(error.code, error.message) from error.__cause__

    async def close(self) -> None:
        """Gives what was flushed a few seconds to get there. The rest stays in the outbox."""
        task = self._task
        if task is None:
            return
        try:
            if self._courier and self._courier.is_behind() and not self._error:
                with anyio.move_on_after(CLOSE_WAIT_SECONDS), suppress(StoreError):
                    await self.settle()
        finally:
            self._stop(StoreError("store-closed", "the store was closed"))
        await asyncio.wait([task])
        if self._courier and not self._is_released:
            await self._database.write(self._courier.lease.release)
            self._is_released = True

    def abandon(self) -> None:
        self._stop(StoreError("store-abandoned", "the store was abandoned"))

    def _stop(self, error: StoreError) -> None:
        if self._task and not self._task.done():
            self._task.cancel()
            self._error = error
            self._answer_all(error)

    def _flushed(self) -> None:
        if self._courier:
            self._courier.flushes += 1
        self._wake.set()

    def _is_awaited(self) -> bool:
        return not all(asked.done() for asked in self._settles)

    def _answer_all(self, error: SoakdError | None) -> None:
        for asked in self._settles:
            if not asked.done():
                asked.set_result(error)

    def _answer_delivered(self, courier: Courier) -> None:
        error = obstacle(courier.engine, courier.holds.applied)
        for asked, reads_begun in self._settles.items():
            is_tried = asked in self._retrying_for or not courier.holds.applied
            if is_tried and reads_begun < courier.reads_delivered and not asked.done():
                asked.set_result(error)

    async def _run(self, courier: Courier, client: SheetsClient) -> None:
        failures, lease_seconds = 0, client.settings.lease_ms / 1000
        async with client, anyio.create_task_group() as tasks:
            tasks.start_soon(self._answer_knocks, courier, lease_seconds / KNOCK_LOOKS_PER_LEASE)
            while not (self._error and self._error.code in _FINAL_CODES):
                progress = courier.progress
                try:
                    await self._round(courier)
                    failures = 0
                    await self._rest(courier)
                except edits.RolledBack:
                    continue
                except Exception as error:
                    failures = failures + 1 if courier.progress == progress else 1
                    if _is_replacement(error) and not self._standby:
                        # The other process may have closed already, and then nobody need hear.
                        self._standby = Standby(courier.lease, error, lease_seconds)
                        courier.engine, failures = None, 0
                    else:
                        await self._recover(courier, error, failures)
            tasks.cancel_scope.cancel()

    async def _answer_knocks(self, courier: Courier, seconds: float) -> None:
        """Apart from the rounds, which an outage holds up."""
        while True:
            await anyio.sleep(seconds)
            with suppress(StoreError):
                if await self._database.read(courier.lease.hears_knock):
                    await self._database.write(courier.lease.answer_knock)

    async def _round(self, courier: Courier) -> None:
        if standby := self._standby:
            lease = await self._database.write(standby.take_back)
            if lease is None:
                raise StoreError(standby.cause.code, standby.cause.message)
            courier.renew(lease)
            self._standby = self._error = None
        if self._is_awaited() and not self._retrying_for:
            # Not for each call: one that came before every batch would get every batch refused.
            courier.holds.release_all()
            self._retrying_for.update(self._settles)
        await courier.attach()
        self._attached.set()
        await courier.catch_up(lambda: self._error is not None or self._is_awaited())
        self._error = None
        if self._settles:
            self._answer_delivered(courier)
        self._retrying_for.clear()

    async def _rest(self, courier: Courier) -> None:
        engine = courier.engine
        rows = sum(len(tab.grid.rows) for tab in engine.tabs.values()) if engine else 0
        due_seconds = courier.read_seconds + POLL_SECONDS * max(1, rows / POLL_ROWS)
        if not courier.is_behind() and not self._is_awaited():
            await self._sleep_until_woken(due_seconds - monotonic_seconds())
        for _ in range(QUIET_WAITS_MAX):
            flushes = courier.flushes
            if not courier.is_behind() or self._is_awaited():
                break
            await anyio.sleep(QUIET_SECONDS)
            if flushes == courier.flushes:
                break

    async def _sleep_until_woken(self, seconds: float) -> None:
        self._wake.clear()
        timer = asyncio.get_running_loop().call_later(seconds, self._wake.set)
        try:
            await self._wake.wait()
        finally:
            timer.cancel()

    async def _recover(self, courier: Courier, cause: Exception, failures: int) -> None:
        if isinstance(cause, SoakdError):
            error = cause
        else:
            error = StoreError("sync-failed", "the sync met a fault of its own")
            error.__cause__ = cause
            courier.engine = None
        if error.code == "sheets-rejected":
            courier.suspect_layout()
            # People cause these by deleting rows or tabs, and the next attempt sees what they did.
            if failures <= REJECTIONS_MAX:
                return
        if failures == 1 or not _is_replacement(error):
            self._log.emit("warn", "sync", "sync-failed", cause, attempt=failures)
        if not (self._error and self._error.code in _FINAL_CODES):
            self._error = error
        self._attached.set()
        seconds = min(2 ** min(failures - 1, 8), BACKOFF_SECONDS_MAX) + unique_bits(10) / 1024
        if not _is_refusal(error):
            await anyio.sleep(seconds)
            return
        self._answer_all(error)
        if error.code not in _FINAL_CODES:
            # Flushes must not hurry a retry, but a call of `settle` may.
            due_seconds = monotonic_seconds() + seconds
            while monotonic_seconds() < due_seconds - 0.001:
                await self._sleep_until_woken(due_seconds - monotonic_seconds())
                if self._is_awaited():
                    break


def _is_replacement(error: Exception) -> TypeGuard[StoreError]:
    return isinstance(error, StoreError) and error.code == "writer-replaced"


def _is_refusal(error: SoakdError) -> bool:
    """Whether waiting is unlikely to help."""
    if isinstance(error, SheetsError):
        return not error.transient
    return error.code != "database-busy"


def _record(db: sqlite3.Connection, changes: Sequence[Change]) -> None:
    journal.enqueue(db, changes, epoch_seconds())


def _record_while_off(db: sqlite3.Connection, changes: Sequence[Change]) -> None:
    """A deletion is found without the outbox, where it might otherwise lie for ever."""
    _record(db, changes)
    for change in changes:
        if change.kind == "delete":
            journal.Journal(db, change.schema.name).dequeue(change.id)
