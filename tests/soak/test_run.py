"""Budgets, failure counting, reopens and the ends of a run."""

import errno
import json

import anyio
import pytest

from soakd.core.errors import Refusal
from soakd.core.progress import Progress
from soakd.core.virtual import virtual_loop
from soakd.soak.targets.protocol import FEATURES, TargetLost
from soakd.store import StoreError
from tests.soak.support import (
    SMALL,
    AfterCycle,
    UnsyncedDisk,
    criteria,
    intercepting,
    interrupt,
    lines,
    soak,
    sql,
    wrapping,
)

TINY = {"actors": 1, "operations_per_actor": 1, "tables": "soak_tasks"}


def test_a_default_run_passes_and_is_accepted(tmp_path):
    summary = soak(tmp_path, cycles=60)
    operations = summary.operations
    assert (summary.status, summary.stop_reason) == ("passed", "cycle-budget-reached")
    assert operations.total == 60 * 4 * 20 == operations.ok + operations.expected_errors
    assert summary.queries.selective_share > 0.6
    assert (summary.probes.skipped, summary.convergence.skipped) == (6, 60)
    for table, count in summary.table_rows.items():
        assert sql(tmp_path, f"SELECT count(*) FROM {table}") == [(count,)]
    results = criteria(tmp_path)
    assert "failed" not in results.values()
    assert (results["reopens"], results["live probes"]) == ("ok", "not run")


def test_the_wait_between_cycles_ends_at_the_deadline(tmp_path):
    summary = soak(tmp_path, duration_hours=0.2, **SMALL)
    assert (summary.stop_reason, summary.cycles) == ("duration-budget-reached", 3)
    assert summary.elapsed_seconds == pytest.approx(720)
    assert criteria(tmp_path)["reopens"] == "not run"


def test_one_operation_touches_one_entity(tmp_path):
    soak(tmp_path, cycles=3, actors=1, operations_per_actor=1)
    for record in lines(tmp_path / "cycles.jsonl"):
        assert sum(name.startswith("Soak") for name in record["tablesTouched"]) == 1
        assert sum(name.startswith("soak_") for name in record["tablesTouched"]) == 6


@pytest.mark.parametrize("cycle", [1, 3], ids=["midway", "after the last cycle"])
@pytest.mark.parametrize(
    "statement",
    ["DELETE FROM soak_tasks", "UPDATE soak_tasks SET due_at = '2001-01-01T00:00:00.000Z'"],
)
def test_a_row_changed_behind_its_back_fails_the_run(tmp_path, cycle, statement):
    meddler = AfterCycle(cycle, lambda: sql(tmp_path, f"{statement} WHERE id = 'main0000001'"))
    assert soak(tmp_path, cycles=3, progress=meddler, **SMALL).exit_code == 1
    assert criteria(tmp_path)["operations"] == "failed"
    with pytest.raises(Refusal):
        soak(tmp_path, resume=True)


def failing(times, error=ConnectionError, *, after_working=False, skip=0):
    calls = []

    async def replacement(original, *arguments):
        calls.append(1)
        if not skip < len(calls) <= skip + times:
            return await original(*arguments)
        if after_working:
            await original(*arguments)
        raise error("target-died", "secret-text")

    return replacement


@pytest.mark.parametrize("after_working", [False, True])
def test_an_operation_that_raised_is_retried_to_the_same_digest(tmp_path, after_working):
    clean = soak(tmp_path / "clean", cycles=2, **SMALL)
    hooks = intercepting("flush", failing(1, after_working=after_working))
    summary = soak(tmp_path / "flaky", cycles=2, hooks=hooks, **SMALL)
    assert (summary.status, summary.operations.retries) == ("passed", 1)
    assert summary.digest == clean.digest


@pytest.mark.parametrize(("times", "status"), [(3, "passed"), (4, "failed")])
def test_there_are_three_retries(tmp_path, times, status):
    summary = soak(tmp_path, cycles=1, hooks=intercepting("find", failing(times)), **SMALL)
    assert (summary.status, summary.operations.retries) == (status, 3)
    assert not any(b"secret-text" in file.read_bytes() for file in tmp_path.iterdir())


