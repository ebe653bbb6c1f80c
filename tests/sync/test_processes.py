"""Several processes, and several releases of an application, on one database."""

from dataclasses import replace

import anyio
import pytest

from soakd.store import Entity, StoreError
from tests.sync.support import INPUT, Note, Task, simulated, start_on_a_wire


@pytest.mark.parametrize(("ending", "seconds"), [("closed", 45), ("killed", 200)])
@simulated
async def test_a_server_syncs_again_when_the_script_that_took_over_has_ended(rig, ending, seconds):
    await rig.start()
    server = rig.store
    script = await rig.open()
    await anyio.sleep(900)
    await script.sync.settle()
    assert (await server.sync.status()).last_error == "writer-replaced"
    await script.close() if ending == "closed" else script.abandon()
    rig.store = server
    await rig.change("t1", title="ours")
    rig.type("t2", "title", "theirs")
    await anyio.sleep(seconds)
    assert (rig.row("t1")["title"], (await rig.get("t2")).title) == ("ours", "theirs")
    assert (await server.sync.status()).last_error is None


@simulated
async def test_a_script_that_came_and_went_is_not_noticed(rig):
    await rig.start()
    server = rig.store
    await rig.open()
    await rig.change("t1", title="from the script")
    await rig.store.close()
    await server.sync.settle()
    assert rig.row("t1")["title"] == "from the script"


@simulated(checked=False)
async def test_a_script_that_could_not_open_the_spreadsheet_does_not_keep_the_lease(rig):
    await rig.start()
    with pytest.raises(StoreError, match="sheets-not-found"):
        await rig.open(sync=replace(rig.settings, spreadsheet_id="mistyped"))
    await rig.change("t1", title="ours")
    await rig.sync.settle()
    assert (rig.row("t1")["title"], await rig.conflicts()) == ("ours", [])


@simulated
async def test_a_writer_that_waits_out_an_outage_is_not_taken_for_dead(rig):
    wire = await start_on_a_wire(rig)
    old = rig.store
    new = await rig.open(transport=wire)
    wire.fault = "down"
    await anyio.sleep(900)
    wire.fault = None
    await new.sync.settle()
    with pytest.raises(StoreError, match="writer-replaced"):
        await old.sync.settle()


async def kill_with_a_batch_unsettled(rig, meddle):
    wire = await start_on_a_wire(rig)
    wire.fault = "reply lost"
    await rig.change("t1", title="ours", ratio=0.5)
    rig.before_next_write(meddle)
    while not wire.kept:
        await anyio.sleep(1)
    rig.store.abandon()


@simulated
async def test_a_batch_is_settled_although_the_next_release_lacks_one_of_its_fields(rig):
    await kill_with_a_batch_unsettled(rig, lambda: None)
    fields = {"__annotations__": {"id": str, "title": str, "size": int, "done": bool}}
    slimmer = type("Task", (Entity,), fields, table="tasks")
    await rig.open(entities=[slimmer, Note])
    await rig.sync.settle()
    rig.type("t1", "size", "9")
    await rig.sync.settle()
    task = await rig.get("t1", slimmer)
    assert (task.title, task.size, await rig.conflicts()) == ("ours", 9, [])


@pytest.mark.parametrize("meddling", ["type", "delete a row"])
@simulated
async def test_a_script_with_fewer_entities_keeps_the_receipts_of_the_others(rig, meddling):
    def meddle():
        rig.type("t1" if meddling == "type" else "t2", "title", "theirs")
        if meddling == "delete a row":
            rig.person.delete_rows(INPUT, 1)

    await kill_with_a_batch_unsettled(rig, meddle)
    await rig.open(entities=[Note])
    await rig.add(Note(id="n1", text="hello"))
    await rig.store.close()
    await rig.open()
    await rig.sync.settle()
    assert "theirs" in [typed for _, _, typed, _ in await rig.conflicts()]
    assert (await rig.get("t2")).title == "title 2"


@simulated
async def test_a_restore_that_only_such_a_script_saw_is_not_taken_for_edits(rig):
    await rig.open(entities=[Note, Task])
    await rig.add(Task(id="t1", title="older", size=1))
    await rig.sync.settle()
    version = rig.person.take_version()
    await rig.change("t1", title="newer")
    await rig.store.close()
    rig.person.restore(version)
    await rig.open(entities=[Note])
    await rig.sync.settle()
    await rig.store.close()
    await rig.open(entities=[Note, Task])
    await rig.sync.settle()
    assert await rig.conflicts() == [("t1", "title", "older", "newer")]
