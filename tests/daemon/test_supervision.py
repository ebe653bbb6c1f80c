import itertools
import shutil
import signal
from types import SimpleNamespace

import anyio
import pytest

from soakd.core.errors import Refusal, SoakdError
from soakd.core.files import Directory, Disk
from soakd.daemon import job as job_module
from tests.daemon.fakes import Host, exits, job, live_environment
from tests.sheets.fakes import EMAIL, SPREADSHEET_ID, URL

pytestmark = pytest.mark.usefixtures("slow_beat")

ONE = '[jobs.a]\nkind = "run"\nduration_hours = 1\nno_report = true\n'
PAIR = ONE + '[jobs.b]\nkind = "run"\nafter = "a"\n'
SUITE = '[jobs.a]\nkind = "scenario"\nfiles = "a.scenario"\n'
KILLED = -signal.SIGKILL


@pytest.fixture(autouse=True)
def _nobody_runs_out_of_memory(monkeypatch):
    monkeypatch.setattr(job_module, "out_of_memory_kills", lambda: 0)


def test_a_job_starts_when_the_one_before_has_passed(tmp_path):
    host = Host(tmp_path, PAIR + '[jobs.c]\nkind = "run"\n')
    assert host.serve() == 0
    assert {child.name: child.started_at for child in host.children} == {"a": 0, "c": 0, "b": 60}
    assert host.serve() == 0
    assert host.started() == []


@pytest.mark.parametrize(
    ("script", "state"),
    [
        (job(1, "failed"), "failed (exit-1)"),
        (job(0, None), "failed (no-summary)"),
        (job(0, "failed"), "failed (no-summary)"),
        (job(0, "interrupted"), "failed (no-summary)"),
        (job(70, "passed", said="soakd: a fault (internal-error)\n"), "failed (internal-error)"),
        (job(-signal.SIGSEGV, None), "failed (signal-11)"),
        (job(2, None), "failed (exit-2)"),
        (job(KILLED, "failed"), "failed (failures)"),
    ],
)
def test_only_exit_0_with_a_passed_summary_opens_the_gate(tmp_path, script, state):
    host = Host(tmp_path, PAIR + '[jobs.c]\nkind = "run"\n[jobs.d]\nkind = "run"\nafter = "b"\n')
    expected = {"a": state, "b": "blocked", "c": "passed", "d": "blocked"}
    assert host.serve(a=[script]) == 1
    assert host.states() == expected
    assert not (host.out / "b").exists()
    evidence = {path: path.read_bytes() for path in (host.out / "a").iterdir()}
    assert host.serve() == 1
    assert (host.started(), host.states()) == ([], expected)
    assert {path: path.read_bytes() for path in (host.out / "a").iterdir()} == evidence


def test_a_refused_job_is_tried_again_at_the_next_start_even_if_corrected(tmp_path):
    host = Host(tmp_path, PAIR)
    assert host.serve(a=[job(2, None, said="soakd: no (x) a\nb (bad-target)\n")]) == 2
    assert host.states() == {"a": "refused (bad-target)", "b": "blocked"}
    host = Host(tmp_path, PAIR.replace("= 1", "= 2"))
    assert host.serve() == 0


@pytest.mark.parametrize(("ending", "code"), [("stop_at", 143), ("crash_at", None)])
def test_a_restart_skips_the_finished_and_resumes_the_unfinished(tmp_path, ending, code):
    host = Host(tmp_path, PAIR)
    assert host.serve(**{ending: 90}) == code
    assert host.states() == {"a": "passed", "b": "interrupted"}
    assert host.serve() == 0
    assert host.started() == ["b+resume"]


def test_a_failure_that_the_daemon_missed_is_not_run_again(tmp_path):
    host = Host(tmp_path, PAIR)
    host.serve(crash_at=9, a=[job(then=lambda child: child.write("summary.json", status="failed"))])
    assert host.serve() == 1
    assert host.started() == []


def test_an_interrupted_suite_is_played_again_only_if_nothing_had_failed(tmp_path):
    host = Host(tmp_path, SUITE)
    assert host.serve(stop_at=9, a=[job(total=3, done=1)]) == 143
    host.serve(crash_at=9, a=[job(total=3, done=2, failed=1)])
    assert host.started() == ["a"]
    assert host.serve() == 1
    assert (host.started(), host.states()) == ([], {"a": "failed (scenario-failed)"})


def test_a_suite_that_only_ran_late_is_played_again(tmp_path):
    def late(child):
        child.write(
            "summary.json", status="failed", scenarios=[{"status": "failed", "exitCode": 5}]
        )

    host = Host(tmp_path, SUITE)
    assert host.serve(a=[job(5, None, then=late, failed=1)]) == 0
    assert host.verdicts("a")[0]["restarts"] == 1


