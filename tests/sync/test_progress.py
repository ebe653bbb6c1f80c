"""The sync keeps going, and `settle` means what it says."""

import asyncio
import sqlite3
from contextlib import closing

import anyio
import httpx
import pytest

from soakd.emulator import ApiError
from soakd.store import Entity, StoreError
from soakd.store.sync import courier, tab
from tests.sync.support import CONFLICTS, INPUT, STATUS, SYSTEM, Note, Task, simulated


def keep_flushing(rig):
    async def flush():
        for size in range(1000, 2000):
            await rig.change("t0", size=size)
            await anyio.sleep(0.5)

    return asyncio.create_task(flush())


def recalculate_at_each_write(rig, row_id):
    """As =NOW() and =RAND() do."""

    def recalculate(call):
        if call.is_write:
            rig.type(row_id, "ratio", str(len(rig.calls)))

    rig.emulator.after.append(recalculate)
    rig.type(row_id, "ratio", "0.5")


@pytest.mark.parametrize("change", ["update", "delete"])
@simulated
async def test_settle_raises_while_a_duplicate_id_keeps_a_change_from_its_row(rig, change):
    await rig.start()
    rig.person.duplicate_row(INPUT, 2)
    await (rig.change("t1", title="ours") if change == "update" else rig.delete("t1"))
    await rig.change("t2", title="unhindered")
    with pytest.raises(StoreError, match=r"duplicate-id.*Task_Input|Task_Input.*duplicate-id"):
        await rig.sync.settle()
    assert rig.row("t2")["title"] == "unhindered"
    rig.person.delete_rows(INPUT, 3)
    await rig.sync.settle()
    assert rig.titles(INPUT) == rig.titles(SYSTEM)
    assert (await rig.sync.status()).pending_rows == 0


@pytest.mark.parametrize("meddling", [None, INPUT, SYSTEM])
@simulated
async def test_settle_does_not_wait_for_flushes_that_came_after_it(rig, meddling):
    await rig.start(4)
    flusher = keep_flushing(rig)
    await anyio.sleep(7)
    await rig.change("t1", title="ours")
    rig.type("t3", "title", "theirs")
    if meddling:
        rig.before_next_write(lambda: rig.person.sort(meddling, "id", descending=True))
    with anyio.fail_after(30):
        await rig.sync.settle()
    flusher.cancel()
    expected = [("t0", "title 0"), ("t1", "ours"), ("t2", "title 2"), ("t3", "theirs")]
    assert rig.titles(INPUT) == rig.titles(SYSTEM) == expected


@pytest.mark.parametrize("cold", [1, 8])
@simulated(checked=False)
async def test_rows_that_change_faster_than_they_are_sent_keep_no_other_waiting(
    rig, monkeypatch, cold
):
    async def flush():
        for size in range(1000, 2000):
            for n in range(6):
                await rig.change(f"t{n}", size=size)
            await anyio.sleep(0.7)

    await rig.start(7)
    monkeypatch.setattr(tab, "ROWS_PER_BATCH_MAX", 4)
    monkeypatch.setattr(courier, "PREDICTION_SECONDS_MAX", 6)
    flusher = asyncio.create_task(flush())
    await anyio.sleep(3)
    await rig.change("t6", title="ours")
    await rig.add(*(Note(id=f"n{n}", text="x") for n in range(cold)))
    with anyio.fail_after(90):
        await rig.sync.settle()
    flusher.cancel()
    assert rig.row("t6")["title"] == rig.row("t6", SYSTEM)["title"] == "ours"
    assert len(rig.person.records("Note_Input")) == len(rig.person.records("Note_System")) == cold
    assert all(rig.row(f"t{n}", name)["size"] >= 1000 for n in range(6) for name in (INPUT, SYSTEM))


@simulated
async def test_steady_flushes_do_not_prolong_an_error_or_a_hold(rig):
    def fail():
        raise ApiError(503, "unavailable")

    await rig.start()
    rig.person.set_filter(INPUT, "id", ["t0"])
    flusher = keep_flushing(rig)
    await anyio.sleep(30)
    rig.before_next_write(fail)
    await anyio.sleep(30)
    status = await rig.sync.status()
    assert (status.last_error, status.held_tabs) == (None, {INPUT: "tab-filtered"})
    rig.person.clear_filter(INPUT)
    await anyio.sleep(30)
    flusher.cancel()
    assert rig.row("t0")["size"] > 1000


