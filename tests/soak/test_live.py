"""Live mode against the emulator, in virtual time."""

import asyncio
import json
import shutil
from itertools import pairwise

import anyio
import httpx
import pytest

from soakd.core.clock import epoch_seconds
from soakd.core.errors import Refusal
from soakd.core.virtual import EPOCH_START_SECONDS, run_virtual
from soakd.emulator import ApiError, Emulator, Person
from soakd.sheets import SheetsSettings
from soakd.soak import plan
from soakd.soak.live.cleanup import clean_up
from soakd.soak.options import RunOptions
from tests.emulator.discovery import check_call
from tests.soak.support import (
    SMALL,
    AfterCycle,
    contents,
    criteria,
    fast_builtin,
    lines,
    soak,
    sql,
    wrapping,
)
from tests.soak.test_tampering import CYCLES, change


class Sheet:
    def __init__(self, folder):
        self.emulator = Emulator()
        self.person = Person(self.emulator)
        self.environment = self.emulator.environment(folder / "key")

    def soak(self, path, hooks=None, **options):
        hooks = {"transport": self.emulator.transport(), **(hooks or {})}
        return soak(path, environment=self.environment, hooks=hooks, **SMALL | options)

    def clean_up(self, **options):
        settings = SheetsSettings.from_environment(self.environment)
        options, transport = RunOptions(**options), self.emulator.transport()
        return run_virtual(lambda: clean_up(options, settings, transport))

    def cut_off(self, start_seconds, end_seconds):
        def refuse(_):
            if start_seconds <= epoch_seconds() - EPOCH_START_SECONDS < end_seconds:
                raise ApiError(503, "The service is currently unavailable.")

        self.emulator.before.append(refuse)


@pytest.fixture
def sheet(tmp_path):
    return Sheet(tmp_path)


def test_a_live_run_probes_converges_reopens_and_matches_the_local_digest(sheet, tmp_path):
    sheet.emulator.before.append(check_call)
    summary = sheet.soak(tmp_path / "live", cycles=61, interval_seconds=0)
    assert (summary.status, summary.mode, summary.endpoint) == ("passed", "live", "other")
    assert (summary.probes.ok, summary.convergence.ok, summary.reopens.ok) == (6, 61, 1)
    served = sheet.emulator.counts["service"]
    assert (summary.sheets.reads, summary.sheets.writes) == (served.reads, served.writes)
    assert summary.sheets.throttled == 0
    assert sql(tmp_path / "live", "SELECT title FROM soak_tasks WHERE id = 'main0000020'") == [
        ("human-edit-c20",)
    ]
    assert summary.digest == soak(tmp_path / "local", cycles=61, **SMALL).digest
    results = criteria(tmp_path / "live")
    assert "failed" not in results.values() and results["live probes"] == "ok"
    secrets = [sheet.emulator.spreadsheet_id, sheet.emulator.key_info["client_email"]]
    for file in (tmp_path / "live").glob("*.*[!e]"):
        assert not any(secret.encode() in file.read_bytes() for secret in secrets)


def test_another_run_s_tabs_are_refused_until_they_are_cleaned_up(sheet, tmp_path):
    sheet.soak(tmp_path / "first", cycles=1)
    before = contents(tmp_path / "first")
    with pytest.raises(Refusal, match="--cleanup-only"):
        sheet.soak(tmp_path / "first", cycles=1)
    assert contents(tmp_path / "first") == before

    assert sheet.clean_up(tables="soak_tasks") == 3
    assert "SoakOrder_Input" in sheet.person.tabs() and "__soakd_receipts" in sheet.person.tabs()
    with pytest.raises(Refusal, match="--cleanup-only"):
        sheet.soak(tmp_path / "second", seed=2, cycles=1, tables="soak_tasks")

    sheet.clean_up(output_dir=str(tmp_path / "first"))
    assert sheet.person.tabs() == ["Sheet1"]
    assert sheet.soak(tmp_path / "second", seed=2, cycles=1).status == "passed"
    with pytest.raises(Refusal):
        sheet.clean_up(output_dir=str(tmp_path / "first"))


def test_a_spreadsheet_that_is_not_shared_is_refused(sheet, tmp_path):
    sheet.emulator.is_shared = False
    with pytest.raises(Refusal, match=r"[Ss]hare"):
        sheet.soak(tmp_path / "run", cycles=1)
    assert not list((tmp_path / "run").iterdir())


def test_a_url_without_a_key_is_never_a_local_run(sheet, tmp_path):
    del sheet.environment["GOOGLE_APPLICATION_CREDENTIALS"]
    with pytest.raises(Refusal, match="bad-key"):
        sheet.soak(tmp_path / "run", cycles=1)


