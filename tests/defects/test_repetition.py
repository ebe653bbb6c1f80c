"""The check for small leaks, in runs that are cut down to reach it soon."""

import json
from collections import deque

import pytest

from soakd.core.errors import Refusal
from soakd.soak.drift import repetition
from tests.soak.support import AfterCycle, criteria, intercepting, interrupt, soak

OPTIONS = {"cycles": 2, "tables": "soak_tasks"}


@pytest.fixture(autouse=True)
def _shortened(monkeypatch):
    monkeypatch.setattr(repetition, "JUDGED_CYCLES_MIN", 2)
    monkeypatch.setattr(repetition, "STRIDES", (1, 4))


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


def test_a_target_that_keeps_raising_fails_the_run(tmp_path):
    async def fail():
        raise ConnectionError

    assert soak_with(tmp_path, "flush", fail).final_check.reason == "repeated-work-failed"


def test_a_run_stopped_inside_a_round_resumes_to_the_same_digest(tmp_path):
    assert soak_with(tmp_path / "cut", "delete", interrupt).status == "interrupted"
    resumed = soak(tmp_path / "cut", resume=True)
    assert (resumed.status, resumed.drift[0].result) == ("passed", "ok")
    assert resumed.digest == soak(tmp_path / "whole", simulate=True, **OPTIONS).digest


def test_a_target_too_slow_for_a_verdict_is_not_called_ok(tmp_path, monkeypatch):
    monkeypatch.setattr(repetition, "SECONDS_MAX", 0)
    summary = soak(tmp_path, **OPTIONS)
    assert (summary.status, summary.drift[0].result) == ("passed", "not run")
