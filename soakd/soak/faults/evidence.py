"""Whether the store and the sheet bear the ledger out. Pure functions over what was read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import orjson

from soakd.soak.faults.ledger import Fate, Ledger, Typed, cell_key, row_of_key
from soakd.soak.faults.notes import FIELDS, NOTES, STATUS_COLUMN, note_id, row_of, serial_of
from soakd.soak.faults.sheet_view import TabView
from soakd.soak.live.projection import Projection, shows
from soakd.soak.records import Differences
from soakd.soak.targets.protocol import Row, SheetLayout
from soakd.store import Conflict, Edit


@dataclass
class Evidence:
    rows: dict[str, Row]
    conflicts: Sequence[Conflict]
    # The sync's own account, which is believed only of a value that has been written over since.
    edits: Sequence[Edit]
    input: TabView
    system: TabView
    conflicts_tab: TabView

    def conflict_of(self, typed: Typed) -> Conflict | None:
        wanted = (NOTES.entity, note_id(typed.row), typed.field, typed.value)
        found = (
            c for c in self.conflicts if (c.entity, c.entity_id, c.field, c.sheet_value) == wanted
        )
        return next(found, None)

    def fate_of(self, typed: Typed, ledger: Ledger) -> Fate | None:
        row_id, field, value = note_id(typed.row), typed.field, typed.value
        if self.rows.get(row_id, {}).get(field) == value:
            return "accepted"
        if conflict := self.conflict_of(typed):
            is_shown = any(conflict.id in cells for cells in self.conflicts_tab.grid)
            return "conflict" if is_shown else None
        said = (row_id, field, value, "accepted")
        if cell_key(typed.row, field) in ledger.written and any(
            (edit.entity_id, edit.field, edit.value, edit.outcome) == said for edit in self.edits
        ):
            return "accepted"
        # Each row with the id must say why, since nothing tells which of them is meant.
        tab, positions = self.input, self.input.positions(typed.row)
        is_flagged = all(tab.cell(at, STATUS_COLUMN) not in ("", "deleted") for at in positions)
        if is_flagged and any(tab.cell(at, field) == value for at in positions):
            return "refused"
        return None


def ledger_problems(ledger: Ledger, evidence: Evidence) -> Iterator[str]:
    for typed in ledger.unproved:
        fate = evidence.fate_of(typed, ledger)
        if fate not in typed.fates:
            yield f"edit-wrongly-{fate}" if fate else "edit-lost"
    if not all(map(evidence.conflict_of, ledger.in_conflict)):
        yield "conflict-vanished"
    if any(note_id(row_of_key(key)) not in evidence.rows for key in ledger.floors):
        yield "row-lost"
    for row_id, values in evidence.rows.items():
        row = row_of(row_id) or 0
        for field in FIELDS:
            serial = serial_of(row, field, values[field])
            if serial is None:
                yield "value-misplaced"
            elif serial < ledger.floors.get(cell_key(row, field), 0) and not any(
                # Numbered before the application's write, and typed after it had been delivered.
                typed.value == values[field]
                for typed in ledger.unproved
            ):
                yield "write-lost"


def sheet_problems(evidence: Evidence) -> Iterator[str]:
    """For a sheet in which people have left nothing invalid."""
    rows = evidence.rows
    grid = list(map(orjson.dumps, evidence.system.grid))
    if Projection(NOTES, SheetLayout()).compare(grid, rows) != Differences.zero():
        yield "projection-differs"
    shown = [each for each in evidence.input.records() if each.get(STATUS_COLUMN) != "deleted"]
    shown = [each for each in shown if any(cell != "" for cell in each.values())]
    if Counter(each.get("id") for each in shown) != Counter(rows.keys()):
        yield "input-rows-differ"
    elif not all(
        shows(each.get(name), rows[each["id"]][name]) for each in shown for name in FIELDS
    ):
        yield "input-cells-differ"
    elif any(each.get(STATUS_COLUMN) for each in shown):
        yield "input-status-stale"
