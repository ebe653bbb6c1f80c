"""Whole soaks: splitting, stopping, resuming, and games that take their process down."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from soakd.play.replays import read_replay
from tests.play.support import play, read, soakd

BUGGY = "demo:value,non_finite"
PLAN = "--scenes", "town,vault,house", "--seeds", 3, "--frames", 1500
GAMES = "python:tests.play.games:"
BRIEF = "--seeds", 1, "--frames", 300


@pytest.fixture(autouse=True)
def _in_the_project(monkeypatch, pytestconfig):
    monkeypatch.chdir(pytestconfig.rootpath)


def results_in(folder):
    replays = {path.name: path.read_bytes() for path in (folder / "replays").iterdir()}
    return read(folder, "findings.json"), replays


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert len(play(BUGGY, folder, *PLAN)["findings"]) >= 3
    return folder


def test_several_jobs_give_the_same_results(whole, tmp_path):
    play(BUGGY, tmp_path, *PLAN, "--jobs", 3)
    assert results_in(tmp_path) == results_in(whole)


def test_merged_shards_give_the_same_results(whole, tmp_path):
    shards = [tmp_path / "1", tmp_path / "2"]
    for shard in shards:
        play(BUGGY, shard, *PLAN, "--shard", f"{shard.name}/2")
    assert soakd("merge", *shards, "--output-dir", tmp_path / "all") == 0
    assert results_in(tmp_path / "all") == results_in(whole)


def test_a_dask_cluster_gives_the_same_results(whole, tmp_path):
    script = (
        "import sys, distributed\n"
        "with distributed.LocalCluster(n_workers=1, threads_per_worker=2, processes=False,\n"
        "        protocol='tcp', host='127.0.0.1', dashboard_address='127.0.0.1:0') as cluster:\n"
        "    print(cluster.scheduler_address, flush=True)\n"
        "    sys.stdin.read()\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        with started(BUGGY, tmp_path / "out", *PLAN, "--dask", address) as process:
            assert process.wait() == 0
        assert psutil.Process(cluster.pid).children() == []
    assert results_in(tmp_path / "out") == results_in(whole)


def test_findings_fail_the_command_only_if_strict_or_new(whole, tmp_path):
    assert read(whole, "summary.json")["status"] == "failed"
    flags = *PLAN, "--no-confirm"
    play(BUGGY, tmp_path, *flags, "--strict", exit_code=1)
    play(BUGGY, tmp_path, *flags, "--fail-on", "panic")
    play(BUGGY, tmp_path, *flags, "--known", whole / "replays")
    assert read(tmp_path, "summary.json")["status"] == "passed"
    findings = play(BUGGY + ",tick_error", tmp_path, *flags, "--known", whole, exit_code=1)
    assert {each["detector"] for each in findings["findings"] if not each["known"]} == {
        "tick_error"
    }
    assert findings["findings"][0]["detector"] == "tick_error"


def test_a_soak_in_which_no_game_got_going_does_not_pass(tmp_path):
    results = play(GAMES + "OverAtOnce", tmp_path, *BRIEF, exit_code=1)
    assert "first frame" in results["notes"][0]
    assert read(tmp_path, "summary.json")["status"] == "failed"
    play(GAMES + "NeverStarts", tmp_path, *BRIEF)
    play(GAMES + "NeverStarts", tmp_path, *BRIEF, "--known", tmp_path, exit_code=1)
    assert read(tmp_path, "summary.json")["status"] == "failed"


def test_a_merged_result_can_be_merged_again(tmp_path):
    attic, cellar, hall = (tmp_path / name for name in ("attic", "cellar", "hall"))
    for part in (attic, cellar, hall):
        play(GAMES + "NarrowCellar", part, *BRIEF, "--scenes", part.name, "--no-confirm")
    soakd("merge", attic, cellar, "--no-report", "--output-dir", tmp_path / "two")
    soakd("merge", tmp_path / "two", hall, "--no-report", "--output-dir", tmp_path / "all")
    results = read(tmp_path / "all", "findings.json")
    assert (results["runs"], [f["signature"] for f in results["findings"]]) == (
        3,
        ["value|cellar|x"],
    )


def test_a_bare_resume_judges_and_reduces_as_the_first_command_did(tmp_path):
    target = GAMES + "NarrowCellar"
    first = play(target, tmp_path, *BRIEF, "--strict", "--no-confirm", exit_code=1)
    assert play(target, tmp_path, "--resume", exit_code=1) == first


def test_a_card_that_is_no_folder_is_refused(tmp_path):
    assert (
        soakd("play", "demo", "--jobs", 1, "--output-dir", tmp_path, "--card", tmp_path / "x") == 2
    )


def test_the_report_says_what_was_reached_and_what_was_not_looked_for(tmp_path, capfd):
    results = play(GAMES + "Chatty", tmp_path, *BRIEF)
    assert "a frame" not in capfd.readouterr().out
    assert results["scenes"][0]["frames"] == 300
    assert {"detector": "non_finite", "active": False, "needs": ["floats"]} in results["detectors"]
    assert "| save_roundtrip | save, load |" in (tmp_path / "report.md").read_text()


@pytest.mark.parametrize(
    ("game", "signature"),
    [
        ("Exits", "crash|main|exit:7"),
        ("Vanishes", "crash|main|exit:0"),
        ("Unseeded", "nondeterminism|main|process"),
        ("Leaky", "nondeterminism|main|reuse"),
    ],
)
def test_a_fault_that_only_processes_show_is_found(game, signature, tmp_path):
    [finding] = play(GAMES + game, tmp_path, *BRIEF)["findings"]
    assert (finding["signature"], finding["confirmed"]) == (signature, True)
    assert finding["frames"] <= 3


def test_a_hang_costs_one_run_and_is_written_down_with_its_stack(tmp_path):
    flags = *BRIEF, "--seeds", 3, "--hang-secs", 0.5
    results = play(GAMES + "HangsOnSeedOne", tmp_path, *flags)
    assert [(f["signature"], f["seed"]) for f in results["findings"]] == [("hang|main|reset", 1)]
    assert (results["runs"], results["frames"]) == (3, 600)
    assert "in reset" in (tmp_path / "HANG.txt").read_text()


def test_a_save_from_a_folder_travels_in_the_replay(tmp_path):
    save = '{"scene": "cave", "x": 96, "y": 96, "hp": 61, "gold": 0, "potions": 0}'
    (tmp_path / "late.json").write_text(save)
    flags = *BRIEF, "--scenes", "vault", "--card", tmp_path, "--save", "late", "--no-encounters"
    [finding] = play("demo", tmp_path / "out", *flags)["findings"]
    (tmp_path / "late.json").unlink()
    replay = read_replay(path := tmp_path / "out" / finding["replay"])
    assert (replay.scene, replay.switches) == ("vault@late", ["no-encounters"])
    assert (replay.signature, soakd("replay", path)) == ("value|vault|hp", 1)


def test_a_worker_that_is_killed_is_replaced(whole, tmp_path, monkeypatch):
    (gate := tmp_path / "gate").touch()
    monkeypatch.setenv("SOAKD_TEST_MARKER", str(gate))
    with started(GAMES + "GatedDemo", tmp_path, *PLAN, "--jobs", 1) as process:
        wait_until(lambda: read(tmp_path, "state.json")["runs"] == 6)
        for worker in psutil.Process(process.pid).children():
            worker.kill()
        gate.unlink()
        assert process.wait() == 0
    assert read(tmp_path, "findings.json")["findings"] == read(whole, "findings.json")["findings"]


def test_a_duration_ends_a_soak_that_has_no_last_seed(tmp_path):
    play(GAMES + "Line", tmp_path, "--frames", 100, "--duration-hours", 0.0001, "--strict")
    summary = read(tmp_path, "summary.json")
    assert (summary["status"], summary["stopReason"]) == ("passed", "duration-budget-reached")
    assert summary["elapsedSeconds"] >= 0.36


@contextmanager
def started(target, folder, *flags):
    command = ["play", target, "--output-dir", folder, "--no-report", *flags]
    with subprocess.Popen([sys.executable, "-m", "soakd", *map(str, command)]) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    for _ in range(3000):
        with suppress(FileNotFoundError):
            if condition():
                return
        time.sleep(0.02)
    raise AssertionError("it never happened")


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_soak_leaves_no_process_even_if_its_game_hangs(number, tmp_path, monkeypatch):
    monkeypatch.setenv("SOAKD_TEST_MARKER", str(marker := tmp_path / "hanging"))
    with started(GAMES + "HangsWithChild", tmp_path, "--jobs", 1) as process:
        wait_until(marker.exists)
        assert soakd("play", "demo", "--jobs", 1, "--output-dir", tmp_path, "--overwrite") == 2
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert process.wait() == (-number if number == signal.SIGKILL else 128 + number)
    # The worker, its guard, the game and its child.
    assert len(family) == 4
    wait_until(lambda: all(map(is_gone, family)))
    if number != signal.SIGKILL:
        assert read(tmp_path, "summary.json")["status"] == "interrupted"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_resumed_soak_gives_the_same_results(number, whole, tmp_path, monkeypatch):
    # The demo, but the run of the last seed waits for as long as a file is there.
    (gate := tmp_path / "gate").touch()
    monkeypatch.setenv("SOAKD_TEST_MARKER", str(gate))
    target, out = GAMES + "GatedDemo", tmp_path / "out"
    with started(target, out, *PLAN, "--jobs", 1) as process:
        wait_until(lambda: read(out, "state.json")["runs"] == 6)
        process.send_signal(number)
        process.wait()
    gate.unlink()
    assert soakd("play", target, "--output-dir", out, *PLAN) == 2
    assert soakd("play", target, "--output-dir", out, "--resume", "--frames", 9) == 2
    resumed = play(target, out, "--resume")
    assert resumed == read(whole, "findings.json") | {"target": target}
    assert play(target, out, *PLAN, "--resume", "--strict", exit_code=1) == resumed


def test_the_comparison_between_processes_can_be_turned_off(tmp_path):
    flags = *BRIEF, "--compare-frames", 0, "--fail-on", "nondeterminism"
    results = play(GAMES + "Unseeded", tmp_path, *flags)
    assert "nondeterminism" not in {each["detector"] for each in results["findings"]}


def test_a_detector_that_the_settings_rule_out_is_not_listed_as_active(tmp_path):
    results = play("demo", tmp_path, *BRIEF, "--scenes", "town", "--compare-frames", 0)
    inactive = [each["detector"] for each in results["detectors"] if not each["active"]]
    assert inactive == ["nondeterminism", "save_roundtrip"]
