"""The check for small leaks, in runs that are cut down to reach it soon."""

import asyncio
import json
import os
import signal
from collections import deque

import anyio
import pytest

from examples.stores import plain_sqlite
from soakd.core.errors import Refusal
from soakd.soak.drift import repetition
from soakd.soak.summary import caveats
from tests.soak.support import AfterCycle, criteria, intercepting, interrupt, lines, soak

OPTIONS = {"cycles": 2, "tables": "soak_tasks"}


@pytest.fixture(autouse=True)
def _shortened(monkeypatch):
    monkeypatch.setattr(repetition, "JUDGED_CYCLES_MIN", 2)
    monkeypatch.setattr(repetition, "STRIDES", (1, 4))
    # So few rounds do not outweigh what libraries drop only now and then.
    monkeypatch.setitem(repetition.GROWTH_MIN, "heap_blocks", 100)
    monkeypatch.setitem(repetition.GROWTH_MIN, "heap_bytes", 16_000)


def soak_with(path, method, after_the_cycles):
    """`await after_the_cycles()` follows each call of `method` in the repeated work."""
    is_over = []

    async def replacement(original, *arguments):
        answer = await original(*arguments)
        if is_over:
            await after_the_cycles()
        return answer

    ending = AfterCycle(2, lambda: is_over.append(True))
    return soak(path, hooks=intercepting(method, replacement), progress=ending, **OPTIONS)


def keeping(kept):
    async def keep():
        kept.append([object() for _ in range(300)])

    return keep


@pytest.mark.parametrize("method", ["count", "flush", "delete", "close"])
def test_a_leak_in_any_call_fails_the_run_for_good(tmp_path, method):
    summary = soak_with(tmp_path, method, keeping([]))
    assert (summary.stop_reason, summary.leak.reason) == ("drift-detected", "memory-leak")
    assert summary.drift[0].leak.view == "repeated-work"
    found = criteria(tmp_path)
    assert (found["drift of memory"], found["history"], found["rows"]) == ("failed", "ok", "ok")
    with pytest.raises(Refusal, match="memory-leak"):
        soak(tmp_path, resume=True)


def test_a_buffer_that_fills_gets_a_longer_look_and_passes(tmp_path):
    summary = soak_with(tmp_path, "delete", keeping(deque(maxlen=9)))
    assert (summary.status, summary.drift[0].views) == ("passed", ["repeated-work"])
    assert json.loads((tmp_path / "state.json").read_bytes())["repetition"]["rounds"] == 4 + 4 + 16


def test_what_expires_after_a_minute_is_no_leak(tmp_path):
    recent = deque()

    async def remember():
        recent.append((anyio.current_time(), [object() for _ in range(300)]))
        while recent[0][0] < anyio.current_time() - 60:
            recent.popleft()

    assert soak_with(tmp_path, "delete", remember).status == "passed"


@pytest.mark.parametrize(("stored_bytes", "status"), [(50_000, "passed"), (5000, "failed")])
def test_a_page_cache_may_grow_with_the_database(tmp_path, stored_bytes, status):
    cache = []

    async def audit():
        cache.append(bytes(50_000))
        with (tmp_path / "soak.sqlite-journal").open("ab") as file:
            file.write(bytes(stored_bytes))

    summary = soak_with(tmp_path, "delete", audit)
    if not lines(tmp_path / "resources.jsonl")[0].get("heapBytes"):
        pytest.skip("this libc does not tell how much of the heap is in use")
    assert summary.status == status


def test_a_slow_target_is_not_taken_for_one_that_hangs(tmp_path):
    summary = soak_with(tmp_path, "find", lambda: anyio.sleep(30))
    assert (summary.status, summary.drift[0].result) == ("passed", "not run")
    assert summary.elapsed_seconds < repetition.SECONDS_MAX + 60
    assert soak_with(tmp_path, "find", anyio.sleep_forever).status == "failed"


def soak_without_waits(path, monkeypatch, at_each_flush):
    """On a target that never gives way to the event loop."""
    flush = plain_sqlite.Fork.flush

    async def replacement(fork):
        await flush(fork)
        at_each_flush()

    ending = AfterCycle(2, lambda: monkeypatch.setattr(plain_sqlite.Fork, "flush", replacement))
    target = "python:examples.stores.plain_sqlite:Database"
    return soak(path, target=target, progress=ending, **OPTIONS)


def test_a_target_s_background_tasks_get_their_turn(tmp_path, monkeypatch):
    summary = soak_without_waits(
        tmp_path, monkeypatch, lambda: asyncio.create_task(asyncio.sleep(0))
    )
    assert summary.status == "passed"
    # With no more than the first look, which a pile of tasks would have prolonged.
    assert json.loads((tmp_path / "state.json").read_bytes())["repetition"]["rounds"] == 4 + 4


def test_a_signal_stops_the_rounds_of_a_target_that_never_waits(tmp_path, monkeypatch):
    flushes = []

    def stop():
        flushes.append(os.kill(os.getpid(), signal.SIGTERM))

    assert soak_without_waits(tmp_path, monkeypatch, stop).status == "interrupted"
    assert len(flushes) <= 2


def test_a_target_that_keeps_raising_fails_the_run(tmp_path):
    async def fail():
        raise ConnectionError

    assert soak_with(tmp_path, "flush", fail).final_check.reason == "repeated-work-failed"


def test_a_pass_tells_of_rounds_that_raised(tmp_path):
    errors = [ConnectionError, ConnectionError]

    async def fail_twice():
        if errors:
            raise errors.pop()

    summary = soak_with(tmp_path, "flush", fail_twice)
    assert summary.status == "passed"
    assert "an error cut short 2 rounds of the repeated work" in caveats(summary)
    assert criteria(tmp_path)["history"] == "ok"


def test_a_run_stopped_inside_a_round_resumes_to_the_same_digest(tmp_path):
    assert soak_with(tmp_path / "cut", "delete", interrupt).status == "interrupted"
    resumed = soak(tmp_path / "cut", resume=True)
    assert (resumed.status, resumed.drift[0].result) == ("passed", "ok")
    assert resumed.digest == soak(tmp_path / "whole", simulate=True, **OPTIONS).digest


def test_a_target_too_slow_for_a_verdict_is_not_called_ok(tmp_path, monkeypatch):
    monkeypatch.setattr(repetition, "SECONDS_MAX", 0)
    summary = soak(tmp_path, **OPTIONS)
    assert (summary.status, summary.drift[0].result) == ("passed", "not run")
