"""People and the application at once."""

import anyio
import pytest

from soakd.emulator import Switches
from soakd.sheets import SheetsError
from soakd.store import StoreError
from tests.sync.support import (
    CONFLICTS,
    DELETED,
    INPUT,
    RECEIPTS,
    STATUS,
    SYSTEM,
    Note,
    Task,
    simulated,
)

TITLES = [("t0", "title 0"), ("t1", "title 1"), ("t2", "title 2")]


@simulated
async def test_retyping_a_value_changes_nothing(rig):
    await rig.start()
    rig.type("t1", "title", "title 1")
    rig.type("t1", "done", " No ")
    writes = rig.sync.counts.writes
    await rig.sync.settle()
    assert await rig.sync.edits() == []
    assert rig.sync.counts.writes == writes


@simulated
async def test_edits_of_different_fields_are_all_kept(rig):
    await rig.start()
    rig.type("t1", "title", "theirs")
    rig.type("t1", "done", "yes")
    await rig.change("t1", size=40)
    await rig.sync.settle()
    task, row = await rig.get("t1"), rig.row("t1", SYSTEM)
    assert (task.title, task.done, task.size) == ("theirs", True, 40)
    assert (row["title"], row["done"], row["size"]) == ("theirs", True, 40)
    assert rig.row("t1")["size"] == 40
    assert await rig.conflicts() == []


@pytest.mark.parametrize("when", ["before the flush", "after the flush", "before our write"])
@simulated
async def test_when_both_change_a_field_the_persons_value_is_in_a_conflict(rig, when):
    await rig.start()
    if when == "before the flush":
        rig.type("t1", "title", "theirs")
    await rig.change("t1", title="ours")
    if when == "after the flush":
        rig.type("t1", "title", "theirs")
    elif when == "before our write":
        rig.before_next_write(lambda: rig.type("t1", "title", "theirs"))
    await rig.sync.settle()
    assert (await rig.get("t1")).title == rig.row("t1")["title"] == "ours"
    assert await rig.conflicts() == [("t1", "title", "theirs", "ours")]
    (shown,) = rig.person.records(CONFLICTS)
    assert (shown["entity_id"], shown["sheet_value"], shown["status"]) == ("t1", "theirs", "open")


@simulated
async def test_a_value_written_and_written_back_still_counts_as_changed(rig):
    await rig.start()
    rig.type("t1", "title", "theirs")
    await rig.change("t1", title="for a moment")
    await rig.change("t1", title="title 1")
    await rig.sync.settle()
    assert await rig.conflicts() == [("t1", "title", "theirs", "title 1")]


async def start_with_a_conflict(rig, column="title", typed="theirs", **ours):
    await rig.start()
    rig.type("t1", column, typed)
    await rig.change("t1", **(ours or {"title": "ours"}))
    await rig.sync.settle()


@simulated(checked=False)
async def test_a_conflict_stays_open_for_hours_and_across_restarts(rig):
    await start_with_a_conflict(rig)
    await anyio.sleep(2 * 3600)
    await rig.store.close()
    (await rig.open()).abandon()
    await rig.open()
    await rig.change("t1", title="later")
    rig.person.delete_rows(CONFLICTS, 1)
    await rig.sync.settle()
    assert await rig.conflicts() == [("t1", "title", "theirs", "ours")]
    assert [row["status"] for row in rig.person.records(CONFLICTS)] == ["open"]


@pytest.mark.parametrize("in_the_tab", [True, False])
@pytest.mark.parametrize(("side", "title"), [("sheet", "theirs"), ("store", "ours")])
@simulated
async def test_a_conflict_is_resolved_either_way(rig, in_the_tab, side, title):
    await start_with_a_conflict(rig)
    (conflict,) = await rig.sync.conflicts()
    if in_the_tab:
        rig.person.type(CONFLICTS, 1, "resolution", f" {side.title()}")
    else:
        await rig.sync.resolve(conflict, side)
    await rig.sync.settle()
    assert (await rig.get("t1")).title == title
    assert rig.row("t1")["title"] == rig.row("t1", SYSTEM)["title"] == title
    assert rig.person.records(CONFLICTS)[0]["status"] == f"resolved: {side}"
    with pytest.raises(StoreError, match="conflict-missing"):
        await rig.sync.resolve(conflict.id, side)


