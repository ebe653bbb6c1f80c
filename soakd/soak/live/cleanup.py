"""`--cleanup-only`: takes the soak's tabs out of a spreadsheet."""

import hashlib
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

lazy import httpx

from soakd.core.errors import Refusal, SoakdError
from soakd.core.paths import exists
from soakd.sheets import Pacer, SheetsSettings
from soakd.soak.artifacts import DATABASE, STATE, RunDirectory
from soakd.soak.faults.notes import NOTES
from soakd.soak.live.claim import FIELDS, REMOVAL, Contents
from soakd.soak.options import RunOptions
from soakd.soak.tables import TABLES, Table
lazy from soakd.sheets import SheetsClient
lazy from soakd.store import remove_tabs

CLEANUP_HINT = "remove that run's tabs with soakd run --cleanup-only"


def tab_titles(tables: Iterable[Table]) -> list[str]:
    return [f"{t.entity}_{kind}" for t in tables for kind in ("System", "Input", "Conflicts")]


def fingerprint(sheets: SheetsSettings | None) -> str | None:
    """What a run's state keeps of its spreadsheet."""
    return hashlib.sha256(sheets.spreadsheet_id.encode()).hexdigest() if sheets else None


async def clean_up(
    options: RunOptions,
    settings: SheetsSettings | None,
    transport: httpx.AsyncBaseTransport | None = None,
) -> int:
    """Gives the number of tabs removed."""
    if settings is None:
        message = "--cleanup-only needs SOAKD_SYNC_SPREADSHEET_URL and its key"
        raise Refusal("bad-option", message)
    run = _run_of(Path(options.output_dir), settings) if options.output_dir else None
    # A run that is still going would only make its tabs again.
    with run.locked() if run else nullcontext():
        async with SheetsClient(settings, transport=transport, pacer=Pacer.single_gate()) as client:
            try:
                return await _remove(client, options.table_names() or list(TABLES), run)
            except SoakdError as error:
                if getattr(error, "transient", False):
                    raise
                raise Refusal(error.code, error.message) from None


def _run_of(path: Path, settings: SheetsSettings) -> RunDirectory:
    """Whoever names a directory means that run's tabs, so a slip must not widen it to anyone's."""
    run = RunDirectory(path)
    state = run.peek(STATE)
    # A run makes its database, then its tabs, and only then its state.
    if not (state or exists(path / DATABASE)):
        raise Refusal("state-missing", f"{path} holds no store soak; no tab was removed")
    if state and state.get("spreadsheet") != fingerprint(settings):
        message = f"the run in {path} did not use this spreadsheet; no tab was removed"
        raise Refusal("spreadsheet-conflict", message)
    return run


async def _remove(client: SheetsClient, tables: list[str], run: RunDirectory | None) -> int:
    claim = Contents.from_reply(await client.get(fields=FIELDS)).claim
    if run and claim and claim.run_id != run.peek(STATE).get("runId"):
        message = f"the tabs belong to another run than that in {run.path}; none was removed"
        raise Refusal("spreadsheet-in-use", message)
    is_full = len(tables) == len(TABLES)
    removed = await remove_tabs(
        client,
        [table.entity for table in [*map(TABLES.__getitem__, tables), *[NOTES] * is_full]],
        shared=is_full,
        owner=run.path / DATABASE if run and not claim else None,
        also=claim.tabs_of(tables) if claim else (),
    )
    if claim and is_full:
        await client.batch_update({"requests": [REMOVAL]}, fields="spreadsheetId")
    return removed