def test_a_killed_job_is_resumed_while_it_makes_progress(tmp_path):
    host = Host(tmp_path, ONE)
    assert host.serve(a=[job(KILLED, None, lastCompletedCycle=n) for n in range(9)]) == 0
    assert host.started() == ["a"] + ["a+resume"] * 9
    assert host.verdicts("a")[0]["restarts"] == 9


def test_a_job_that_is_killed_at_the_same_place_each_time_fails(tmp_path):
    host = Host(tmp_path, ONE)
    assert host.serve(a=[job(KILLED, None)] * 9) == 1
    assert host.states() == {"a": "failed (too-many-restarts)"}


def test_a_job_killed_for_memory_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(job_module, "out_of_memory_kills", itertools.count().__next__)
    host = Host(tmp_path, ONE)
    assert host.serve(a=[job(KILLED, None)]) == 1
    assert host.states() == {"a": "failed (out-of-memory)"}


def hangs(child):
    child.ignores_sigterm = True


@pytest.mark.parametrize(("then", "seconds"), [(None, 85 * 60), (hangs, 86 * 60)])
def test_a_job_is_failed_25_minutes_past_its_budget(tmp_path, then, seconds):
    host = Host(tmp_path, ONE)
    assert host.serve(a=[job(seconds=10**6, then=then)]) == 1
    assert (host.ended_at, host.states()) == (seconds, {"a": "failed (overdue)"})


def test_an_overdue_job_stays_failed_if_the_daemon_dies_while_stopping_it(tmp_path):
    host = Host(tmp_path, ONE)
    host.serve(crash_at=85 * 60 + 30, a=[job(seconds=10**6, then=hangs)])
    assert (host.serve(), host.started()) == (1, [])


def test_a_resumed_job_has_what_is_left_of_its_budget(tmp_path):
    host = Host(tmp_path, ONE)
    host.serve(stop_at=1, a=[job(elapsedSeconds=3000)])
    host.serve(a=[job(seconds=10**6)])
    assert host.ended_at == 600 + 25 * 60


def test_on_failure_is_told_what_failed_and_runs_until_it_has_ended_once(tmp_path):
    host = Host(tmp_path, 'on_failure = "notify me"\n' + ONE + "live = true\n")
    host.environment = live_environment(tmp_path)

    async def slow(child):
        await anyio.sleep(100)

    host.serve(crash_at=70, a=[job(1, "failed")], helper=[slow])
    host.serve()
    (helper,) = host.helpers
    assert helper.words == ["/bin/sh", "-c", "notify me"]
    assert helper.launch.variables == {
        "SOAKD_JOB": "a",
        "SOAKD_JOB_STATUS": "failed",
        "SOAKD_JOB_REASON": "exit-1",
        "SOAKD_JOB_DIR": str(host.out / "a"),
    }
    host.serve()
    assert host.helpers == []


def test_a_changed_job_is_not_credited_with_an_old_pass(tmp_path):
    Host(tmp_path, ONE).serve()
    assert Host(tmp_path, ONE + "nice = 3\n").serve() == 0
    host = Host(tmp_path, ONE + "actors = 9\n")
    with pytest.raises(Refusal, match="job-changed"):
        host.serve()
    (host.out / "a").rename(host.out / "a.old")
    assert (host.serve(), host.started()) == (0, ["a"])


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("a/state.json", "{}", "foreign-run"),
        ("summary.json", "{}", "foreign-run"),
        ("a/job.json", '{"version": 1', "damaged-record"),
        ("daemon.json", '{"version": 2}', "unsupported-version"),
    ],
)
def test_a_directory_that_is_not_understood_is_left_alone(tmp_path, name, content, code):
    host = Host(tmp_path, ONE)
    (host.out / "a").mkdir(parents=True)
    (host.out / name).write_text(content)
    with pytest.raises(Refusal, match=code):
        host.serve()
    assert [path.read_text() for path in host.out.rglob("*.*")] == [content]


def test_a_second_daemon_is_refused(tmp_path):
    host = Host(tmp_path, ONE)
    host.out.mkdir()
    with Directory(host.out).locked(), pytest.raises(Refusal, match="directory-in-use"):
        host.serve()


def test_the_daemon_stops_before_the_disk_fills(tmp_path, monkeypatch):
    disk = SimpleNamespace(free=2**21)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    host = Host(tmp_path, 'on_failure = ["tell"]\n' + ONE)
    with pytest.raises(SoakdError, match="disk-low"):
        host.serve(a=[job(seconds=3000, then=lambda _: setattr(disk, "free", 2**19))])
    assert host.states() == {"a": "interrupted"}
    assert host.helpers[0].launch.variables["SOAKD_JOB_REASON"] == "disk-low"
    with pytest.raises(Refusal, match="disk-low"):
        host.serve()
    disk.free = 2**21
    assert (host.serve(), host.started()) == (0, ["a+resume"])


