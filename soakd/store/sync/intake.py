"""Brings one Input tab from a snapshot to the point where its rows can be merged."""

import sqlite3

from soakd.store.sync import journal
from soakd.store.sync.cells import Cell
from soakd.store.sync.grid import header_names
from soakd.store.sync.input_tab import InputTab
from soakd.store.sync.journal import Journal, State
from soakd.store.sync.plan import Plan, Stray
from soakd.store.sync.settlement import Settlement, find_stray, record_replaced, was_merged
from soakd.store.sync.snapshot import Snapshot, decode_row


def leave_for_later(
    db: sqlite3.Connection,
    state: State,
    entity: str,
    plan: Plan | None,
    receipts: list[list[Cell]],
    *,
    unbroken: bool,
) -> None:
    """Keeps what a snapshot says of an entity that this process was opened without."""
    if plan and entity in plan.inputs:
        part = Plan(plan.number, plan.nonce, {entity: plan.inputs[entity]}, receipts)
        journal.save(db, f"plan of {entity}", part)
    if not unbroken:
        journal.doubt_entity(db, state, entity)


class Intake:
    """Nothing is stored before `finish`, so a snapshot can be dropped for one with more tags."""

    def __init__(
        self, db: sqlite3.Connection, tab: InputTab, state: State, snapshot: Snapshot
    ) -> None:
        self._db = db
        self._tab = tab
        self._state = state
        self._entity = tab.schema.name
        self._values = snapshot.tabs[tab.sheet.title]
        self._tags = {
            tag: row for tag, (title, row) in snapshot.tags.items() if title == tab.sheet.title
        }
        self._strays = state.strays.get(self._entity, [])
        self._settlement: Settlement | None = None
        self._as_planned = self._traceable = False
        tab.use_connection(db)
        self._load_without_strays()

    def meet(self, plan: Plan, receipts: list[list[Cell]], *, landed: bool) -> list[int]:
        """Takes the batch to settle, and returns the tags that this needs."""
        if self._entity not in plan.inputs:
            return []
        part = self._settlement = Settlement(
            self._db, self._tab, plan.inputs[self._entity], receipts
        )
        if landed:
            self._as_planned = (
                not self._strays and part.met_what_was_planned() and part.shows_in_grid()
            )
            self._traceable = part.is_readable() and not self._tab.is_broken()
        return part.tags_needed() if self._traceable and not self._as_planned else []

    def finish(self, *, unbroken: bool) -> None:
        """`unbroken` says that the sheet has gone only forward since it was last read."""
        tab, had_strays = self._tab, bool(self._strays)
        unbroken &= self._settle_what_was_left(unbroken=unbroken)
        for stray in self._strays:
            # Asked now, because the settlement moves the synced cells on.
            stray.replaced_is_merged |= was_merged(
                self._db, tab, stray.id, stray.column, stray.replaced
            )
        if part := self._settlement:
            if self._as_planned:
                part.settle_as_planned(doubted=False)
            elif self._traceable:
                self._strays = part.settle(self._strays, self._tags)
            else:
                part.give_up()
                unbroken = False
        if (had_strays or self._strays) and not tab.is_broken():
            remaining, gone = self._load_without_strays()
            for stray in gone:
                if not stray.replaced_is_merged:
                    record_replaced(self._db, tab, stray.id, stray.column, stray.replaced)
            self._state.strays[self._entity] = remaining
        missing = [name for name in tab.grid.missing() if name in tab.schema.fields]
        if not unbroken or "id" in missing:
            tab.doubt(self._db)
        if not missing:
            self._state.columns[self._entity] = list(tab.schema.fields)
        elif "id" not in missing:
            # The column may come back empty, which is not a person clearing every cell.
            for name in missing:
                Journal(self._db, self._entity).forget_field(name)

    def had_no_surprise(self) -> bool:
        return self._as_planned or not (self._settlement or self._strays)

    def _settle_what_was_left(self, *, unbroken: bool) -> bool:
        """Whether the tab can still be trusted. The tags of that batch are gone by now."""
        db, name = self._db, f"plan of {self._entity}"
        plan = journal.load(db, name, Plan)
        if plan is None:
            return True
        journal.save(db, name, None)
        part = Settlement(db, self._tab, plan.inputs[self._entity], plan.receipts or [])
        is_plain = unbroken and self._entity not in self._state.rebuilding and not self._strays
        if is_plain and part.met_what_was_planned():
            part.settle_as_planned(doubted=True)
            return True
        part.give_up()
        return False

    def _load_without_strays(self) -> tuple[list[Stray], list[Stray]]:
        """Returns the strays that are still in the sheet, and those that are not."""
        tab = self._tab
        rows = self._values.rows() if self._strays else []
        header = header_names(decode_row(rows[0])) if rows else []
        remaining, gone = [], []
        tab.repairs = {}
        for stray in self._strays:
            position = self._tags.get(stray.tag, 0)
            cells = decode_row(rows[position]) if 0 < position < len(rows) else []
            if position and (column := find_stray(stray, header, cells)) is not None:
                tab.repairs.setdefault(position, {})[column] = stray.replaced
                remaining.append(stray)
            else:
                gone.append(stray)
        patches = [(at, *cell) for at, cells in tab.repairs.items() for cell in cells.items()]
        tab.load(self._db, self._values, patches)
        tab.changed.update(dict.fromkeys(tab.grid.ids[position] for position in tab.repairs))
        return remaining, gone