@simulated
async def test_a_second_settle_does_not_hide_a_hold_from_the_first(rig):
    def settle_too(call):
        if call.is_write and b'"ours"' in call.body and call.status == 200:
            others.append(asyncio.create_task(rig.sync.settle()))

    await rig.start()
    others, flusher = [], keep_flushing(rig)
    rig.person.set_filter(INPUT, "id", ["t1"])
    rig.emulator.after.append(settle_too)
    await rig.change("t1", title="ours")
    for settling in (rig.sync.settle, others.pop):
        with pytest.raises(StoreError, match="tab-held"):
            await settling()
    flusher.cancel()


@simulated(checked=False)
async def test_steady_calls_of_settle_do_not_get_every_batch_refused_for_one_held_tab(rig):
    await rig.start()
    rig.person.set_filter(INPUT, "id", ["t1"])
    await rig.change("t1", title="ours")
    await rig.add(Note(id="n1", text="unhindered"))
    calls = []
    for _ in range(20):
        calls.append(asyncio.create_task(rig.sync.settle()))
        await anyio.sleep(1)
    assert calls[0].done()
    assert rig.row("n1", "Note_Input")
    errors = await asyncio.gather(*calls, return_exceptions=True)
    assert {error.code for error in errors} == {"tab-held"}


@simulated
async def test_a_formula_that_never_comes_to_rest_does_not_keep_settle_waiting(rig):
    await rig.start()
    recalculate_at_each_write(rig, "t1")
    await rig.change("t2", title="ours")
    with anyio.fail_after(30):
        await rig.sync.settle()
    assert rig.row("t2")["title"] == "ours"
    assert (await rig.get("t1")).ratio


@simulated
async def test_such_a_formula_in_a_deleted_row_does_not_pile_up_conflicts(rig):
    await rig.start()
    await rig.delete("t1")
    await rig.sync.settle()
    recalculate_at_each_write(rig, "t1")
    await anyio.sleep(200)
    assert len(await rig.conflicts()) == 5
    assert (await rig.sync.edits())[-1].value == rig.row("t1")["ratio"]


class SlowLine(httpx.AsyncBaseTransport):
    def __init__(self, emulator, *, up=1e9, down=1e9):
        """In bytes a second."""
        self.inner, self.up, self.down = emulator.transport(), up, down

    async def handle_async_request(self, request):
        await anyio.sleep(len(request.content) / self.up)
        response = await self.inner.handle_async_request(request)
        await anyio.sleep(len(await response.aread()) / self.down)
        return response


@pytest.mark.parametrize("speed", [{"up": 2000}, {"down": 5000}], ids=["write", "read"])
@simulated(checked=False)
async def test_a_request_that_is_too_large_for_its_time_limit_does_not_stall_the_sync(rig, speed):
    await rig.open(transport=SlowLine(rig.emulator, **speed))
    await rig.add(*(Note(id=f"n{n}", text="x" * 1000) for n in range(150)))
    with anyio.fail_after(1200):
        await rig.sync.settle()
    rig.type("n7", "text", "theirs", "Note_Input")
    await anyio.sleep(300)
    assert (await rig.get("n7", Note)).text == "theirs"
    assert len(rig.person.records("Note_System")) == 150


def entities(count):
    fields = {"__annotations__": {"id": str}}
    return [type(f"Kind{n}", (Entity,), dict(fields), table=f"kind{n}") for n in range(count)]


@pytest.mark.parametrize("refusal", ["It is protected.", "It has a filtered out row."])
@simulated(checked=False)
async def test_many_tabs_that_google_refuses_are_held_and_the_rest_is_delivered(rig, refusal):
    kinds = entities(8)
    await rig.open(entities=kinds)
    locked = [str(rig.person.id_of(f"Kind{n}_System")) for n in range(8)]

    def protect(call):
        for index, request in enumerate(call.json["requests"] if call.is_write else ()):
            if any(each in str(request) for each in locked):
                raise ApiError(400, f"Invalid requests[{index}].updateCells: {refusal}")

    rig.emulator.before.append(protect)
    await rig.add(*(kind(id="a") for kind in kinds))
    with anyio.fail_after(600), pytest.raises(StoreError, match="tab-held"):
        await rig.sync.settle()
    assert all(rig.row("a", f"Kind{n}_Input") for n in range(8))


