"""Carries reads and batches between Google and the engine, one request at a time."""

import sqlite3
from collections.abc import Callable, Sequence
from functools import partial
from urllib.parse import quote

import msgspec

from soakd.core.clock import monotonic_seconds
from soakd.sheets import SheetsError, TimelineName, a1
from soakd.store.database import Database
from soakd.store.schema import Schema
from soakd.store.sync import snapshot
from soakd.store.sync.batch import Batch, BatchLimit
from soakd.store.sync.engine import Engine, Need
from soakd.store.sync.holds import Holds
from soakd.store.sync.layout import LAYOUT_FIELDS, Layout
from soakd.store.sync.lease import Lease
from soakd.store.sync.requests import metadata_filter
lazy from soakd.sheets import SheetsClient

# How long a bulk load may go on without reading the tabs.
PREDICTION_SECONDS_MAX = 60
# Google refuses a very long URL, and its own client keeps them below 2,048 characters.
RANGES_QUERY_LENGTH_MAX = 1500


class Courier:
    """Any call may fail at any point, and `catch_up` then goes on from what is stored."""

    def __init__(
        self, database: Database, schemas: Sequence[Schema], lease: Lease, client: SheetsClient
    ) -> None:
        self.engine: Engine | None = None
        self.lease = lease
        self.holds = Holds()
        self.other_cell_count = 0
        self.read_seconds = 0.0
        # All that the first `reads_delivered` found is in SQLite and in the sheet, if it can be.
        self.reads_begun = self.reads_delivered = 0
        # Batches that landed or showed what to change; flushes that were made, and looked at.
        self.progress = self.flushes = self.flushes_seen = 0
        self._database = database
        self._client = client
        self._schemas = schemas
        self._limit = BatchLimit()
        self._reads_merged = self._reads_before_pass = 0
        self._layout_is_stale = True
        self._may_still_land = False
        self._in_bulk = False
        self._last_body = b""

    def renew(self, lease: Lease) -> None:
        """Another process has written the sheet meanwhile, so memory is of no use."""
        self.lease, self.engine = lease, None

    def _new_engine(self, db: sqlite3.Connection) -> Engine:
        return Engine(db, self._schemas, self.lease, self._client.settings.spreadsheet_id)

    async def attach(self) -> Engine:
        """Checks whose the spreadsheet is, and adds the tabs that it lacks."""
        if self.engine is None:
            self.engine = await self._database.read(self._new_engine)
            plan = self.engine.plan
            self._may_still_land = plan is not None and plan.receipts is None
            self._layout_is_stale = True
        engine = self.engine
        if self._layout_is_stale or self.holds.wants_layout():
            self._in_bulk, self._last_body = False, b""
            await self._client.wait_for_slot("read")
            layout = Layout.from_reply(await self._client.get(fields=LAYOUT_FIELDS, retry=False))
            if requests := engine.provision(layout):
                await self._database.read(engine.lease.check)
                await self._client.wait_for_slot("write")
                await self._client.batch_update({"requests": requests}, fields="spreadsheetId")
            await self._commit(partial(engine.adopt, layout=layout))
            self.holds.saw_layout(engine)
            ours = {tab.sheet.id for tab in engine.tabs.values()}
            self.other_cell_count = sum(s.cell_count for s in layout.sheets if s.id not in ours)
            self._layout_is_stale = False
        return engine

    def is_behind(self) -> bool:
        return self.flushes != self.flushes_seen

    def suspect_layout(self) -> None:
        self._layout_is_stale = True

    async def catch_up(self, is_awaited: Callable[[], bool] = lambda: False) -> None:
        """Returns when a poll is merged and nothing that can be delivered is left.

        Steady flushes never let it come to that. If `is_awaited`, it is therefore enough that all
        that is left is newer than the engine's last pass.
        """
        engine = await self.attach()
        if self._may_still_land:
            await self._void(engine)
        if engine.plan or not self._may_predict():
            await self._read(engine, "write" if engine.plan else "read")
        while batch := await self._next_batch(engine):
            if engine.began_pass:
                self._reads_before_pass = self._reads_merged
            await self._send(engine, batch)
            if engine.plan:
                await self._read(engine, "write")
                may_pause = not batch.restructures and (is_awaited() or self.holds.wants_layout())
                if may_pause and await self._database.read(engine.has_only_news):
                    self.reads_delivered = self._reads_before_pass
                    return
        if self._in_bulk:
            self._in_bulk, self._last_body = False, b""
            await self.catch_up(is_awaited)
        else:
            self.reads_delivered = self._reads_merged

    def _may_predict(self) -> bool:
        return self._in_bulk and monotonic_seconds() - self.read_seconds < PREDICTION_SECONDS_MAX

    async def _commit[T](self, unit: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return await self._database.write(unit)
        except BaseException:
            self.engine = None
            raise

    async def _next_batch(self, engine: Engine) -> Batch | None:
        self.holds.apply(engine)
        while True:
            flushes = self.flushes
            if not await self._database.read(engine.has_todo):
                self.flushes_seen = flushes
                return None
            # Whatever is flushed during the wait joins this batch.
            await self._client.wait_for_slot("write")
            plan = partial(engine.next_batch, bytes_max=self._limit.bytes_max)
            if batch := await self._commit(plan):
                return batch

    async def _send(self, engine: Engine, batch: Batch) -> None:
        self._may_still_land, self._in_bulk = True, batch.continued
        try:
            await self._post(engine, batch)
        except SheetsError as error:
            self._learn_from(error, batch)
            raise
        self.progress += 1
        self._limit.landed()
        for name in batch.patches:
            self.holds.written(name)

    def _learn_from(self, error: SheetsError, batch: Batch) -> None:
        index = error.request_index
        if error.is_too_large and self._limit.halve(len(batch.body)):
            self.progress += 1
        elif index is not None and index < len(batch.blame) and (name := batch.blame[index]):
            self.holds.rejected(name, filtered=error.is_filtered_row)
            self.progress += 1
        elif error.uncertain:
            self._limit.failed(len(batch.body))

    async def _void(self, engine: Engine) -> None:
        await self._client.wait_for_slot("write")
        await self._database.read(engine.lease.check)
        try:
            await self._post(engine, engine.void_batch())
        except SheetsError as error:
            # The number is taken. Only the receipts can say by what.
            if error.status != 400:
                raise
            self._may_still_land = False

    async def _post(self, engine: Engine, batch: Batch) -> None:
        reply = await self._client.batch_update(batch.body, fields=snapshot.REPLY_FIELDS)
        self._may_still_land = False
        take = partial(engine.take_reply, batch=batch, reply=reply, may_predict=self._may_predict())
        if await self._commit(take) is Need.LAYOUT:
            self._layout_is_stale = True
            await self.attach()

    async def _read(self, engine: Engine, timeline: TimelineName) -> None:
        while True:
            titles, tags = engine.titles(), engine.tags_wanted()
            await self._client.wait_for_slot(timeline)
            self.read_seconds = monotonic_seconds()
            self.reads_begun += 1
            body = await self._fetch(titles, tags, timeline)
            if body == self._last_body and not (engine.plan or self._in_bulk):
                break
            self._last_body = b""
            need = await self._commit(partial(_absorb, engine, body, titles, tags))
            if need is None:
                while not engine.is_merged():
                    await self._commit(engine.review)
                self._last_body = body
                break
            if need is Need.LAYOUT:
                self._layout_is_stale = True
                await self.attach()
        self._in_bulk = False
        self._reads_merged = self.reads_begun

    async def _fetch(self, titles: list[str], tags: list[int], timeline: TimelineName) -> bytes:
        ranges = list(map(a1, titles))
        if _fits_in_url(titles, tags):
            return await self._client.batch_get_raw(ranges, timeline=timeline, retry=False)
        # One request, because a tag says where a row was only at the moment that it is read.
        filters = [*({"a1Range": each} for each in ranges), *map(metadata_filter, tags)]
        return await self._client.batch_get_by_filter_raw(filters, timeline=timeline, retry=False)


def _fits_in_url(titles: list[str], tags: list[int]) -> bool:
    length = sum(len(f"&ranges={quote(a1(title))}") for title in titles)
    return not tags and length <= RANGES_QUERY_LENGTH_MAX


def _absorb(
    engine: Engine, body: bytes, titles: list[str], tags: list[int], db: sqlite3.Connection
) -> Need | None:
    try:
        read = (
            snapshot.from_ranges(body, titles)
            if _fits_in_url(titles, tags)
            else snapshot.from_filters(body, titles, tags)
        )
    except msgspec.DecodeError, ValueError:
        raise SheetsError("sheets-bad-reply", transient=True) from None
    return engine.absorb(db, read)