def miscounting(times):
    left = [times]

    async def replacement(original, *arguments):
        rows, total = await original(*arguments)
        left[0] -= 1
        return rows, total + (left[0] >= 0)

    return intercepting("find_and_count", replacement)


def test_a_wrong_answer_fails_at_once(tmp_path):
    summary = soak(tmp_path, cycles=3, hooks=miscounting(1), **SMALL)
    assert (summary.status, summary.cycles) == ("failed", 3)
    assert (summary.operations.failures, summary.operations.retries) == (1, 0)
    assert summary.first_failure.failure.reason == "query-mismatch"
    assert soak(tmp_path, resume=True, extend_hours=0.1).status == "failed"


def test_failed_operations_in_a_row_stop_the_run_mid_cycle(tmp_path):
    hooks = intercepting("find", failing(1000))
    summary = soak(tmp_path, hooks=hooks, max_consecutive_failures=2, **SMALL)
    assert (summary.stop_reason, summary.cycles) == ("max-consecutive-failures", 1)
    assert summary.operations.failures == summary.operations.total == 2 + 1
    with pytest.raises(Refusal, match="abort-unprovable"):
        soak(tmp_path, resume=True)


def test_failed_cycles_in_a_row_stop_the_run(tmp_path):
    summary = soak(tmp_path, hooks=miscounting(1000), **SMALL)
    assert (summary.stop_reason, summary.cycles) == ("max-consecutive-failures", 5)


def test_a_target_that_is_lost_or_hangs_ends_the_run(tmp_path):
    lost = soak(tmp_path / "a", hooks=intercepting("find", failing(1, TargetLost)), **SMALL)
    hung = soak(tmp_path / "b", hooks=intercepting("find", lambda *_: anyio.sleep(1e6)), **SMALL)
    assert (lost.status, lost.stop_reason, lost.operations.retries) == ("failed", "target-lost", 0)
    assert hung.first_failure.failure.reason == "operation-timeout"


def test_a_failure_in_an_interrupted_cycle_is_kept(tmp_path):
    seen = []

    async def wrong_then_interrupted(original, *arguments):
        seen.append(1)
        if len(seen) == 2:
            await interrupt()
        return [], -1

    hooks = intercepting("find_and_count", wrong_then_interrupted)
    summary = soak(tmp_path, cycles=2, hooks=hooks, **SMALL)
    assert (summary.status, summary.exit_code, summary.cycles) == ("interrupted", 143, 0)
    resumed = soak(tmp_path, resume=True)
    assert (resumed.status, resumed.cycles, resumed.operations.failures) == ("failed", 2, 1)
    assert resumed.recovery.reason == "interrupted-cycle-reconciled"


def closing_badly(opening, times, *, open_seconds=0):
    async def wrap(target, number):
        if number == opening:
            await anyio.sleep(open_seconds)
            close, left = target.close, [times]

            async def failing_close():
                await close()
                left[0] -= 1
                if left[0] >= 0:
                    raise OSError("secret-text")

            target.close = failing_close
        return target

    return wrapping(wrap)


def test_a_close_that_fails_once_is_retried(tmp_path):
    assert soak(tmp_path, cycles=1, hooks=closing_badly(1, 1), **SMALL).status == "passed"


def test_a_close_that_keeps_failing_fails_the_run_and_blocks_resume(tmp_path):
    summary = soak(tmp_path, cycles=1, hooks=closing_badly(1, 2), **SMALL)
    assert (summary.status, summary.operations.failures) == ("failed", 1)
    assert summary.cleanup.reason == "runtime-close-failed"
    assert criteria(tmp_path)["artifacts"] == "ok"
    with pytest.raises(Refusal, match="run-failed"):
        soak(tmp_path, resume=True)


def test_a_replacement_that_cannot_open_stops_the_run(tmp_path):
    async def wrap(target, opening):
        if opening == 2:
            await target.close()
            raise RuntimeError
        return target

    summary = soak(tmp_path, cycles=61, hooks=wrapping(wrap), **SMALL)
    assert (summary.status, summary.stop_reason, summary.cycles) == ("failed", "reopen-failed", 60)
    assert lines(tmp_path / "cycles.jsonl")[-1]["abort"] == "reopen-cleanup-failed"
    resumed = soak(tmp_path, resume=True)
    assert (resumed.status, resumed.cycles) == ("failed", 61)