@simulated(checked=False)
async def test_a_poll_of_many_tabs_keeps_its_url_short(rig):
    kinds, targets = entities(40), []
    rig.emulator.after.append(lambda call: targets.append(call.target))
    await rig.open(entities=kinds)
    await rig.add(kinds[-1](id="a"))
    await rig.sync.settle()
    assert rig.row("a", "Kind39_System")
    assert max(map(len, targets)) < 2048


@simulated
async def test_checkboxes_down_a_column_are_not_taken_for_rows(rig):
    await rig.start()
    for row in range(4, 30):
        rig.person.type(INPUT, row, "done", "FALSE")
    writes = rig.sync.counts.writes
    await rig.sync.settle()
    assert (await rig.sync.edits(), rig.sync.counts.writes) == ([], writes)
    await rig.add(Task(id="t3", title="new", size=3))
    await rig.sync.settle()
    assert rig.person.row_of(INPUT, "t3") == 4


@simulated(checked=False)
async def test_rows_arrive_in_smaller_batches_where_little_room_is_left_for_tags(rig):
    await rig.open()
    taken = {"metadataKey": "add-on", "metadataValue": "x" * 29_900, "visibility": "DOCUMENT"}
    taken["location"] = {"sheetId": rig.person.id_of("Note_Input")}
    rig.person.send([{"createDeveloperMetadata": {"developerMetadata": taken}}])
    await rig.add(*(Note(id=f"n{n}", text="x") for n in range(300)))
    await rig.sync.settle()
    assert len(rig.person.records("Note_Input")) == 300


@simulated
async def test_a_value_that_breaks_a_rule_added_to_the_database_is_refused_alone(rig):
    await rig.start()
    with closing(sqlite3.connect(rig.folder / "app.sqlite")) as db:
        db.execute("CREATE UNIQUE INDEX one_of_each ON tasks (title)")
    rig.type("t1", "title", "title 0")
    for column, text in [("id", "t9"), ("title", "title 0"), ("size", "9")]:
        rig.person.type(INPUT, 4, column, text)
    rig.type("t0", "size", "7")
    rig.type("t2", "title", "title 0")
    await rig.change("t2", title="ours")
    await rig.sync.settle()
    rig.person.type(CONFLICTS, 1, "resolution", "sheet")
    await rig.sync.settle()
    says = [
        rig.row("t1")[STATUS],
        rig.row("t9")[STATUS],
        rig.person.records(CONFLICTS)[0]["status"],
    ]
    assert all("a rule of the database" in each for each in says)
    assert ((await rig.get("t0")).size, (await rig.get("t1")).title) == (7, "title 1")
    rig.type("t1", "title", "free")
    await rig.sync.settle()
    assert ((await rig.get("t1")).title, rig.row("t1")[STATUS]) == ("free", "")


@pytest.mark.parametrize("how", ["ABORT, 'no'", "FAIL, 'no'", "ROLLBACK, 'no'", "IGNORE"])
@simulated(checked=False)
async def test_a_value_that_a_trigger_refuses_changes_nothing_and_takes_no_other_along(rig, how):
    await rig.start(4)
    with closing(sqlite3.connect(rig.folder / "app.sqlite")) as db:
        when = "BEFORE" if how == "IGNORE" else "AFTER"
        refusal = f"WHEN new.size < 0 BEGIN SELECT RAISE({how}); END"
        for event in ("INSERT", "UPDATE"):
            db.execute(f"CREATE TRIGGER on_{event} {when} {event} ON tasks {refusal}")
    for column, text in [("id", "t9"), ("title", "new"), ("size", "-9")]:
        rig.person.type(INPUT, 5, column, text)
    for n, size in enumerate(["10", "-1", "12", "-3"]):
        rig.type(f"t{n}", "size", size)
    await rig.change("t3", size=13)
    await rig.sync.settle()
    (conflict,) = await rig.sync.conflicts()
    with pytest.raises(StoreError, match="a rule of the database"):
        await rig.sync.resolve(conflict, "sheet")
    assert [(await rig.get(f"t{n}")).size for n in range(4)] == [10, 1, 12, 13]
    assert all("a rule of the database" in rig.row(each)[STATUS] for each in ("t1", "t9"))
    assert await rig.get("t9") is None
