"""`--cleanup-only` removes a run's tabs, and no other run's."""

import shutil

import httpx
import pytest

from soakd.core.errors import Refusal
from soakd.sheets import SheetsSettings
from soakd.soak import launch
from soakd.soak.artifacts import RunDirectory
from soakd.soak.targets.protocol import SheetLayout
from tests.soak.support import SMALL, fast_builtin, soak
from tests.soak.test_live import Sheet
from tests.soak.whole_tab_sync import WholeTabSync

LAYOUT = SheetLayout("db {table}", "db {table}", other_tabs=["db log"])


@pytest.fixture
def sheet(tmp_path):
    return Sheet(tmp_path)


@pytest.fixture
def soak_outside(sheet, monkeypatch):
    """Soaks a store that syncs by itself, to tabs with names of its own."""

    async def factory(setup):
        local = type(setup)(setup.tables, setup.database_path)
        settings = SheetsSettings.from_environment(sheet.environment)
        target = WholeTabSync(await fast_builtin()(local), setup, LAYOUT)
        return await target.started(settings, sheet.emulator.transport())

    monkeypatch.setattr(launch, "load_target", lambda _: factory)
    return lambda path: sheet.soak(path, cycles=1, target="python:their:store")


def test_a_directory_that_is_not_the_run_s_removes_nothing(sheet, tmp_path):
    sheet.soak(tmp_path / "live", cycles=1)
    soak(tmp_path / "local", cycles=1, **SMALL)
    (tmp_path / "empty").mkdir()
    shutil.copytree(tmp_path / "live", tmp_path / "bare", ignore=shutil.ignore_patterns("soak.*"))
    tabs = sheet.person.tabs()
    for name, code in {
        "lvie": "state-missing",
        "empty": "state-missing",
        "local": "spreadsheet-conflict",
        "bare": "spreadsheet-in-use",
    }.items():
        with pytest.raises(Refusal, match=code):
            sheet.clean_up(output_dir=str(tmp_path / name))
    with RunDirectory(tmp_path / "live").locked(), pytest.raises(Refusal, match="directory-in-use"):
        sheet.clean_up(output_dir=str(tmp_path / "live"))
    assert sheet.person.tabs() == tabs


def test_a_run_cut_off_before_its_state_can_be_cleaned_up(sheet, tmp_path):
    sheet.soak(tmp_path / "run", cycles=1)
    (tmp_path / "run/state.json").unlink()
    sheet.clean_up(output_dir=str(tmp_path / "run"))
    assert sheet.person.tabs() == ["Sheet1"]


def test_an_outside_target_s_tabs_are_noticed_and_removed(sheet, soak_outside, tmp_path):
    assert soak_outside(tmp_path / "first").status == "passed"
    with pytest.raises(Refusal, match="--cleanup-only"):
        soak_outside(tmp_path / "second")
    assert sheet.clean_up(tables="soak_tasks") == 1
    assert sorted(sheet.person.tabs()) == ["Sheet1", "db log", "db soak_orders"]
    assert sheet.clean_up(output_dir=str(tmp_path / "first")) == 2

    assert soak_outside(tmp_path / "second").status == "passed"
    with pytest.raises(Refusal, match="spreadsheet-in-use"):
        sheet.clean_up(output_dir=str(tmp_path / "first"))
    assert (sheet.clean_up(), sheet.person.tabs()) == (3, ["Sheet1"])


def test_a_tab_that_was_there_before_the_run_is_kept(sheet, soak_outside, tmp_path):
    sheet.person.rename_tab("Sheet1", "DB log")
    soak_outside(tmp_path / "run")
    assert (sheet.clean_up(), sheet.person.tabs()) == (2, ["DB log"])


def test_a_claim_whose_reply_is_lost_still_holds(sheet, soak_outside, tmp_path):
    lost = []

    def lose_the_reply(call):
        if b"soakd-run" in call.body:
            lost.append(call)
            raise httpx.ReadError("cut")

    sheet.emulator.after.append(lose_the_reply)
    assert (soak_outside(tmp_path / "run").status, len(lost)) == ("passed", 1)
    assert sheet.clean_up(output_dir=str(tmp_path / "run")) == 3