def test_a_job_that_loses_its_directory_does_not_disturb_another(tmp_path):
    def spoil(child):
        (child.folder / "verdicts.jsonl").mkdir()

    host = Host(tmp_path, ONE + 'on_failure = "tell"\n[jobs.b]\nkind = "run"\n')
    assert host.serve(a=[job(then=spoil)], b=[job(seconds=600)]) == 1
    assert host.states()["b"] == "passed"
    assert host.helpers[0].launch.variables["SOAKD_JOB_REASON"] == "io-error"


def test_each_repeat_has_new_seeds(tmp_path):
    repeat = "repeat = true\nmax_runs = 3\n"
    play = '[jobs.p]\nkind = "play"\ntarget = "demo"\nseeds = 10\nseed_base = 5\n'
    host = Host(tmp_path, f"{ONE}seed = 0xfffffffe\n{repeat}{play}{repeat}")
    assert host.serve() == 0
    assert [c.flags["seed"] for c in host.children if c.name == "a"] == [
        "4294967294",
        "4294967295",
        "0",
    ]
    assert [c.flags["seed-base"] for c in host.children if c.name == "p"] == ["5", "15", "25"]
    assert {c.name: c.launch.niceness for c in host.children} == {"a": 0, "p": 10}


def test_thirty_days_of_repeats_keep_every_verdict_and_few_directories(tmp_path):
    host = Host(tmp_path, '[jobs.a]\nkind = "run"\nrepeat = true\nkeep_runs = 2\n')
    day = 24 * 3600
    assert host.serve(a=[job(seconds=day)] * 30 + [job(1, "failed")]) == 1
    assert [each["status"] for each in host.verdicts("a")] == ["passed"] * 30 + ["failed"]
    assert sorted(path.name[-2:] for path in host.out.glob("a/run-*")) == ["29", "30", "31"]


