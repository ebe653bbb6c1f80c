import re
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from soakd.cli.main import execute
from soakd.core.errors import Refusal
from soakd.daemon import kinds
from soakd.daemon.config import JobKeys, load_config
from tests.daemon.fakes import write_config

ROOT = Path(__file__).parents[2]
RUN = '[jobs.a]\nkind = "run"\n'
DATABASE = 'target = "sqlalchemy:sqlite:///x.db"\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "there are no jobs"),
        ("metric_port = 1\n" + RUN, "metric_port; did you mean metrics_port?"),
        ("metrics_port = 70000\n" + RUN, "metrics_port: expected int <= 65535"),
        ('kind = "run"\n', "kind belongs in a [jobs.NAME] table"),
        ('[job.a]\nkind = "run"\n', "did you mean jobs?"),
        ("[jobs]\na = 1\n", "[jobs.a] must be a table"),
        ("[jobs.a]\n", "kind must be run, play or scenario"),
        ('[jobs.a]\nkind = "scenarios"\n', "did you mean scenario?"),
        ('[jobs."../a"]\nkind = "run"\n', "a job's name"),
        (RUN + "duration-hours = 1\n", "no key duration-hours; did you mean duration_hours?"),
        (RUN + "repet = true\n", "did you mean repeat?"),
        (RUN + "duration_hours = 25\n", "[jobs.a] duration_hours: expected float <= 24"),
        (RUN + 'actors = "4"\n', "actors: expected int"),
        (RUN + 'tables = ["soak_task"]\n', "did you mean soak_tasks?"),
        (RUN + "metrics_port = 1\n", "belongs at the top"),
        (RUN + "overwrite = true\n", "never erases"),
        (RUN + 'target = "a\\u0000"\n', "NUL"),
        (RUN + "live = true\nsimulate = true\n", "without simulate"),
        (RUN + "max_runs = 2\n", "needs repeat"),
        (RUN + "budget_hours = 2\n", "duration_hours"),
        (RUN + 'after = "aa"\n', "no job aa; did you mean a?"),
        (RUN + 'after = "b"\n[jobs.b]\nkind = "run"\nafter = "a"\n', "wait for itself"),
        (RUN + 'repeat = true\n[jobs.b]\nkind = "run"\nafter = "a"\n', "repeats for ever"),
        (RUN + '[jobs.A]\nkind = "run"\n', "letter case"),
        ('[jobs.a]\nkind = "play"\n', "target"),
        ('[jobs.a]\nkind = "scenario"\nfiles = ["b*"]\n', "files: there is no b*"),
        ('[jobs.a]\nkind = "scenario"\nfiles = "."\nupdate = true\n', "could never fail"),
        ('[jobs.a]\nkind = "RUN"\n', "did you mean run?"),
        (RUN + 'target = "postgresql://db/x"\n', "[jobs.a] target: the target must be"),
        (RUN + 'target = "sqlalchemy:postgresql://me:a@b@db/x"\n', "as %40"),
        (RUN + 'faults = "netwrk"\nsimulate = true\n', "did you mean network?"),
        (RUN + 'faults = "network"\n', "needs --simulate"),
        (RUN + DATABASE + "repeat = true\n", "cannot run there twice"),
        (RUN + DATABASE + '[jobs.b]\nkind = "run"\n' + DATABASE, "cannot share one with a"),
        ('[jobs.a]\nkind = "play"\ntarget = "dmo"\n', "did you mean demo?"),
        ('[jobs.a]\nkind = "play"\ntarget = "demo"\nfail_on = "crash"\n', "set known"),
        (RUN + 'target = "exec:KEY=1 ./store"\n', "write exec:env NAME=value"),
        (RUN + "seed =\n", "line 5"),
        (RUN + "seed =\u00a01\n", "column 7); there is a no-break space"),
        (RUN + "target = \u201cbuiltin\u201d\n", "there is a left double quotation mark"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_file_is_refused_with_the_key_at_fault(tmp_path, capsys, text, said):
    assert execute(["serve", str(write_config(tmp_path, text)), "--check"]) == 2
    assert said in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_database_in_the_runs_own_directory_can_be_repeated(tmp_path):
    load_config(write_config(tmp_path, RUN + 'target = "sqlalchemy:sqlite://"\nrepeat = true\n'))


def test_a_tilde_that_names_no_user_is_a_folder_as_in_a_shell(tmp_path):
    (path := tmp_path / "soakd.toml").write_text('output_dir = "~results"\n' + RUN)
    assert load_config(path).output_dir == tmp_path / "~results"


def test_a_tilde_in_a_jobs_path_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    text = '[jobs.a]\nkind = "scenario"\nfiles = "~/*.scenario"\ngolden_dir = "~/golden"\n'
    job = load_config(write_config(tmp_path, text)).jobs["a"]
    assert kinds.command_line("scenario", job.values, tmp_path)[1:] == [
        *(f"--golden-dir={tmp_path}/golden", "--", f"{tmp_path}/a.scenario"),
    ]


@pytest.mark.parametrize("line", [r'output_dir = "C:\results"', r"output_dir = 'a\b'", ""])
def test_an_output_dir_that_is_missing_or_written_for_windows_is_refused(tmp_path, line):
    (path := tmp_path / "soakd.toml").write_text(f"{line}\n{RUN}")
    with pytest.raises(Refusal, match="without backslashes" if line else "no output_dir"):
        load_config(path)


def test_a_file_saved_by_windows_loads_or_says_why_not(tmp_path):
    path = write_config(tmp_path, RUN)
    clean, text = load_config(path), path.read_text().replace("\n", "\r\n")
    path.write_bytes(text.encode("utf-8-sig"))
    assert load_config(path) == clean
    path.write_bytes(text.encode("utf-16"))
    with pytest.raises(Refusal, match="not UTF-8"):
        load_config(path)


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.toml")), ids=lambda path: path.name)
def test_the_shipped_files_are_valid_with_their_suggestions_too(path, tmp_path):
    assert execute(["serve", str(path), "--check"]) == 0
    (tmp_path / "scenarios").mkdir()
    (tmp_path / "all.toml").write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", path.read_text()))
    assert execute(["serve", str(tmp_path / "all.toml"), "--check"]) == 0


def test_the_shipped_pair_is_six_local_hours_then_a_live_day():
    jobs = load_config(ROOT / "config/preflight-then-live.toml").jobs.values()
    assert [(j.budget_seconds / 3600, j.keys.live, j.keys.after) for j in jobs] == [
        (6, False, None),
        (24, True, "preflight"),
    ]


def test_options_become_flags_and_text_stays_text(tmp_path):
    (tmp_path / "-b.scenario").touch()
    text = '[jobs.a]\nkind = "scenario"\nfiles = "*.scenario"\ngif = true\nvirtual_time = false\n'
    job = load_config(write_config(tmp_path, text + 'golden_dir = "--x $y"\n')).jobs["a"]
    assert kinds.command_line("scenario", job.values, tmp_path) == [
        *("scenario", "--golden-dir=--x $y", "--gif", "--", "-b.scenario", "a.scenario"),
    ]


@pytest.mark.parametrize("kind", ["run", "play", "scenario"])
def test_every_option_can_be_said_in_a_job(kind):
    fields = msgspec.structs.fields(kinds.options_type(kind))
    assert not {field.name for field in fields} & set(JobKeys.__struct_fields__)
    # There is no flag with which to pass on a false.
    assert not [field.name for field in fields if field.default is True]


KEYS = [
    *JobKeys.__struct_fields__,
    *(
        name
        for k in ("run", "play", "scenario")
        for name in kinds.options_type(k).__struct_fields__
    ),
]
ATOMS = st.booleans() | st.integers(-2, 2**63 - 1) | st.floats() | st.text("a*[/ ", max_size=3)


@given(
    st.sampled_from([{"kind": "run"}, {"kind": "play", "target": "demo"}, {"kind": "scenario"}]),
    st.dictionaries(st.sampled_from(KEYS), ATOMS | st.lists(ATOMS, max_size=2), max_size=2),
)
def test_any_table_gives_a_command_or_a_refusal(tmp_path_factory, base, more):
    folder = tmp_path_factory.getbasetemp()
    with suppress(Refusal):
        path = write_config(folder, tomli_w.dumps({"jobs": {"a": base | more}}))
        job = load_config(path).jobs["a"]
        assert job.budget_seconds > 0
        assert kinds.command_line(job.keys.kind, job.values, folder)[0] == base["kind"]
