"""One planted softlock through every kind of target, and games behind `exec:`."""

import sys

import pytest

from tests.node import has_node
from tests.play.support import EXAMPLES, play, soakd

NODE = pytest.mark.skipif(not has_node(), reason="needs a recent Node.js")
BRIEF = "--seeds", 1, "--frames", 200, "--softlock-frames", 120


@pytest.mark.parametrize(
    "target",
    [
        "python:corridor:Corridor",
        "gym:corridor_env:Corridor-v0",
        "pygame:corridor_pygame.py",
        pytest.param("exec:node corridor.js", marks=NODE),
    ],
)
def test_a_softlock_behind_an_idle_animation_is_found_and_reduced(target, tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    flags = "--seeds", 8, "--frames", 150, "--softlock-frames", 900
    [finding] = play(target, tmp_path, *flags)["findings"]
    assert (finding["detector"], finding["confirmed"]) == ("unresponsive", True)
    # Twelve steps to the chest, and a press with the last or after it.
    assert finding["frames"] in (12, 13)
    assert soakd("replay", tmp_path / finding["replay"], "--target", target) == 1


REMOTE = """
import json, os, sys
def say(message): print(json.dumps(message), flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if request["do"] == "hello":
        say({"buttons": ["right", "left"], "parts": ["values", "save", "load"]})
    elif request["do"] == "save":
        say({"result": {"x": x}})
    for pad in request.get("pads", [0] if request["do"] in ("reset", "load") else []):
        x = 0 if request["do"] == "reset" else max(0, min(9, x + (pad & 1) - (pad >> 1)))
        view = {"digest": x, "values": {"x": [x, 0, 9]}}
        if x == 4:
            FAULT
        say(view)
        if view.get("over") or view.get("error"):
            break
"""


@pytest.mark.parametrize(
    ("fault", "signatures"),
    [
        ("os.abort()", ["crash|main|signal:SIGABRT"]),
        ("view['error'] = 'tile 17 is missing'", ["tick_error|main|tile N is missing"]),
        ("view['values']['x'][2] = 3", ["value|main|x"]),
        ("view['over'] = True", []),
    ],
)
def test_a_fault_inside_a_batch_is_pinned_to_its_frame(fault, signatures, tmp_path):
    (tmp_path / "game.py").write_text(REMOTE.replace("FAULT", fault))
    target = f"exec:{sys.executable} -S {tmp_path / 'game.py'}"
    flags = *BRIEF, "--frames", 500, "--scenes", "main+rt"
    findings = play(target, tmp_path / "out", *flags)["findings"]
    assert [(each["signature"], each["frames"]) for each in findings] == [
        (s, 4) for s in signatures
    ]


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("dmeo", "did you mean demo"),
        ("demo:softlok", "did you mean softlock"),
        ("gym:", "is not a target"),
        ("gym:CartPol-v1", "CartPole"),
        ("pygame:missing.py", "no file missing.py"),
        ("python:nowhere:Game", "No module named 'nowhere'"),
        ("python:builtins:dict", "has no buttons"),
        ("exec:no-such-program", "no program"),
        ("exec:false", "exit:1"),
        ("exec:echo hello", "not a line with one JSON object"),
    ],
)
def test_a_broken_target_gets_one_clear_line(target, words, tmp_path, capsys):
    assert soakd("play", target, "--jobs", 1, "--output-dir", tmp_path / "out") == 2
    error = capsys.readouterr().err
    assert words in error
    assert error.count("\n") == 1
    assert not (tmp_path / "out").exists()