def test_a_reopen_closes_the_old_runtime_first_and_no_late_start_is_left_open(tmp_path):
    def logging(events, open_seconds):
        async def wrap(target, _):
            events.append("open")
            await anyio.sleep(open_seconds)
            close = target.close
            target.close = lambda: events.append("close") or close()
            return target

        return wrapping(wrap)

    reopened, late = [], []
    soak(tmp_path / "a", cycles=60, hooks=logging(reopened, 0), **TINY)
    soak(tmp_path / "b", duration_hours=0.01, hooks=logging(late, 40), **TINY)
    assert (reopened, late) == (["open", "close"] * 2, ["open", "close"])


def test_an_old_runtime_that_will_not_close_stops_the_run_at_its_reopen(tmp_path):
    summary = soak(tmp_path, cycles=61, hooks=closing_badly(1, 2), **TINY)
    assert (summary.status, summary.stop_reason, summary.cycles) == ("failed", "reopen-failed", 60)


def test_a_reopen_that_loses_a_row_records_the_count_that_it_saw(tmp_path):
    async def wrap(target, opening):
        if opening == 2:
            sql(tmp_path, "DELETE FROM soak_tasks WHERE id = 'main0000002'")
        return target

    rows = soak(tmp_path, cycles=60, hooks=wrapping(wrap), **TINY).table_rows["soak_tasks"]
    reopen = lines(tmp_path / "cycles.jsonl")[-1]["reopen"]
    assert (reopen["status"], reopen["counts"]) == ("failed", {"soak_tasks": rows - 1})
    found = criteria(tmp_path)
    assert (found["reopens"], found["history"]) == ("failed", "ok")


def test_a_local_cycle_that_has_begun_may_end_after_the_budget(tmp_path):
    async def slowly(original, *arguments):
        await anyio.sleep(10)
        return await original(*arguments)

    summary = soak(tmp_path, duration_hours=0.01, hooks=intercepting("flush", slowly), **TINY)
    assert (summary.status, summary.cycles) == ("passed", 1)
    assert summary.elapsed_seconds > 36


def test_a_failure_is_recorded_with_the_store_s_code_and_a_sample_with_each_gauge(tmp_path):
    async def refuse(*_):
        raise StoreError("database-damaged", "secret-text")

    soak(tmp_path, cycles=1, hooks=intercepting("find_one", refuse))
    failed = [turn for turn in lines(tmp_path / "operations.jsonl") if turn["status"] == "failed"]
    assert {(t["reason"], t["code"]) for t in failed} == {("unexpected-throw", "database-damaged")}
    (sample,) = lines(tmp_path / "resources.jsonl")
    assert all(sample[name] > 0 for name in ("rssBytes", "heapBlocks", "dbBytes", "uptimeSeconds"))


def test_a_reopen_that_loses_content_but_no_count_fails(tmp_path):
    async def wrap(target, opening):
        if opening == 2:
            sql(tmp_path, "UPDATE soak_tasks SET title = 'x' WHERE id = 'main0000002'")
        return target

    summary = soak(tmp_path, cycles=60, hooks=wrapping(wrap), **SMALL)
    reopen = lines(tmp_path / "cycles.jsonl")[-1]["reopen"]
    assert reopen == {"status": "failed", "scan": "failed", "counts": summary.table_rows}
    assert criteria(tmp_path)["reopens"] == "failed"


def test_a_start_that_ends_after_the_budget_fails(tmp_path):
    hooks = closing_badly(1, 0, open_seconds=40)
    summary = soak(tmp_path, duration_hours=0.01, hooks=hooks, **SMALL)
    assert (summary.status, summary.startup.reason) == ("failed", "deadline_expired")


def test_a_late_replacement_is_closed_and_its_failure_to_close_is_told(tmp_path):
    hooks = closing_badly(2, 2, open_seconds=100)
    summary = soak(tmp_path, duration_hours=1, interval_seconds=60, hooks=hooks, **SMALL)
    assert (summary.stop_reason, summary.cycles) == ("deadline-expired", 60)
    assert summary.replacement_cleanup.reason == "replacement-close-failed"


