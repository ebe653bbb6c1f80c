"""Joining soaks: each run counts once, and a gap is never a pass."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soakd.core.errors import Refusal
from soakd.play.labels import Setup
from soakd.play.merging import merge
from soakd.play.options import MergeOptions
from soakd.play.state import Plan, State
from tests.play.support import read, soakd

PLAN = Plan(Setup("demo"), ["town", "cave"], 0, 4, 100, False, 0, (0, 1))


def soak_in(folder, runs=None, **changes):
    plan = msgspec.structs.replace(PLAN, **changes)
    state = State(command="soakd play demo", plan=plan, detectors={"battle_endless": []})
    state.runs = plan.runs_total() if runs is None else runs
    state.frames = state.runs * plan.frames
    state.stop_reason = "runs-completed" if runs is None else "signal"
    folder.mkdir(exist_ok=True)
    (folder / "state.json").write_bytes(msgspec.json.encode(state))
    return folder


def merged(output, *folders):
    return soakd("merge", *folders, "--no-report", "--output-dir", output)


def test_a_missing_or_unfinished_shard_is_named_and_fails_with_no_flag(tmp_path, capsys):
    first, third = soak_in(tmp_path / "1", shard=(1, 3)), soak_in(tmp_path / "3", 1, shard=(0, 3))
    assert merged(tmp_path / "all", first, third) == 1
    assert "shard 3/3 is unfinished, shard 2/3 is missing" in capsys.readouterr().err
    assert read(tmp_path / "all", "summary.json")["stopReason"] == "incomplete"


def test_a_late_shard_completes_a_merged_result_and_an_old_one_is_refused(tmp_path):
    shards = [soak_in(tmp_path / str(index), shard=(index, 3)) for index in range(3)]
    assert merged(tmp_path / "most", *shards[:2]) == 1
    assert merged(tmp_path / "all", tmp_path / "most", shards[1]) == 2
    assert merged(tmp_path / "all", tmp_path / "most", shards[2]) == 0
    assert read(tmp_path / "all", "summary.json")["runs"] == 8


def test_a_shard_that_has_no_runs_is_not_missed(tmp_path):
    shards = [soak_in(tmp_path / str(index), seeds=1, shard=(index, 3)) for index in range(2)]
    assert merged(tmp_path / "all", *shards) == 0


@pytest.mark.parametrize(
    ("changes", "shared"),
    [
        ({"seed_base": 3}, "town with seed 3"),
        ({"labels": ["house", "cave"]}, "cave with seed 0"),
        ({"frames": 200}, "town with seed 0"),
        ({"seed_base": 4}, None),
        ({"explore": True}, None),
        ({"setup": Setup("demo", ["bare"])}, None),
    ],
)
def test_soaks_that_share_a_run_are_refused(changes, shared, tmp_path, capsys):
    soaks = soak_in(tmp_path / "a"), soak_in(tmp_path / "b", **changes)
    assert merged(tmp_path / "all", *soaks) == (2 if shared else 0)
    assert (f"both played {shared}" in capsys.readouterr().err) == bool(shared)
    assert (tmp_path / "all").exists() != bool(shared)


@st.composite
def shards(draw):
    labels = draw(st.lists(st.sampled_from("abcdef"), min_size=1, unique=True))
    count = draw(st.integers(1, 6))
    shard = draw(st.integers(0, count - 1)), count
    changes = {"labels": labels, "seed_base": draw(st.integers(0, 9)), "shard": shard}
    return draw(st.integers(0, 20)), changes


@settings(max_examples=60)
@given(shards(), shards())
def test_a_shared_run_is_found_however_the_soaks_were_cut(tmp_path_factory, one, other):
    base, played, folders = tmp_path_factory.getbasetemp(), [], []
    for name, (runs, changes) in (("one", one), ("other", other)):
        folders.append(str(soak_in(base / f"cut-{name}", runs, seeds=None, **changes)))
        first, (index, count) = changes["seed_base"], changes["shard"]
        every = [(seed, label) for seed in range(first, 200) for label in changes["labels"]]
        played.append(set(every[index::count][:runs]))
    options = MergeOptions(directories=folders, output_dir=str(base / "cut-all"))
    if played[0] & played[1]:
        with pytest.raises(Refusal, match="both played"):
            merge(options)
    else:
        assert merge(options).runs == len(played[0] | played[1])
