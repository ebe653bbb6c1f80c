"""Leaks in real runs. scripts/defects.py has the slower ones, and the slowdown."""

import subprocess
import sys

import pytest

from soakd.core.errors import Refusal
from soakd.soak.artifacts import RunDirectory
from soakd.soak.processes import Family, Usage
from soakd.soak.verify import read_summary
from tests.defects.drift_defects import FILE_LEAK, MEMORY_LEAK
from tests.defects.hunt import explained, hunt
from tests.soak.support import criteria, lines, soak


def test_a_file_leak_stops_the_run_and_no_resume_can_pass_it(tmp_path):
    assert hunt(FILE_LEAK, tmp_path) == (9, "file-leak")
    summary = read_summary(RunDirectory(tmp_path))
    assert (summary.status, summary.stop_reason) == ("failed", "drift-detected")
    assert "more open files each cycle" in (tmp_path / "summary.md").read_text()
    found = criteria(tmp_path)
    assert (found["drift of files"], found["drift of memory"]) == ("failed", "not run")
    assert found["history"] == "ok"
    explanation = explained(FILE_LEAK, tmp_path)
    assert not explanation.is_repeated
    assert "more open files" in explanation.lines[0]
    # As if the process had been killed before it wrote its verdict.
    (tmp_path / "summary.json").unlink()
    with pytest.raises(Refusal, match="file-leak"):
        soak(tmp_path, resume=True)


def test_a_preflight_catches_a_memory_leak_and_passes_a_healthy_store(tmp_path):
    healthy = soak(tmp_path / "healthy", duration_hours=6)
    if not lines(tmp_path / "healthy" / "resources.jsonl")[0].get("heapBytes"):
        pytest.skip("this libc does not tell how much of the heap is in use")
    assert healthy.status == "passed"
    assert [check.result for check in healthy.drift] == ["ok"] * 4 + ["not run"]
    assert healthy.drift[0].views == ["between-reopens", "repeated-work"]
    assert "failed" not in criteria(tmp_path / "healthy").values()
    assert hunt(MEMORY_LEAK, tmp_path / "leaking") == (69, "memory-leak")


GRANDCHILD = """
import os, sys, time
if os.fork():
    os.wait()
    sys.exit()
print(flush=True)
input()
kept = b"x" * 50_000_000, [open(os.devnull) for _ in range(20)]
until = time.process_time() + 0.05
while time.process_time() < until:
    pass
print(flush=True)
input()
"""


def test_a_target_s_own_process_is_measured_with_its_children():
    command = [sys.executable, "-c", GRANDCHILD]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        family = Family(process.pid)
        before, cpu_before = family.usage(), family.cpu_seconds()
        process.stdin.write(b"\n")
        process.stdin.flush()
        process.stdout.readline()
        after, cpu_after = family.usage(), family.cpu_seconds()
        process.communicate(b"\n")
    assert after.open_files - before.open_files == 20
    assert after.memory_bytes - before.memory_bytes > 45_000_000
    assert cpu_after - cpu_before >= 0.04
    assert family.usage() == Usage()
