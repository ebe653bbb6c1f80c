"""Simulated runs, their faults, and the swarm."""

import json
import os
import shlex
import signal
import subprocess
import sys

import pytest

from soakd.cli.main import execute
from soakd.core.progress import Progress
from soakd.emulator import Person
from soakd.soak.faults.names import NAMES
from soakd.soak.swarm import SwarmOptions, command_of, swarm
from soakd.soak.wiring import Hooks
from tests.soak.support import SMALL, AfterCycle, criteria, soak

SHORT = {"simulate": True, "interval_seconds": 30, **SMALL}


def test_every_fault_fires_and_the_digest_is_the_local_one(tmp_path):
    summary = soak(tmp_path / "run", cycles=20, faults="all", **SHORT)
    assert (summary.status, summary.mode, summary.faults_never_fired) == ("passed", "simulated", [])
    assert summary.faults.keys() == set(NAMES)
    assert summary.unavailable_seconds > 300
    assert summary.digest == soak(tmp_path / "local", cycles=20, **SMALL).digest
    results = criteria(tmp_path / "run")
    assert (results["simulated probes"], results["live probes"]) == ("ok", "not run")
    assert "failed" not in results.values()


def test_a_simulation_ignores_the_sync_s_variables(tmp_path):
    environment = {"SOAKD_SYNC_RATE_LIMIT_INTERVAL_MS": "x", "SOAKD_SYNC_SPREADSHEET_URL": "x"}
    summary = soak(tmp_path, simulate=True, cycles=1, environment=environment, **SMALL)
    assert (summary.status, summary.mode) == ("passed", "simulated")


def test_a_fault_that_never_fired_is_reported(tmp_path):
    never_fired = soak(tmp_path, cycles=1, faults="people", **SHORT).faults_never_fired
    assert len(never_fired) > 10
    assert {criteria(tmp_path)[fault] for fault in never_fired} == {"not run"}


def test_crashes_cut_operations_and_change_no_answer(tmp_path):
    summary = soak(tmp_path / "run", cycles=61, faults="crash", **SHORT)
    assert summary.faults["crash"] > 5 and summary.operations.retries > 5
    assert (summary.status, summary.digest) == ("passed", soak(tmp_path, cycles=61, **SMALL).digest)


def test_two_processes_make_the_same_requests(tmp_path):
    def run(hash_seed):
        command = shlex.split(command_of(3, "all"))[1:]
        command = [sys.executable, "-m", "soakd", *command, "--no-report", "--output-dir", tmp_path]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        summary = json.loads(subprocess.run(command, env=environment, capture_output=True).stdout)
        return [summary[name] for name in ("status", "digest", "requestsDigest", "faults")]

    assert run("1") == run("2")


def test_an_interrupted_simulation_resumes_with_its_sheet(tmp_path):
    stop = AfterCycle(4, lambda: os.kill(os.getpid(), signal.SIGTERM))
    assert soak(tmp_path, cycles=12, faults="all", progress=stop, **SHORT).status == "interrupted"
    rows_found = []

    def look(emulator):
        rows_found.append(len(Person(emulator).read("SoakTask_System")))

    summary = soak(tmp_path, resume=True, hooks={"on_emulator": look})
    assert (summary.status, summary.cycles, summary.faults["outage"]) == ("passed", 12, 1)
    assert rows_found[0] > 4


def test_a_swarm_passes(tmp_path, capsys):
    assert execute(["swarm", "--seeds", "6", "--jobs", "2", "--output-dir", str(tmp_path)]) == 0
    assert "6 seeds, 0 failed" in capsys.readouterr().out


def test_a_swarm_groups_its_failures_and_keeps_one(tmp_path):
    def spoil_the_projection(emulator):
        def spoil(call):
            person = Person(emulator)
            for title in person.tabs():
                if title.endswith("_System") and len(person.read(title)) > 1:
                    person.duplicate_row(title, 1)

        emulator.before.append(spoil)

    options = SwarmOptions(seeds=2, jobs=1, faults="none", output_dir=str(tmp_path))
    tally = swarm(options, Progress(), Hooks(on_emulator=spoil_the_projection))
    assert tally.failures == {"convergence/projection-differs": [0, 1]}
    assert [path.name for path in tmp_path.iterdir()] == ["seed-0"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_swarm_tells_what_it_has_found(tmp_path, number):
    command = [sys.executable, "-m", "soakd", "swarm", "--seeds", "999", "--jobs", "1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "--faults", "None"], cwd=tmp_path, **pipes) as process:
        process.stderr.readline()
        process.send_signal(number)
        output, _ = process.communicate()
    assert process.returncode == 128 + number
    assert b"of 999 seeds, 0 failed" in output