@pytest.mark.parametrize(("word", "says"), [("mine", "sheet or store"), ("sheet", "not a number")])
@simulated
async def test_a_resolution_that_cannot_be_followed_says_why(rig, word, says):
    await start_with_a_conflict(rig, "size", "plenty", size=7)
    rig.person.type(CONFLICTS, 1, "resolution", word)
    await rig.sync.settle()
    assert says in rig.person.records(CONFLICTS)[0]["status"]
    assert await rig.conflicts() == [("t1", "size", "plenty", 7)]


@simulated
async def test_another_field_edited_between_our_read_and_write_is_merged(rig):
    await rig.start()
    await rig.change("t1", size=40)
    rig.before_next_write(lambda: rig.type("t1", "title", "theirs"))
    await rig.sync.settle()
    assert (await rig.get("t1")).title == "theirs"
    assert await rig.conflicts() == []


MOVES = {
    "sort": lambda person, tab: person.sort(tab, "id", descending=True),
    "insert a row": lambda person, tab: person.insert_rows(tab, 1),
    "delete a row": lambda person, tab: person.delete_rows(tab, 1),
    "move the id column": lambda person, tab: person.move_columns(tab, "id", 1),
    "insert a column": lambda person, tab: person.insert_columns(tab, 1),
}


@pytest.mark.parametrize("tab", [INPUT, SYSTEM])
@pytest.mark.parametrize("move", MOVES)
@simulated(switches=Switches.parse("all"))
async def test_every_row_keeps_its_values_when_rows_move_before_our_write(rig, move, tab):
    await rig.start(4)
    await rig.change("t1", title="ours")
    await rig.add(Task(id="t4", title="new", size=4))

    def meddle():
        rig.type("t2", "title", "theirs")
        MOVES[move](rig.person, tab)

    rig.before_next_write(meddle)
    await rig.sync.settle()
    expected = [TITLES[0], ("t1", "ours"), ("t2", "theirs"), ("t3", "title 3"), ("t4", "new")]
    stored = await rig.store.fork().find(Task, {})
    assert sorted((task.id, task.title) for task in stored) == expected
    assert rig.titles(INPUT) == rig.titles(SYSTEM) == expected
    assert await rig.conflicts() == []


@pytest.mark.parametrize("created_again", [False, True])
@simulated
async def test_an_edit_of_a_row_that_the_application_deletes_is_recorded(rig, created_again):
    await rig.start()
    rig.type("t1", "title", "theirs")
    await rig.delete("t1")
    if created_again:
        await rig.add(Task(id="t1", title="again", size=1))
    await rig.sync.settle()
    live = [TITLES[0], *[("t1", "again")] * created_again, TITLES[2]]
    assert rig.titles(INPUT) == rig.titles(SYSTEM) == live
    assert rig.row("t1", SYSTEM)[DELETED] is not created_again
    assert [each[:3] for each in await rig.conflicts()] == [("t1", "title", "theirs")]


@simulated
async def test_a_tombstone_comes_to_life_in_place(rig):
    await rig.start()
    await rig.delete("t1")
    await rig.sync.settle()
    await rig.add(Task(id="t1", title="again", size=1))
    await rig.sync.settle()
    assert (rig.row("t1")["title"], rig.row("t1")[STATUS]) == ("again", "")
    assert rig.row("t1", SYSTEM)[DELETED] is False


@simulated
async def test_a_deleted_input_row_comes_back(rig):
    await rig.start()
    rig.person.delete_rows(INPUT, 2)
    await rig.sync.settle()
    assert await rig.get("t1")
    assert rig.titles() == TITLES


@simulated
async def test_a_row_typed_a_cell_at_a_time_is_created_once_it_is_valid(rig):
    await rig.start()
    for column, text, lacking in [("title", "mine", "id"), ("id", " new ", "size")]:
        rig.person.type(INPUT, 4, column, text)
        await rig.sync.settle()
        assert f"{lacking}: a value is required" in rig.person.records(INPUT)[3][STATUS]
        assert await rig.get("new") is None
    rig.person.type(INPUT, 4, "size", "5")
    # We are about to show the default here, and the person is quicker.
    rig.before_next_write(lambda: rig.person.type(INPUT, 4, "done", "TRUE"))
    await rig.sync.settle()
    task = await rig.get("new")
    assert (task.title, task.size, task.done) == ("mine", 5, True)
    assert rig.person.read(INPUT)[4] == [" new ", "mine", 5, "", True, "", ""]
    assert await rig.conflicts() == []