def test_a_crash_at_any_write_loses_and_repeats_no_verdict(tmp_path, monkeypatch):
    class PowerCut(Exception):
        pass

    def write(self, descriptor, data):
        is_last = next(steps) == 0
        real_write(self, descriptor, data[: len(data) // 2] if is_last else data)
        if is_last:
            raise PowerCut

    async def third_fails(child):
        if child.folder.name.endswith("3") and not (child.folder / "summary.json").exists():
            return await job(1, "failed")(child)
        return await job()(child)

    real_write = Disk.write
    monkeypatch.setattr(Disk, "write", write)
    monkeypatch.setattr(Disk, "fsync", lambda *_: None)
    for step in itertools.count():
        (folder := tmp_path / str(step)).mkdir()
        host = Host(folder, ONE + "repeat = true\nmax_runs = 4\n")
        steps = itertools.count(step, -1)
        try:
            host.serve(a=[third_fails] * 9)
            break
        except PowerCut:
            assert host.serve(a=[third_fails] * 9) == 1
        verdicts = [(each["run"], each["status"]) for each in host.verdicts("a")]
        assert verdicts == [(1, "passed"), (2, "passed"), (3, "failed")]
    assert step > 20


def test_only_a_live_job_gets_the_spreadsheet(tmp_path):
    sync = live_environment(tmp_path)
    others = {"NOTIFY_SOCKET": "", "SOAKD_SCENARIO_UPDATE": "1", "PATH": "/bin"}
    host = Host(tmp_path, PAIR + "live = true\n", sync | others)
    host.serve(b=[job(2, None, said=f"soakd: share {URL} with {EMAIL} (doctor-failed)\n")])
    variables = [child.launch.variables for child in host.children]
    assert variables == [{"PATH": "/bin"}, {"PATH": "/bin", **sync}]
    written = "".join(path.read_text() for path in host.out.rglob("*.*"))
    assert "share [redacted] with [redacted]" in written
    assert SPREADSHEET_ID not in written


def test_the_key_comes_from_systemd_unless_one_is_named(tmp_path):
    environment = live_environment(tmp_path) | {"CREDENTIALS_DIRECTORY": str(tmp_path)}
    key = environment.pop("GOOGLE_APPLICATION_CREDENTIALS")
    host = Host(tmp_path, PAIR + "live = true\n", environment)
    host.serve()
    assert host.children[0].launch.variables == {}
    assert host.children[1].launch.variables["GOOGLE_APPLICATION_CREDENTIALS"] == key


def test_a_live_job_without_a_spreadsheet_is_refused_before_the_preflight(tmp_path):
    host = Host(tmp_path, PAIR + "live = true\n")
    with pytest.raises(Refusal, match="live-without-spreadsheet"):
        host.serve()
    assert not host.out.exists()


def test_two_live_jobs_need_an_order_or_two_spreadsheets(tmp_path):
    both = ONE + 'live = true\n[jobs.b]\nkind = "run"\nlive = true\n'
    same = f'spreadsheet_url = "https://docs.google.com/spreadsheets/d/{SPREADSHEET_ID}"\n'
    for text in (both, both + same):
        with pytest.raises(Refusal, match="spreadsheet-shared"):
            Host(tmp_path, text, live_environment(tmp_path)).serve()
    host = Host(tmp_path, both + same.replace("secret", "other"), live_environment(tmp_path))
    assert (host.serve(), host.cleanups) == (0, [])


def test_a_live_run_first_removes_the_tabs_of_the_passed_run_before_it(tmp_path):
    text = ONE + 'live = true\n[jobs.b]\nkind = "run"\nafter = "a"\nlive = true\nrepeat = true\n'
    host = Host(tmp_path, text, live_environment(tmp_path))
    host.serve(stop_at=200, cleanup=[exits(1)])
    cleaned = [str(child.folder.relative_to(host.out)) for child in host.cleanups]
    assert cleaned == ["a", "a", "b/run-000001"]
    assert host.serve(b=[job(1, "failed")]) == 1
    assert (host.started(), host.cleanups) == (["b+resume"], [])
    shutil.rmtree(host.out / "b")
    host.serve(stop_at=1)
    assert (host.started(), host.cleanups) == (["b"], [])


def test_a_live_run_does_not_start_if_the_old_tabs_cannot_be_removed(tmp_path):
    host = Host(tmp_path, ONE + "live = true\nrepeat = true\n", live_environment(tmp_path))
    assert host.serve(cleanup=[exits(2)]) == 2
    assert (host.started(), host.states()) == (["a"], {"a": "refused (cleanup-failed)"})


@pytest.mark.parametrize("ending", [{"stop_at": 9}, {"crash_at": 9}, {}])
def test_a_live_run_cut_off_before_it_had_a_state_first_removes_its_own_tabs(tmp_path, ending):
    async def opens_its_store(child):
        child.write("soak.sqlite")
        await anyio.sleep(10)
        return KILLED

    host = Host(tmp_path, ONE + "live = true\n", live_environment(tmp_path))
    code = host.serve(a=[opens_its_store], **ending)
    if ending:
        assert host.cleanups == []
        code = host.serve()
    assert (code, [child.folder for child in host.cleanups]) == (0, [host.out / "a"])
    assert host.started()[-1] == "a"


TARGETS_WITH_SECRETS = [
    "sqlalchemy:postgres://me:SECRET@db:5432/x?a=b",
    "sqlalchemy:postgresql:///x?host=/run&password=SECRET&a=b",
    "sqlalchemy: 'postgresql://me@db/x?sslpassword=SECRET'",
    "exec:env API_TOKEN=SECRET ./store",
    "exec:./store --password SECRET",
]


@pytest.mark.parametrize("target", [*TARGETS_WITH_SECRETS, "exec:./store -k SECRET"])
def test_a_target_stays_off_the_command_line(tmp_path, target):
    host = Host(tmp_path, f'{ONE}target = "{target}"\n')
    assert host.serve() == 0
    (child,) = host.children
    assert "SECRET" not in str(child.words)
    assert child.launch.variables[child.flags["target"].removeprefix("env:")] == target


@pytest.mark.parametrize("target", TARGETS_WITH_SECRETS)
def test_a_secret_that_a_job_prints_is_in_no_file(tmp_path, target):
    host = Host(tmp_path, f'{ONE}target = "{target}"\n')
    host.serve(a=[job(2, None, said="soakd: SECRET is wrong (target-failed)\n")])
    assert host.states() == {"a": "refused (target-failed)"}
    assert "[redacted] is wrong" in (host.out / "a/job.log").read_text()
    assert not [p for p in host.out.rglob("*") if p.is_file() and b"SECRET" in p.read_bytes()]


@pytest.mark.parametrize("target", TARGETS_WITH_SECRETS)
def test_a_run_is_resumed_after_its_secret_has_changed(tmp_path, target):
    text = f'{ONE}target = "{target}"\n'
    Host(tmp_path, text).serve(stop_at=9)
    host = Host(tmp_path, text.replace("SECRET", "new"))
    assert (host.serve(), host.started()) == (0, ["a+resume"])
