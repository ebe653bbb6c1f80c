"""A game's command with a secret in it, and with what only looks like one."""

import sys

import pytest

from soakd.play.replays import Replay, read_replay
from tests.play.support import play, soakd

GAME = """
import json, sys
for line in sys.stdin:
    fault = {"error": "no red piece"} if json.loads(line)["do"] == "step" else {}
    print(json.dumps({"buttons": ["a"], "digest": 0, **fault}), flush=True)
"""
FLAGS = "--seeds", 1, "--no-confirm", "--compare-frames", 0


@pytest.fixture
def game(tmp_path):
    (tmp_path / "game.py").write_text(GAME)
    return f"exec:{sys.executable} -S {tmp_path / 'game.py'}"


@pytest.fixture
def replay(tmp_path):
    (path := tmp_path / "a.toml").write_bytes(Replay(seed=0, input="1\n").encode())
    return path


def test_a_setting_is_kept_in_the_replay_and_must_not_change_on_resume(game, tmp_path, capsys):
    target = f"{game} --pass 2 --token red"
    [finding] = play(target, tmp_path / "out", *FLAGS)["findings"]
    assert finding["signature"] == "tick_error|main|no red piece"
    assert read_replay(tmp_path / "out" / finding["replay"]).target == target
    play(target.replace("--pass 2", "--pass 3"), tmp_path / "out", "--resume", exit_code=2)
    assert "resume-mismatch" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["false", "echo"])
def test_no_error_of_a_replay_repeats_the_secret(command, replay, capsys):
    assert soakd("replay", replay, "--target", f"exec:{command} --token hunter2") == 2
    said = capsys.readouterr().err
    assert "[redacted]" in said and "hunter2" not in said


def test_the_game_before_a_fix_may_be_named_by_a_variable(game, replay, capsys, monkeypatch):
    monkeypatch.setenv("OLD_GAME", game)
    assert soakd("replay", replay, "--target", "demo", "--before", "env:OLD_GAME") == 0
    assert "before the fix, fired" in capsys.readouterr().out
