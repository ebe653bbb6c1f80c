"""Google's faults, crashes, rivals and limits."""

import shutil
from dataclasses import replace

import anyio
import pytest

from soakd.core.clock import monotonic_seconds
from soakd.core.errors import Refusal
from soakd.core.eventlog import EventLog, LogSettings
from soakd.emulator import ApiError
from soakd.emulator.auth import new_private_key
from soakd.store import Entity, StoreError, remove_tabs
from soakd.store.sync import batch
from tests.sync.support import INPUT, RECEIPTS, SYSTEM, Note, Task, Wire, simulated, start_on_a_wire


@pytest.mark.parametrize("fault", ["reply lost", "late"])
@simulated
async def test_a_write_that_timed_out_is_applied_once(rig, fault):
    wire = await start_on_a_wire(rig)
    wire.fault = fault
    await rig.change("t1", title="ours")
    await rig.add(Task(id="t3", title="new", size=3))
    await rig.sync.settle()
    rig.type("t1", "title", "typed afterwards")
    assert await wire.deliver() == 400
    await rig.sync.settle()
    assert [row_id for row_id, _ in rig.titles()] == ["t0", "t1", "t2", "t3"]
    assert (await rig.get("t1")).title == "typed afterwards"


@pytest.mark.parametrize("fault", ["reply lost", "late"])
@simulated
async def test_after_a_kill_the_next_process_settles_the_batch_at_once(rig, fault):
    wire = await start_on_a_wire(rig)
    wire.fault = fault
    await rig.change("t1", title="ours")
    await anyio.sleep(0.01)
    rig.before_next_write(lambda: rig.type("t1", "title", "theirs"))
    while not wire.kept:
        await anyio.sleep(1)
    rig.store.abandon()
    killed = monotonic_seconds()
    await rig.open()
    await rig.sync.settle()
    assert monotonic_seconds() - killed < 15
    assert await wire.deliver() == 400
    assert await rig.conflicts() == [("t1", "title", "theirs", "ours")]


@simulated
async def test_the_old_writer_is_locked_out_and_its_flushes_are_still_delivered(rig):
    await rig.start()
    old = rig.store
    await rig.open()
    with pytest.raises(StoreError, match="writer-replaced"):
        await old.sync.settle()
    manager = old.fork()
    manager.persist(Note(id="n1", text="from the old process"))
    await manager.flush()
    writes = old.sync.counts.writes
    await old.close()
    await anyio.sleep(15)
    assert rig.row("n1", "Note_System")
    assert old.sync.counts.writes == writes


@simulated
async def test_a_backup_takes_over_and_the_copy_that_ran_before_stops(rig):
    await rig.start()
    await rig.store.close()
    shutil.copy(rig.folder / "app.sqlite", rig.folder / "backup.sqlite")
    first = await rig.open()
    await rig.change("t1", title="after the backup")
    await rig.sync.settle()
    await rig.open("backup.sqlite")
    await rig.sync.settle()
    assert await rig.conflicts() == [("t1", "title", "after the backup", "title 1")]
    with pytest.raises(StoreError, match="writer-replaced"):
        await first.sync.settle()


@pytest.mark.parametrize("receipts_deleted", [False, True])
@simulated
async def test_a_second_database_is_refused_and_the_sheet_is_untouched(rig, receipts_deleted):
    await rig.start()
    await rig.store.close()
    if receipts_deleted:
        rig.person.delete_tab(RECEIPTS)
    before = rig.person.take_version()
    with pytest.raises(StoreError, match="spreadsheet-in-use"):
        await rig.open("other.sqlite")
    assert rig.person.take_version() == before


@simulated
async def test_somebodys_own_tab_with_one_of_our_names_is_not_taken(rig):
    rig.person.add_tab("task_system")
    with pytest.raises(StoreError, match="spreadsheet-in-use"):
        await rig.open()
    assert rig.person.tabs() == ["Sheet1", "task_system"]


@pytest.mark.parametrize("code", ["sheets-forbidden", "sheets-not-found", "sheets-key-rejected"])
@simulated
async def test_a_spreadsheet_that_cannot_be_used_fails_the_open(rig, code):
    settings = rig.settings
    if code == "sheets-forbidden":
        rig.emulator.is_shared = False
    elif code == "sheets-not-found":
        settings = replace(settings, spreadsheet_id="another")
    else:
        key = rig.emulator.key_info | {"private_key": new_private_key(1024)}
        settings = type(settings).from_url(rig.emulator.spreadsheet_url, key, settings.endpoint)
    with pytest.raises(StoreError) as caught:
        await rig.open(sync=settings)
    assert caught.value.code == code


@simulated
async def test_a_client_that_cannot_be_built_fails_the_open(rig, monkeypatch):
    def refuse(endpoint):
        raise Refusal("bad-setting", "the proxy is no URL")

    monkeypatch.setattr("soakd.sheets.client.network_transport", refuse)
    with pytest.raises(Refusal, match="bad-setting"):
        await rig.open(transport=None)


