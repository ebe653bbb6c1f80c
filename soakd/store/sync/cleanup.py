"""Takes the sync's tabs out of a spreadsheet."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from soakd.core.blocking import run_blocking
from soakd.store.sync import journal, requests
from soakd.store.sync.layout import (
    LAYOUT_FIELDS,
    MARKER_KEY,
    OWNER_KEY,
    RECEIPTS,
    TAB_KINDS,
    TAG_KEY,
    Layout,
    tab_name,
)
from soakd.store.sync.requests import Request
lazy from soakd.sheets import SheetsClient


async def remove_tabs(
    client: SheetsClient,
    entity_names: Iterable[str],
    *,
    shared: bool,
    owner: Path | None = None,
    also: Iterable[str] = (),
) -> int:
    """Deletes these entities' tabs, with all that was typed in them, and returns how many.

    With `shared` the receipts and the ownership go too, and any database may use the spreadsheet.
    With `owner`, a database file, a spreadsheet that another database has claimed is refused.
    `also` has the titles of more tabs to delete.
    """
    layout = Layout.from_reply(await client.get(fields=LAYOUT_FIELDS))
    if owner is not None:
        layout.check_owner(await run_blocking(_database_id, owner), [], synced_before=True)
    names = [tab_name(entity, kind) for entity in entity_names for kind in TAB_KINDS] + [*also]
    doomed = {sheet.id for sheet in map(layout.find, names + [RECEIPTS] * shared) if sheet}
    batch: list[Request] = []
    if all(sheet.hidden or sheet.id in doomed for sheet in layout.sheets):
        # A spreadsheet must keep one visible tab.
        batch.append({"addSheet": {"properties": {}}})
    batch += [{"deleteSheet": {"sheetId": sheet_id}} for sheet_id in sorted(doomed)]
    if shared and (layout.owner or layout.markers):
        batch += map(requests.remove_metadata, (OWNER_KEY, MARKER_KEY, TAG_KEY))
    if batch:
        await client.wait_for_slot("write")
        await client.batch_update({"requests": batch}, fields="spreadsheetId")
    return len(doomed)


def _database_id(path: Path) -> str:
    """Empty for a file that is missing, unreadable or has never synced: it owns nothing."""
    # Without a log to read, `immutable` keeps SQLite from creating one.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1&mode=ro"
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as db:
            return journal.load(db, "database", str) or ""
    except sqlite3.Error:
        return ""
