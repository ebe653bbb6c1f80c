"""Works out `store.sync.status()`."""

import sqlite3
from collections.abc import Sequence

from soakd.core.clock import epoch_seconds
from soakd.store.errors import StoreError
from soakd.store.sync import edits
from soakd.store.sync.courier import Courier
from soakd.store.sync.engine import Engine
from soakd.store.sync.journal import Journal
from soakd.store.sync.records import SyncStatus

# Four fifths of the ten million cells that every spreadsheet may have.
CELLS_WARNING = 8_000_000


def held_tabs(engine: Engine | None, holds: dict[str, str]) -> dict[str, str]:
    inputs = engine.inputs.values() if engine else ()
    return holds | {tab.name: "header-broken" for tab in inputs if tab.is_broken()}


def obstacle(engine: Engine | None, holds: dict[str, str]) -> StoreError | None:
    """Why something is left although all that can be delivered has been."""
    if held := held_tabs(engine, holds):
        names = ", ".join(f"{name} ({code})" for name, code in held.items())
        return StoreError("tab-held", f"all is delivered but for {names}")
    inputs = engine.inputs.values() if engine else ()
    if names := ", ".join(tab.name for tab in inputs if any(tab.duplicates.values())):
        problem = f"all is delivered but for rows that share an id in {names}"
        return StoreError("duplicate-id", f"{problem}: delete one, or change its id")
    return None


def read_status(
    courier: Courier | None,
    entities: Sequence[str],
    holds: dict[str, str],
    last_error: str | None,
    db: sqlite3.Connection,
) -> SyncStatus:
    engine = courier.engine if courier else None
    now = oldest = epoch_seconds()
    pending_rows = 0
    for name in entities:
        queued = Journal(db, name).queued()
        oldest = min(oldest, min(queued.values(), default=now))
        todo = [engine.inputs[name].todo, engine.systems[name].todo] if engine else []
        pending_rows += len(set(queued).union(*todo))
    warnings = {}
    if courier and engine:
        cell_count = sum(tab.row_count * tab.column_count for tab in engine.tabs.values())
        warnings = {
            "cell-limit-near": cell_count + courier.other_cell_count >= CELLS_WARNING,
            "duplicate-id": any(tab.duplicates for tab in engine.inputs.values()),
            "value-too-long": any(tab.too_long for tab in engine.systems.values()),
        }
    return SyncStatus(
        enabled=courier is not None,
        pending_rows=pending_rows,
        lag_seconds=now - oldest,
        open_conflicts=edits.count_open(db),
        held_tabs=held_tabs(engine, holds),
        warnings=tuple(code for code, applies in warnings.items() if applies),
        last_error=last_error,
    )