def test_no_reopen_is_begun_in_the_budget_s_last_moment(tmp_path):
    hooks = closing_badly(2, 0, open_seconds=1)
    summary = soak(tmp_path, duration_hours=1, interval_seconds=61.01, hooks=hooks, **SMALL)
    assert (summary.status, summary.cycles) == ("passed", 59)


@pytest.mark.parametrize("name", ["collected-log.txt", "summary.md", "summary.json"])
def test_a_final_artifact_that_cannot_be_written_fails_the_run(tmp_path, name):
    class Refusing(UnsyncedDisk):
        def rename(self, source, destination):
            if destination.name == name:
                raise OSError(errno.EIO, "Input/output error")
            super().rename(source, destination)

    summary = soak(tmp_path, cycles=1, hooks={"disk": Refusing()}, **SMALL)
    assert (summary.status, summary.stop_reason) == ("failed", "artifact-write-failed")
    assert json.loads((tmp_path / "state.json").read_bytes())["finalization"]["status"] == "failed"
    assert not any(b"passed" in file.read_bytes() for file in tmp_path.glob("summary.*"))
    with pytest.raises(Refusal, match="run-failed"):
        soak(tmp_path, resume=True)


@pytest.mark.parametrize("writes_left", range(2, 16))
def test_a_disk_that_fills_never_gives_a_pass(tmp_path, writes_left):
    notices = []

    class Filling(UnsyncedDisk, Progress):
        left = writes_left

        def write(self, descriptor, data):
            self.left -= bool(data)
            super().write(descriptor, data if self.left >= 0 else data[:7])
            if self.left < 0:
                raise OSError(errno.ENOSPC, "No space left on device")

        def notice(self, text):
            notices.append(text)

    disk = Filling()
    summary = soak(tmp_path, cycles=2, hooks={"disk": disk}, progress=disk, **SMALL)
    assert summary.status == "failed"
    assert len(notices) == 1 and "No space left on device" in notices[0]
    assert soak(tmp_path, resume=True).status == "passed"


def test_what_a_target_lacks_is_left_out_and_reported(tmp_path):
    async def wrap(target, _):
        target.lacks = set(FEATURES)
        return target

    summary = soak(tmp_path, cycles=5, hooks=wrapping(wrap))
    assert (summary.status, summary.skipped_checks) == ("passed", sorted(FEATURES))
    assert not any("transaction" in turn["kind"] for turn in lines(tmp_path / "operations.jsonl"))
    assert criteria(tmp_path)["determinism"] == "ok"
    with pytest.raises(Refusal, match="option-conflict"):
        soak(tmp_path, resume=True)


@pytest.mark.parametrize("jump_seconds", [8 * 3600, -3600], ids=["asleep", "clock set back"])
def test_a_jump_of_the_clock_is_not_soak_time(tmp_path, jump_seconds):
    def jump():
        virtual_loop().epoch_start_seconds += jump_seconds

    summary = soak(tmp_path, duration_hours=1, progress=AfterCycle(2, jump), **SMALL)
    assert (summary.status, summary.cycles) == ("passed", 12)
    assert summary.elapsed_seconds == pytest.approx(3600)


def test_a_fork_that_hangs_in_its_last_close_fails_the_run(tmp_path):
    is_over = []

    async def hang_once(original):
        await anyio.sleep(is_over.pop() if is_over else 0)
        await original()

    ending, hooks = AfterCycle(1, lambda: is_over.append(1e6)), intercepting("close", hang_once)
    summary = soak(tmp_path, cycles=1, hooks=hooks, progress=ending, **SMALL)
    assert (summary.status, summary.final_check.reason) == ("failed", "operation-timeout")


def test_a_target_that_never_answers_is_refused_in_plain_words(tmp_path):
    with pytest.raises(Refusal, match="cannot read the target: it did not answer in time"):
        soak(tmp_path, hooks=intercepting("count", lambda *_: anyio.sleep(1e6)))