@simulated
async def test_a_row_with_an_id_in_use_overwrites_nothing_and_both_are_flagged(rig):
    await rig.start()
    for column, text in [("id", "t1 "), ("title", "impostor"), ("size", "9")]:
        rig.person.type(INPUT, 4, column, text)
    await rig.sync.settle()
    rows = rig.person.records(INPUT)
    assert [bool(row[STATUS]) for row in rows] == [False, True, False, True]
    assert ((await rig.get("t1")).title, rows[3]["title"]) == ("title 1", "impostor")
    assert (await rig.sync.status()).warnings == ("duplicate-id",)
    rig.person.type(INPUT, 4, "id", "t9")
    await rig.sync.settle()
    assert (await rig.get("t9")).title == "impostor"
    assert not any(row[STATUS] for row in rig.person.records(INPUT))


@simulated
async def test_changing_an_id_adds_a_row_and_the_old_one_comes_back(rig):
    await rig.start()
    rig.type("t1", "id", "t9")
    await rig.sync.settle()
    assert rig.titles(INPUT) == rig.titles(SYSTEM) == [*TITLES, ("t9", "title 1")]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("lots", "not a number"),
        ("1.5", "not a whole number"),
        ("", "a value is required"),
        ("=1/0", "formula"),
    ],
)
@simulated
async def test_an_invalid_value_is_refused_visibly_and_a_correction_is_accepted(rig, text, reason):
    await rig.start()
    rig.type("t1", "size", text)
    rig.type("t1", "title", "fine")
    await rig.sync.settle()
    assert reason in rig.row("t1")[STATUS]
    assert ((await rig.get("t1")).size, (await rig.get("t1")).title) == (1, "fine")
    assert [edit.outcome for edit in await rig.sync.edits()] == ["accepted", "refused"]
    rig.type("t1", "size", "12")
    await rig.sync.settle()
    assert ((await rig.get("t1")).size, rig.row("t1")[STATUS]) == (12, "")


@simulated
async def test_a_filter_stays_and_holds_only_the_changes_to_its_tab(rig):
    await rig.start()
    rig.person.set_filter(INPUT, "id", ["t1"])
    await rig.change("t1", title="ours")
    await rig.add(Note(id="n1", text="hello"), Task(id="t3", title="new", size=3))
    rig.type("t2", "title", "theirs")
    with pytest.raises(StoreError, match="tab-held"):
        await rig.sync.settle()
    status = await rig.sync.status()
    assert (status.held_tabs, status.pending_rows) == ({INPUT: "tab-filtered"}, 1)
    assert rig.person.has_filter(INPUT)
    assert rig.row("n1", "Note_Input") and rig.row("t3")
    assert (rig.row("t1")["title"], rig.row("t1", SYSTEM)["title"]) == ("title 1", "ours")
    assert (await rig.get("t2")).title == "theirs"
    rig.person.clear_filter(INPUT)
    await anyio.sleep(30)
    assert rig.row("t1")["title"] == "ours"
    assert (await rig.sync.status()).held_tabs == {}


@simulated
async def test_a_formula_is_read_as_its_value_and_left_in_place(rig):
    await rig.start()
    rig.type("t1", "size", "=C4*10")
    await rig.change("t1", title="ours")
    await rig.sync.settle()
    assert (await rig.get("t1")).size == 20
    await rig.change("t2", size=3)
    await rig.sync.settle()
    assert (await rig.get("t1")).size == 30


@simulated
async def test_a_formulas_error_that_the_application_overwrites_is_one_conflict(rig):
    await start_with_a_conflict(rig, "size", "=1/0", size=7)
    ((*_, typed, ours),) = await rig.conflicts()
    assert (typed[:7], ours) == ("#DIV/0!", 7)


SPOILS = {
    "edit": lambda person: person.type(SYSTEM, 2, "title", "scribble"),
    "edit an id": lambda person: person.type(SYSTEM, 2, "id", "scribble"),
    "clear an id": lambda person: person.type(SYSTEM, 2, "id", ""),
    "tick deleted": lambda person: person.type(SYSTEM, 2, DELETED, "TRUE"),
    "duplicate": lambda person: person.duplicate_row(SYSTEM, 2),
    "delete": lambda person: person.delete_rows(SYSTEM, 1, 2),
    "delete a column": lambda person: person.delete_columns(SYSTEM, "id"),
}


