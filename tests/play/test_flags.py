"""Each setting of `soakd play`, from the command line to its effect."""

import pytest

from soakd.play.replays import read_replay
from tests.play.support import play, read, soakd


def findings_of(target, folder, scene, seed, frames, *flags):
    plan = "--scenes", scene, "--seed-base", seed, "--seeds", 1, "--frames", frames
    return play(target, folder, *plan, "--compare-frames", 0, *flags)["findings"]


def test_queue_cap_sets_the_longest_queue_and_travels_in_the_replay(tmp_path):
    # The defect queues 64 sounds a frame.
    arguments = "demo:unbounded_growth", tmp_path, "casino", 0, 100
    [usual] = findings_of(*arguments, "--no-confirm")
    assert usual["frames"] == 4096 // 64 + 1
    [finding] = findings_of(*arguments, "--no-confirm", "--queue-cap", 128)
    assert (finding["signature"], finding["frames"]) == ("unbounded_growth|casino|sounds", 3)
    assert soakd("replay", tmp_path / finding["replay"]) == 1


def test_menu_frames_sets_how_long_a_menu_may_ignore_cancel(tmp_path):
    arguments = "demo:menu_stuck", tmp_path, "vault", 3, 1500, "--no-confirm"
    [usual], [early] = findings_of(*arguments), findings_of(*arguments, "--menu-frames", 300)
    assert usual["detector"] == early["detector"] == "menu_stuck"
    assert usual["foundFrames"] - early["foundFrames"] == 900 - 300


@pytest.mark.parametrize("flags", [("--minimize-secs", 1e-9), ("--minimize", 0)])
def test_a_reduction_with_no_budget_leaves_a_confirmed_finding_whole(flags, tmp_path):
    [finding] = findings_of("demo:value", tmp_path, "vault", 2, 500, *flags)
    assert finding["confirmed"]
    assert finding["frames"] == finding["foundFrames"] > 4
    path, output = tmp_path / finding["replay"], tmp_path / "reduced.toml"
    for budget, frames in ((flags, finding["frames"]), ((), 4)):
        assert soakd("reduce", path, "--output", output, *budget) == 0
        assert read_replay(output).frames == frames


@pytest.mark.parametrize(("flags", "checked"), [(("--confirm-max", 1), 1), (("--no-confirm",), 0)])
def test_only_so_many_signatures_are_confirmed(flags, checked, tmp_path):
    findings = findings_of("demo:value", tmp_path, "vault,house", 2, 3000, *flags)
    assert len(findings) > 1
    assert sum(finding["confirmed"] for finding in findings) == checked


def test_a_switch_reaches_the_game_and_an_unknown_one_is_refused(tmp_path, capsys):
    # The defect needs a battle.
    arguments = "demo:panic", tmp_path, "meadow", 5, 2000, "--no-confirm"
    assert [finding["detector"] for finding in findings_of(*arguments)] == ["panic"]
    assert findings_of(*arguments, "--switch", "no-encounters") == []
    assert soakd("play", "demo", "--jobs", 1, "--output-dir", tmp_path, "--switch", "retial") == 2
    assert "did you mean retail" in capsys.readouterr().err


def test_a_replay_names_the_switches_that_it_ran_under(tmp_path):
    flags = "--no-confirm", "--retail", "--bare", "--queue-cap", 1
    [finding] = findings_of("demo:unbounded_growth", tmp_path, "casino", 0, 10, *flags)
    assert read_replay(tmp_path / finding["replay"]).switches == ["bare", "retail"]


def test_explore_finds_a_deep_defect_whose_replay_starts_at_frame_0(tmp_path):
    # test_driver.py shows that plain play finds nothing in this run.
    flags = "--explore", "--no-confirm"
    [finding] = findings_of("demo:vault", tmp_path, "vault", 0, 120_000, *flags)
    assert soakd("replay", tmp_path / finding["replay"]) == 1


def test_a_tag_names_a_folder_under_either_base(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = "--jobs", 1, "--no-report", "--scenes", "town", "--frames", 9, "--compare-frames", 0
    assert soakd("play", "demo", *flags, "--tag", "big") == 0
    assert soakd("play", "demo", *flags, "--tag", "big", "--output-dir", "out") == 0
    assert read(".local/play/big", "findings.json") == read("out/big", "findings.json")
