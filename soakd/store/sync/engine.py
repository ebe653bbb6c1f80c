"""The protocol without its network: takes what was read, and gives the batch to send.

Every method that takes a connection is one transaction. If one fails, memory may be ahead of the
database, so the engine is dropped and a new one built.
"""

import enum
import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any

from soakd.store.errors import StoreError
from soakd.store.schema import Schema
from soakd.store.sync import edits, journal
from soakd.store.sync.batch import BODY_BYTES_MAX, MARKERS_KEPT, Batch, BatchBuilder, Control
from soakd.store.sync.cells import Cell
from soakd.store.sync.conflicts_tab import ConflictsTab
from soakd.store.sync.grid import stamp_in
from soakd.store.sync.input_tab import InputTab
from soakd.store.sync.intake import Intake, leave_for_later
from soakd.store.sync.journal import State
from soakd.store.sync.layout import RECEIPTS, TAG_KEY, Layout, Sheet
from soakd.store.sync.lease import Lease
from soakd.store.sync.plan import Plan
from soakd.store.sync.requests import Request
from soakd.store.sync.settlement import Settlement
from soakd.store.sync.snapshot import Snapshot, decode_row, sheets_in_reply
from soakd.store.sync.system_tab import SystemTab
from soakd.store.sync.tab import Tab

# A flush waits for the transaction under way, so a large merge is cut into several.
REVIEWS_PER_TRANSACTION = 2000
TURNS_MISSED_MAX = 4


class Need(enum.Enum):
    """What must be read before a snapshot can be used."""

    LAYOUT = enum.auto()
    TAGS = enum.auto()