@simulated
async def test_the_store_works_through_an_outage_and_a_later_refusal_is_reported(rig):
    wire = Wire(rig.emulator)
    wire.fault = "down"
    log = rig.folder / "log.txt"
    await rig.open(transport=wire, log=EventLog(LogSettings(log)))
    await rig.add(Task(id="secret-id", title="secret title", size=1))
    assert monotonic_seconds() < 1
    await anyio.sleep(600)
    status = await rig.sync.status()
    assert (status.pending_rows, status.last_error) == (1, "sheets-unreachable")
    assert status.lag_seconds == pytest.approx(600, abs=1)
    wire.fault, rig.emulator.is_shared = None, False
    with pytest.raises(StoreError, match="sheets-forbidden"):
        await rig.sync.settle()
    assert (await rig.sync.status()).last_error == "sheets-forbidden"
    rig.emulator.is_shared = True
    await rig.sync.settle()
    status = await rig.sync.status()
    assert (status.pending_rows, status.lag_seconds, status.last_error) == (0, 0, None)
    assert "sync-failed" in log.read_text()
    assert not any(word in log.read_text() for word in ("secret", rig.emulator.spreadsheet_id))


@simulated
async def test_close_delivers_what_was_flushed_but_does_not_wait_long(rig):
    wire = await start_on_a_wire(rig)
    await rig.change("t1", title="last words")
    await rig.store.close()
    assert rig.row("t1")["title"] == "last words"
    await rig.open(transport=wire)
    wire.fault = "late"
    await rig.change("t1", title="for next time")
    began = monotonic_seconds()
    await rig.store.close()
    assert monotonic_seconds() - began <= 15.1
    await rig.open()
    await rig.sync.settle()
    assert rig.row("t1")["title"] == "for next time"


@simulated
async def test_an_abandoned_store_sends_nothing_more(rig):
    await rig.start()
    await rig.change("t1", title="ours")
    rig.store.abandon()
    rig.calls.clear()
    await anyio.sleep(60)
    assert rig.calls == []


@simulated
async def test_rows_from_before_the_sync_and_from_while_it_was_off_are_delivered(rig):
    await rig.open(sync=None)
    await rig.add(Task(id="t0", title="early", size=0), Task(id="t1", title="early", size=1))
    await rig.sync.settle()
    assert await rig.sync.conflicts() == [] and not (await rig.sync.status()).enabled
    await rig.store.close()
    await rig.open()
    await rig.sync.settle()
    assert rig.titles() == [("t0", "early"), ("t1", "early")]
    await rig.store.close()
    await rig.open(sync=None)
    await rig.change("t0", title="while off")
    await rig.delete("t1")
    await rig.store.close()
    await rig.open()
    await rig.sync.settle()
    assert rig.titles(INPUT) == rig.titles(SYSTEM) == [("t0", "while off")]


@simulated
async def test_a_new_field_gets_its_column(rig):
    await rig.open()
    await rig.add(Note(id="n1", text="hello"))
    await rig.store.close()
    fields = {"__annotations__": {"id": str, "pinned": bool, "text": str}, "pinned": True}
    await rig.open(entities=[type("Note", (Entity,), fields, table="notes")])
    await rig.sync.settle()
    for tab in ("Note_Input", "Note_System"):
        assert (rig.row("n1", tab)["text"], rig.row("n1", tab)["pinned"]) == ("hello", True)
    assert await rig.sync.edits() == []


@simulated(checked=False, quota_per_minute=4)
async def test_throttling_slows_a_burst_of_30000_inserts_and_adds_no_reads(rig):
    await rig.open()
    await rig.add(*(Note(id=f"n{n}", text="x") for n in range(30_000)))
    await rig.sync.settle()
    assert len(rig.person.read("Note_Input")) == len(rig.person.read("Note_System")) == 30_001
    assert rig.sync.counts.throttled >= 3
    assert sum(name == "values.batchGet" for name, _ in rig.calls) <= 5
    assert max(size for _, size in rig.calls) <= 2_000_000


@simulated
async def test_a_broken_header_is_reported_and_everything_else_is_delivered(rig):
    await rig.start()
    await rig.change("t1", ratio=0.5)
    await rig.sync.settle()
    rig.person.delete_columns(INPUT, "ratio")
    await rig.add(Note(id="n1", text="hello"), Task(id="t3", title="new", size=3))
    with pytest.raises(StoreError, match=r"Task_Input \(header-broken\)"):
        await rig.sync.settle()
    assert rig.row("n1", "Note_Input") and rig.row("t3", SYSTEM)
    rig.person.insert_columns(INPUT, 1)
    rig.person.type(INPUT, 0, 1, "ratio")
    await rig.sync.settle()
    assert (await rig.get("t1")).ratio == rig.row("t1")["ratio"] == 0.5
    assert rig.row("t3") and await rig.conflicts() == []