@pytest.mark.parametrize("spoil", SPOILS)
@simulated
async def test_the_projection_is_repaired(rig, spoil):
    await rig.start()
    SPOILS[spoil](rig.person)
    await rig.sync.settle()
    assert rig.titles(SYSTEM) == TITLES
    assert (await rig.get("t1")).title == "title 1"


@pytest.mark.parametrize("tab", [INPUT, SYSTEM, CONFLICTS, RECEIPTS])
@simulated
async def test_a_deleted_tab_is_rebuilt(rig, tab):
    await start_with_a_conflict(rig)
    rig.person.delete_tab(tab)
    await rig.sync.settle()
    assert rig.titles(INPUT) == rig.titles(SYSTEM) == [TITLES[0], ("t1", "ours"), TITLES[2]]
    assert len(rig.person.records(CONFLICTS)) == 1
    assert RECEIPTS in rig.person.tabs() and RECEIPTS not in rig.person.tabs(hidden=False)
    rig.type("t0", "title", "typed afterwards")
    await rig.sync.settle()
    assert (await rig.get("t0")).title == "typed afterwards"


@pytest.mark.parametrize("in_the_gap", [False, True])
@pytest.mark.parametrize("switches", ["none", "restore-keeps-markers", "all"])
def test_a_restored_version_is_recorded_and_not_taken_for_edits(tmp_path, switches, in_the_gap):
    @simulated(switches=Switches.parse(switches))
    async def story(rig):
        await rig.start()
        version = rig.person.take_version()
        await rig.change("t1", title="newer")
        await rig.delete("t2")
        await rig.sync.settle()
        await rig.change("t0", size=7)
        if in_the_gap:
            rig.before_next_write(lambda: rig.person.restore(version))
        else:
            rig.person.restore(version)
        await rig.sync.settle()
        assert rig.titles(INPUT) == rig.titles(SYSTEM) == [TITLES[0], ("t1", "newer")]
        assert await rig.conflicts() == [("t1", "title", "title 1", "newer")]

    story(tmp_path)


@simulated
async def test_a_renamed_tab_and_a_column_of_ones_own_keep_working(rig):
    await rig.start()
    rig.person.insert_columns(INPUT, 1)
    rig.person.type(INPUT, 0, 1, "my notes")
    rig.type("t1", "my notes", "ask Friday")
    rig.person.type(INPUT, 0, "size", " Size")
    rig.person.rename_tab(INPUT, "Bob's tasks")
    await rig.change("t1", size=8)
    await rig.sync.settle()
    row = rig.row("t1", "Bob's tasks")
    assert (row["my notes"], row[" Size"]) == ("ask Friday", 8)
    assert INPUT not in rig.person.tabs()


@pytest.mark.parametrize("when", ["before a poll", "before our write", "after our write"])
@simulated
async def test_a_second_copy_of_the_last_batch_does_not_cover_up_a_restore(rig, when):
    def restore_and_repeat():
        rig.person.restore(version)
        rig.person.send(batches[-1])

    await rig.start()
    version, batches = rig.person.take_version(), []
    await rig.change("t1", title="newer")
    await rig.sync.settle()
    rig.emulator.after.append(lambda c: batches.append(c.json["requests"]) if c.is_write else None)
    await rig.change("t2", size=20)
    await rig.sync.settle()
    if when == "before a poll":
        restore_and_repeat()
    else:
        hooks = rig.emulator.before if when == "before our write" else rig.emulator.after
        rig.once(hooks, restore_and_repeat)
        await rig.change("t0", size=7)
    await rig.sync.settle()
    assert (await rig.get("t1")).title == rig.row("t1")["title"] == "newer"
    assert ("t1", "title", "title 1", "newer") in await rig.conflicts()


@simulated
async def test_a_late_batch_is_refused_although_a_restore_took_its_marker(rig):
    await rig.start()
    version, bodies = rig.person.take_version(), []
    rig.emulator.after.append(lambda call: bodies.append(call.body) if call.is_write else None)
    await rig.change("t1", title="newer")
    await rig.sync.settle()
    rig.person.restore(version)
    await rig.sync.settle()
    with pytest.raises(SheetsError, match="sheets-rejected"):
        await rig.client().batch_update(bodies[0])