class Engine:
    def __init__(
        self, db: sqlite3.Connection, schemas: Sequence[Schema], lease: Lease, spreadsheet: str
    ) -> None:
        self.lease = lease
        stored = journal.load(db, "state", State) or State()
        # What is known of another spreadsheet is dropped only once this one has proved usable.
        self._synced_before = stored.spreadsheet == spreadsheet
        self.state = stored if self._synced_before else State(spreadsheet)
        self.plan = journal.load(db, "plan", Plan) if self._synced_before else None
        self.systems = {schema.name: SystemTab(schema) for schema in schemas}
        self.inputs = {
            schema.name: InputTab(schema, self.systems[schema.name], self.state)
            for schema in schemas
        }
        self.conflicts = {schema.name: ConflictsTab(schema) for schema in schemas}
        groups: list[Mapping[str, Tab]] = [self.systems, self.inputs, self.conflicts]
        self.tabs = {tab.name: tab for name in self.inputs for tab in (g[name] for g in groups)}
        self._stamped = next(iter(self.conflicts.values()), None)
        self.receipts = Sheet(0, RECEIPTS, 0, True, None)
        self.held: set[str] = set()
        # A pass is the batches that deliver what was waiting when the first of them was planned.
        self.began_pass = False
        self._tags_for_plan: list[int] = []
        self._stale_markers: list[int] = []
        self._outbox_version = self._conflict_number = 0
        self._owner_just_checked = False
        self._has_read = False
        self._rewrite_control = False
        self._went_as_planned = False

    def provision(self, layout: Layout) -> list[Request]:
        """Adds what is missing to `layout`. A late or repeated copy fails on its own ids."""
        database, known = self.lease.database, self.state.sheet_ids
        layout.check_owner(database, [*self.tabs, RECEIPTS], synced_before=self._synced_before)
        made = [] if layout.owner else [layout.claim(database)]
        for name, tab in self.tabs.items():
            if not layout.find(name, known.get(name)):
                made += layout.add_tab(name, tab.columns, guarded=isinstance(tab, SystemTab))
        if not layout.find(RECEIPTS, known.get(RECEIPTS)):
            made += layout.add_tab(RECEIPTS, [], guarded=True)
            made.append(Control(database, 0, "").request(layout.sheets[-1].id))
        return made

    def adopt(self, db: sqlite3.Connection, layout: Layout) -> None:
        """Takes a layout in which every tab exists."""
        self.lease.check(db)
        if not self._synced_before:
            journal.forget_spreadsheet(db)
            self._synced_before = True
        state = self.state
        for name in [*self.tabs, RECEIPTS]:
            known_id = state.sheet_ids.get(name)
            sheet = layout.find(name, known_id)
            assert sheet is not None
            state.sheet_ids[name] = sheet.id
            if name == RECEIPTS:
                self.receipts = sheet
                continue
            tab = self.tabs[name]
            tab.sheet = sheet
            if isinstance(tab, InputTab) and known_id not in (None, sheet.id):
                tab.doubt(db)
        state.number = max([state.number, *layout.markers.values()])
        oldest = state.number - MARKERS_KEPT
        self._stale_markers = [key for key, number in layout.markers.items() if number < oldest]
        self._owner_just_checked = True
        journal.save(db, "state", state)

    def titles(self) -> list[str]:
        return [self.receipts.title, *(tab.sheet.title for tab in self.tabs.values())]

    def tags_wanted(self) -> list[int]:
        strays = (stray.tag for name in self.inputs for stray in self.state.strays.get(name, ()))
        return list(dict.fromkeys([*strays, *self._tags_for_plan]))

    def take_in(self, db: sqlite3.Connection) -> None:
        """Notes what is new in the outbox and among the conflicts. It writes nothing."""
        for version, entity, row_id in journal.queued_after(db, self._outbox_version):
            self._outbox_version = version
            if entity in self.inputs:
                self.inputs[entity].note_news(row_id)
                self.systems[entity].note_news(row_id)
        for number, entity, token in edits.opened_after(db, self._conflict_number):
            self._conflict_number = number
            if entity in self.conflicts:
                self.conflicts[entity].todo[token] = None

    def has_todo(self, db: sqlite3.Connection) -> bool:
        self.lease.check(db)
        self.take_in(db)
        return self._owes_a_batch() or any(map(self._wants_planning, self.tabs.values()))

    def has_only_news(self, db: sqlite3.Connection) -> bool:
        """Whether the pass has done its work, and all that is left has changed since."""
        self.take_in(db)
        tabs = filter(self._wants_planning, self.tabs.values())
        is_clean = self._went_as_planned and not self._owes_a_batch()
        return is_clean and all(tab.has_only_news() for tab in tabs)

    def _owes_a_batch(self) -> bool:
        return self._rewrite_control or self.state.markers_in_doubt

    def _wants_planning(self, tab: Tab) -> bool:
        return tab.name not in self.held and tab.wants_planning()

    def absorb(self, db: sqlite3.Connection, snapshot: Snapshot) -> Need | None:
        """Settles the batch in flight, which must be past landing, and starts on the merge."""
        self.lease.check(db)
        shown = list(map(decode_row, snapshot.tabs[self.receipts.title].rows()))
        control = Control.read(shown, 0)
        plan, state = self.plan, self.state
        is_ours = control.database == self.lease.database
        if not is_ours and not self._owner_just_checked:
            return Need.LAYOUT
        expected = (plan.nonce, plan.void_nonce) if plan else (state.nonce,)
        if control.nonce not in (*expected, state.nonce):
            self._check_for_rival(control)
        landed = plan is not None and control.nonce == plan.nonce
        receipts = plan.receipts if plan and plan.receipts else shown

        for tab in (*self.systems.values(), *self.conflicts.values()):
            tab.load(db, snapshot.tabs[tab.sheet.title])
        intakes = [Intake(db, tab, state, snapshot) for tab in self.inputs.values()]
        if plan and (landed or plan.receipts):
            self._tags_for_plan = [
                tag for intake in intakes for tag in intake.meet(plan, receipts, landed=landed)
            ]
            if not snapshot.tags_asked.issuperset(self._tags_for_plan):
                return Need.TAGS
        if plan:
            follows = self._follows_ours(receipts) and self._follows_ours(shown)
        else:
            follows = self._names_our_last(shown, 0)
        is_last = self._take_stamp(landed=landed) and control.nonce in expected
        unbroken = follows and is_last
        for intake in intakes:
            intake.finish(unbroken=unbroken)
        unsettled = plan if plan and (landed or plan.receipts) else None
        for name in sorted(state.columns.keys() - self.inputs.keys()):
            leave_for_later(db, state, name, unsettled, receipts, unbroken=unbroken)
        self._went_as_planned = landed and all(intake.had_no_surprise() for intake in intakes)
        # Until a batch has put a control row of ours there, a second restore would go unnoticed.
        self._rewrite_control |= not (is_ours and is_last)
        self._has_read, self._owner_just_checked = True, False
        state.number = max(state.number, control.number)
        self._close_plan(db, shown)
        if state.number and not unbroken:
            state.markers_in_doubt = True
            journal.save(db, "state", state)
        self.review(db)
        return None

    def _follows_ours(self, receipts: list[list[Cell]]) -> bool:
        """Whether the batch that wrote these receipts found the sheet as we last knew it."""
        plan = self.plan
        if plan and plan.stamp_receipt and Control.read(receipts, 0).nonce == plan.nonce:
            header = receipts[plan.stamp_receipt] if plan.stamp_receipt < len(receipts) else []
            if stamp_in(header) != self.state.stamps.get(plan.stamp_tab, ""):
                return False
        return self._names_our_last(receipts, 1)

    def _names_our_last(self, receipts: list[list[Cell]], row: int) -> bool:
        """Whether the control rows from `row` on are those that we saw last."""
        last, before = (Control.read(receipts, each).nonce for each in (row, row + 1))
        return last == self.state.nonce and self.state.nonce_before in (None, before)

    def _take_stamp(self, *, landed: bool) -> bool:
        """Whether the stamp in the grid is that of our last batch."""
        plan, tab, stamps = self.plan, self._stamped, self.state.stamps
        if plan and landed and plan.stamp_tab:
            stamps[plan.stamp_tab] = plan.nonce
        if tab is None:
            return True
        expected = stamps.get(tab.name, "")
        stamps[tab.name] = tab.stamp()
        return stamps[tab.name] == expected

    def _check_for_rival(self, control: Control) -> None:
        """On a first read, an unknown batch means instead that the database is from a backup."""
        is_foreign = control.nonce and not control.nonce.startswith(self.lease.writer)
        if self._has_read and is_foreign and control.number >= max(self.state.number, 1):
            raise StoreError("writer-replaced", "a copy of this database is writing to the sheet")

    def _close_plan(self, db: sqlite3.Connection, receipts: list[list[Cell]]) -> None:
        state, plan, nonce = self.state, self.plan, Control.read(receipts, 0).nonce
        if plan and nonce == plan.nonce:
            kept = {stray.tag for strays in state.strays.values() for stray in strays}
            tags = (row.tag for part in plan.inputs.values() for row in part.rows)
            state.loose_tags = [tag for tag in tags if tag not in kept] if kept else []
            self._stale_markers, state.markers_in_doubt = [], False
        state.nonce, state.nonce_before = nonce, Control.read(receipts, 1).nonce
        self.plan, self._tags_for_plan = None, []
        if plan:
            journal.save(db, "plan", None)
        journal.save(db, "state", state)

    def is_merged(self) -> bool:
        return not any(tab.changed and tab.is_readable() for tab in self.tabs.values())

    def review(self, db: sqlite3.Connection) -> None:
        """Merges some of the rows that changed. Call it until `is_merged`."""
        self.lease.check(db)
        # A review may clear an outbox entry, which the projection must have heard of by then.
        self.take_in(db)
        budget = REVIEWS_PER_TRANSACTION
        for tab in self.tabs.values():
            if tab.changed and tab.is_readable():
                budget -= tab.review_changed(db, budget)
        for name, tab in self.inputs.items():
            if name in self.state.rebuilding and tab.is_readable() and not tab.changed:
                self.state.rebuilding.remove(name)
                journal.save(db, "state", self.state)

    def next_batch(self, db: sqlite3.Connection, bytes_max: int = BODY_BYTES_MAX) -> Batch | None:
        """Chooses a batch and stores its plan. Send it only once that is committed."""
        assert self.plan is None
        self.lease.check(db)
        self.take_in(db)
        state = self.state
        plan = Plan(state.number + 1, f"{self.lease.writer}-{state.number + 1}")
        stale_tags = state.loose_tags if any(state.strays.values()) else [TAG_KEY]
        builder = BatchBuilder(plan, self.receipts, [*self._stale_markers, *stale_tags], bytes_max)
        self.began_pass = self._is_pass_over()
        if self.began_pass:
            for tab in self.tabs.values():
                tab.begin_pass()
        for tab in sorted(self.tabs.values(), key=_turn):
            if self._wants_planning(tab):
                tab.plan(db, builder)
        if builder.is_empty() and not self._owes_a_batch():
            return None
        if state.markers_in_doubt:
            builder.renew_markers()
        stamped = self._stamped
        if stamped and stamped.is_readable() and stamped.name not in self.held:
            stamped.plan_stamp(builder)
        self.plan, state.number, self._rewrite_control = plan, plan.number, False
        self._went_as_planned = False
        journal.save(db, "plan", plan)
        journal.save(db, "state", state)
        return builder.finish(Control(self.lease.database, plan.number, plan.nonce))

    def _is_pass_over(self) -> bool:
        """It starts again after a surprise, and otherwise lasts until a read has confirmed it."""
        tabs = self.tabs.values()
        if not self._went_as_planned:
            return True
        has_backlog = any(tab.has_backlog() for tab in filter(self._wants_planning, tabs))
        return not (has_backlog or any(tab.predicted for tab in tabs))

    def void_batch(self) -> Batch:
        """Spends the number of the batch in flight. Either may land, but never both."""
        assert self.plan is not None
        control = Control(self.lease.database, self.plan.number, self.plan.void_nonce)
        return BatchBuilder(self.plan, self.receipts, []).finish(control)

    def take_reply(
        self, db: sqlite3.Connection, batch: Batch, reply: Mapping[str, Any], *, may_predict: bool
    ) -> Need | None:
        """Keeps the receipts. If they show no surprise and `may_predict`, settles from them."""
        self.lease.check(db)
        plan = self.plan
        assert plan is not None
        sheets = sheets_in_reply(reply)
        receipts = sheets.get(self.receipts.id, [])
        nonce = Control.read(receipts, 0).nonce
        if nonce == plan.nonce:
            plan.receipts = receipts
        written = {self.receipts.id, *(self.tabs[name].sheet.id for name in batch.patches)}
        need = None if written <= sheets.keys() else Need.LAYOUT
        may_predict &= not need and self._follows_ours(receipts)
        if may_predict and (nonce == plan.void_nonce or self._predict(db, batch, plan)):
            self._close_plan(db, receipts)
            return None
        journal.save(db, "plan", plan)
        return need

    def _predict(self, db: sqlite3.Connection, batch: Batch, plan: Plan) -> bool:
        if not plan.receipts:
            return False
        parts = [
            Settlement(db, self.inputs[name], part, plan.receipts)
            for name, part in plan.inputs.items()
        ]
        if any(self.state.strays.values()) or not all(p.met_what_was_planned() for p in parts):
            return False
        for part in parts:
            part.settle_as_planned(doubted=True)
        for name, patches in batch.patches.items():
            self.tabs[name].predict(patches)
        self._take_stamp(landed=True)
        self._went_as_planned = True
        return True


def _turn(tab: Tab) -> tuple[int, int]:
    """The smallest first, so that a bulk load does not hold up the others, but not for ever."""
    return -max(tab.turns_missed, TURNS_MISSED_MAX - 1), len(tab.todo)