@simulated
async def test_a_tab_that_google_will_not_write_is_held_alone(rig):
    await rig.start()
    locked = str(rig.person.id_of(SYSTEM))

    def protect(call):
        for index, request in enumerate(call.json["requests"] if call.is_write else ()):
            if locked in str(request):
                raise ApiError(400, f"Invalid requests[{index}].updateCells: It is protected.")

    rig.emulator.before.append(protect)
    await rig.change("t1", title="ours")
    with pytest.raises(StoreError, match=r"Task_System \(tab-rejected\)"):
        await rig.sync.settle()
    assert rig.row("t1")["title"] == "ours"
    rig.emulator.before.remove(protect)
    await anyio.sleep(80)
    assert rig.row("t1", SYSTEM)["title"] == "ours"


@simulated
async def test_a_value_that_is_too_long_is_reported_and_the_rest_is_delivered(rig):
    await rig.start()
    long = "😀" * 25_001
    await rig.change("t1", title=long, size=9)
    await rig.change("t2", title=long[1:])
    await rig.sync.settle()
    assert (rig.row("t1")["title"], rig.row("t1")["size"]) == ("#TOO LONG FOR A CELL", 9)
    assert rig.row("t2")["title"] == long[1:]
    assert (await rig.sync.status()).warnings == ("value-too-long",)
    assert (await rig.get("t1")).title == long


def test_a_long_history_leaves_nothing_behind_and_costs_no_more(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "MARKERS_KEPT", 10)

    @simulated(checked=False)
    async def story(rig):
        await rig.start()
        costs = []
        for number in range(100, 200):
            rig.calls.clear()
            await rig.change("t1", size=number)
            await rig.sync.settle()
            async with rig.client() as client:
                markers = (await client.get(fields="developerMetadata"))["developerMetadata"]
            sent = sum(size for _, size in rig.calls)
            costs.append((len(rig.calls), len(markers), rig.person.size(RECEIPTS), sent))
        assert costs[-1][:3] == costs[15][:3]
        assert costs[-1][3] <= costs[15][3] + 10
        assert (await rig.sync.status()).pending_rows == 0

    story(tmp_path)


@simulated
async def test_a_full_grid_grows_and_the_cell_limit_is_announced_early(rig):
    await rig.start()
    rig.person.delete_rows(INPUT, 4, rig.person.size(INPUT)[0] - 4)
    await rig.add(Task(id="t3", title="new", size=3))
    await rig.sync.settle()
    assert rig.row("t3") and (await rig.sync.status()).warnings == ()
    rig.person.insert_columns(INPUT, 7, 1000)
    rig.person.insert_rows(INPUT, 5, 8000)
    await rig.sync.settle()
    assert (await rig.sync.status()).warnings == ("cell-limit-near",)


@simulated
async def test_a_burst_over_two_tables_takes_three_requests_and_an_idle_poll_one(rig):
    await rig.start()
    await anyio.sleep(5)
    rig.calls.clear()
    for number in range(20):
        await rig.add(Note(id=f"n{number}", text="x"))
        await rig.change("t1", size=number)
        await anyio.sleep(0.02)
    await anyio.sleep(6)
    assert rig.row("t1", SYSTEM)["size"] == 19
    assert [name for name, _ in rig.calls] == ["values.batchGet", "batchUpdate", "values.batchGet"]
    rig.calls.clear()
    await anyio.sleep(100)
    assert [name for name, _ in rig.calls] == ["values.batchGet"] * 10
    rig.type("t1", "title", "theirs")
    await anyio.sleep(10.1)
    assert (await rig.get("t1")).title == "theirs"


@simulated
async def test_removing_some_tabs_leaves_the_others_working(rig):
    await rig.start()
    await rig.store.close()
    async with rig.client() as client:
        assert await remove_tabs(client, ["Note"], shared=False) == 3
    await rig.open(entities=[Task])
    rig.type("t1", "title", "theirs")
    await rig.sync.settle()
    assert (await rig.get("t1")).title == "theirs"


@simulated
async def test_removing_everything_frees_the_spreadsheet_even_with_no_other_tab(rig):
    await rig.start()
    await rig.store.close()
    rig.person.delete_tab("Sheet1")
    async with rig.client() as client:
        with pytest.raises(StoreError, match="spreadsheet-in-use"):
            await remove_tabs(client, ["Task"], shared=True, owner=rig.folder / "other.sqlite")
        owner = rig.folder / "app.sqlite"
        assert await remove_tabs(client, ["Task", "Note"], shared=True, owner=owner) == 7
    assert len(rig.person.tabs()) == 1
    await rig.open("other.sqlite")
    await rig.add(Note(id="n1", text="hello"))
    await rig.sync.settle()
    assert rig.row("n1", "Note_System")