def test_a_target_that_says_it_syncs_and_sends_nothing_fails(sheet, tmp_path):
    def builtin(**_):
        return lambda setup: fast_builtin()(type(setup)(setup.tables, setup.database_path))

    summary = sheet.soak(
        tmp_path / "run", {"builtin": builtin}, cycles=10, max_consecutive_failures=11
    )
    assert (summary.status, summary.convergence.failed, summary.probes.failed) == ("failed", 10, 1)
    last, found = lines(tmp_path / "run" / CYCLES)[-1], criteria(tmp_path / "run")
    # Each check ends with its own budget, however much of the run's is left.
    assert (last["probe"]["seconds"], last["convergence"]["seconds"]) == pytest.approx((120, 180))
    assert found["live probes"] == found["live convergence"] == "failed"


def test_the_observer_is_paced_and_reads_every_tab_in_one_request(sheet, tmp_path):
    def builtin(**_):
        return lambda setup: fast_builtin()(type(setup)(setup.tables, setup.database_path))

    calls = []
    sheet.emulator.before.append(lambda call: calls.append((epoch_seconds(), call)))
    sheet.soak(tmp_path / "run", {"builtin": builtin}, cycles=1)
    assert min(b[0] - a[0] for a, b in pairwise(calls)) == pytest.approx(2.5)
    assert str(calls[-1][1].query).count("_System") == 2


def test_an_accepted_edit_that_is_later_overwritten_fails_the_run(sheet, tmp_path):
    async def wrap(target, _):
        async def overwrite():
            fork = target.fork()
            await fork.update("soak_orders", "main0000010", {"status": "before-edit-c10"})
            await fork.flush()

        progress.act = lambda: tasks.append(asyncio.create_task(overwrite()))
        return target

    progress, tasks = AfterCycle(10, None), []
    options = {"cycles": 11, "interval_seconds": 10, "progress": progress}
    summary = sheet.soak(tmp_path / "run", wrapping(wrap), **options)
    assert (summary.status, summary.probes.ok, summary.convergence.failed) == ("failed", 1, 1)


def test_a_target_that_does_not_sync_is_refused(sheet, tmp_path):
    async def wrap(target, _):
        target.sheets = None
        return target

    with pytest.raises(Refusal, match="target-does-not-sync"):
        sheet.soak(tmp_path / "run", wrapping(wrap), cycles=1)


@pytest.mark.parametrize(
    ("start_seconds", "options"),
    [
        (0, {"cycles": 2}),
        (200, {"cycles": 5}),
        (200, {"cycles": 2}),
        (200, {"duration_hours": 0.1}),
        (2700, {"cycles": 11}),
    ],
    ids=["at start-up", "midway", "in the last cycle", "past the budget", "in a probe"],
)
def test_an_outage_is_waited_out_and_reported(sheet, tmp_path, start_seconds, options):
    sheet.cut_off(start_seconds, start_seconds + 600)
    summary = sheet.soak(tmp_path / "run", **options)
    assert (summary.status, summary.convergence.failed) == ("passed", 0)
    assert 150 < summary.unavailable_seconds < 900
    assert "failed" not in criteria(tmp_path / "run").values()


@pytest.mark.parametrize("start_seconds", [0, 200, 2700])
def test_an_outage_beyond_its_allowance_fails_the_run(sheet, tmp_path, start_seconds):
    sheet.cut_off(start_seconds, 1e9)
    summary = sheet.soak(tmp_path / "run", outage_minutes=10)
    assert (summary.status, summary.stop_reason) == ("failed", "sheets-unavailable")
    assert summary.elapsed_seconds < start_seconds + 1500


def test_a_run_that_ends_in_an_outage_does_not_pass(sheet, tmp_path):
    sheet.cut_off(200, 1e9)
    summary = sheet.soak(tmp_path / "run", cycles=2)
    assert (summary.status, summary.final_check.reason) == ("failed", "sheets-unavailable")
    assert summary.unavailable_seconds > 20 * 60


def test_the_last_cycle_gets_180_seconds_past_the_budget_and_no_more(sheet, tmp_path):
    def refuse_the_sync(call):
        if call.name == "batchUpdate" and epoch_seconds() - EPOCH_START_SECONDS > 100:
            raise ApiError(503, "The service is currently unavailable.")

    sheet.emulator.before.append(refuse_the_sync)
    summary = sheet.soak(tmp_path / "run", duration_hours=0.1)
    assert (summary.status, summary.cycles, summary.convergence.failed) == ("failed", 2, 1)
    assert 360 + 100 < summary.elapsed_seconds <= 360 + 180
    assert lines(tmp_path / "run" / CYCLES)[-1]["convergence"]["differences"]["missing"] > 0


def test_a_reopen_gets_none_of_the_last_cycle_s_grace(sheet, tmp_path, monkeypatch):
    async def wrap(target, opening):
        if opening == 2:
            await anyio.sleep(openings[0] + 360 + 60 - epoch_seconds())
        openings.append(epoch_seconds())
        return target

    openings = []
    monkeypatch.setattr(plan, "REOPEN_EVERY_CYCLES", 2)
    summary = sheet.soak(tmp_path / "run", wrapping(wrap), duration_hours=0.1, interval_seconds=280)
    assert (summary.stop_reason, summary.cycles) == ("deadline-expired", 2)
    assert 360 < summary.elapsed_seconds < 360 + 180 and len(openings) == 2


def test_people_can_be_asked_for_in_a_live_run(sheet, tmp_path):
    summary = sheet.soak(tmp_path / "run", cycles=12, interval_seconds=0, faults="people")
    assert (summary.status, summary.faults_never_fired) == ("passed", [])
    assert len(summary.faults) > 20 and "restore-version" not in summary.faults
    with pytest.raises(Refusal, match="needs --simulate"):
        sheet.soak(tmp_path / "other", faults="crash")


def test_a_resume_needs_the_same_spreadsheet(sheet, tmp_path):
    sheet.soak(tmp_path / "run", cycles=1)
    with pytest.raises(Refusal, match="mode-conflict"):
        soak(tmp_path / "run", resume=True)
    sheet.environment["SOAKD_SYNC_SPREADSHEET_URL"] = Emulator(seed=1).spreadsheet_url
    with pytest.raises(Refusal, match="spreadsheet-conflict"):
        sheet.soak(tmp_path / "run", resume=True)


def test_a_finished_run_gives_its_verdict_again_and_leaves_the_spreadsheet_alone(sheet, tmp_path):
    first = sheet.soak(tmp_path / "run", cycles=1)
    sheet.clean_up()
    again = sheet.soak(tmp_path / "run", resume=True)
    assert (again.status, again.digest, sheet.person.tabs()) == ("passed", first.digest, ["Sheet1"])
    assert "failed" not in criteria(tmp_path / "run").values()


def test_an_extension_that_the_spreadsheet_refuses_keeps_the_verdict(sheet, tmp_path):
    sheet.soak(tmp_path / "run", cycles=1)
    sheet.emulator.is_shared = False
    with pytest.raises(Refusal, match="sheets-forbidden"):
        sheet.soak(tmp_path / "run", resume=True, extend_hours=1)
    assert "failed" not in criteria(tmp_path / "run").values()


def test_a_typed_value_whose_reply_is_lost_is_no_lost_write(sheet, tmp_path):
    lost = []

    def lose_the_reply(call):
        if b'"updateCells"' in call.body and len(call.json["requests"]) == 1:
            lost.append(call)
            raise httpx.ReadError("cut")

    sheet.emulator.after.append(lose_the_reply)
    summary = sheet.soak(tmp_path / "run", cycles=9, interval_seconds=0, faults="edit-in-gap")
    assert (summary.first_failure, summary.status, len(lost)) == (None, "passed", 9)


def test_one_failed_write_of_the_last_tidying_is_no_failure(sheet, tmp_path):
    refused = []

    def refuse_once(call):
        if b"clearBasicFilter" in call.body and not refused:
            refused.append(call)
            raise ApiError(503, "The service is currently unavailable.")

    sheet.emulator.before.append(refuse_once)
    summary = sheet.soak(tmp_path / "run", cycles=1, faults="filter")
    assert (summary.status, len(refused)) == ("passed", 1)


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    path = tmp_path_factory.mktemp("probed")
    assert soak(path, simulate=True, cycles=10, interval_seconds=0, **SMALL).probes.ok == 1
    return path


def undo_edit(path):
    sql(path, "UPDATE soak_orders SET status = 'before-edit-c10' WHERE id = 'main0000010'")


def fail_probe(path):
    """With every counter adjusted to match."""
    failed = {"operations__total": lambda n: n + 1, "operations__failures": 1}
    probe = {"probe__status": "failed", "probe__reason": "edit-not-accepted"}
    change(CYCLES, 9, failures=[{"step": "probe", "reason": "x"}], **probe, **failed)(path)
    change("state.json", probes__ok=0, probes__failed=1, failedCyclesInARow=1, **failed)(path)


@pytest.mark.parametrize(
    ("tamper", "reason"),
    [
        (undo_edit, "probe-unproven"),
        (fail_probe, "row-changed"),
        (change(CYCLES, 9, probe__table="soak_tasks"), "probe-forged"),
        (change(CYCLES, 9, probe__field="customer_key"), "probe-forged"),
        (change(CYCLES, 9, probe={"status": "skipped", "reason": "local-mode"}), "probe-forged"),
        (change(CYCLES, 9, probe__reason="edit-not-accepted"), "probe-forged"),
        (change(CYCLES, 3, convergence__status="failed"), "convergence-forged"),
        (change(CYCLES, 3, convergence__status="skipped"), "convergence-forged"),
        (lambda path: shutil.rmtree(path / "simulated-sheet"), "sheet-missing"),
    ],
)
def test_tampering_with_live_evidence_is_refused(probed, tmp_path, tamper, reason):
    path = shutil.copytree(probed, tmp_path / "run")
    tamper(path)
    before = contents(path)
    with pytest.raises(Refusal, match=reason):
        soak(path, resume=True)
    assert contents(path) == before
    assert json.loads((path / "state.json").read_bytes())["resumes"] == 0
