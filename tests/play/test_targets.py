"""One planted softlock through every kind of target, and what is particular to each."""

import shutil
import sys
import textwrap

import gymnasium
import numpy
import pytest
from gymnasium import spaces

from soakd.play.pads import AXIS_BITS, AXIS_MAX
from soakd.play.replays import Replay
from soakd.play.targets.gym_spaces import Actions, checker_for
from tests.play.support import EXAMPLES, play, read, soakd

NODE = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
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


@pytest.mark.parametrize("name", ["CliffWalking-v1", "Pendulum-v1", "MiniGrid-DoorKey-5x5-v0"])
def test_a_healthy_environment_gives_no_finding(name, tmp_path):
    results = play(f"gym:{name}", tmp_path, *BRIEF, "--frames", 1000, "--strict")
    assert results["frames"] == 1000
    assert results["scenes"][0]["distinctStates"] > 1


LADDER = """
import gymnasium
class Ladder(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Discrete(7)
    def reset(self, *, seed=None, options=None):
        self.rung = 0
        return self.rung, {}
    def step(self, action):
        self.rung += action
        return self.rung, float("nan") if self.rung == 5 else 0, self.rung == 7, False, {}
class Marked(Ladder):
    def soakd_queues(self):
        return {"rungs": 5000 * (self.rung == 2)}
gymnasium.register("Ladder-v0", Ladder)
gymnasium.register("Marked-v0", Marked)
"""


@pytest.mark.parametrize(("name", "more"), [("Ladder", {}), ("Marked", {"unbounded_growth": 2})])
def test_an_observation_outside_its_space_is_a_value_finding(name, more, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ladder.py").write_text(LADDER)
    findings = play(f"gym:ladder:{name}-v0", tmp_path / "out", *BRIEF)["findings"]
    assert {f["detector"]: f["frames"] for f in findings} == {"non_finite": 5, "value": 7, **more}


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(5, start=-2),
        spaces.Box(-2, 2, (2, 2)),
        spaces.Box(1, numpy.inf, (1,)),
        spaces.Box(0, 3, (), numpy.int8),
        spaces.MultiBinary(3),
        spaces.MultiDiscrete([2, 9]),
        spaces.Dict(a=spaces.Discrete(3), b=spaces.Tuple([spaces.MultiBinary(2)])),
    ],
    ids=str,
)
def test_every_pad_is_an_action_in_the_space(space):
    actions = Actions(space, [])
    pads = [0, *(1 << bit for bit in range(len(actions.buttons)))]
    for level in (1, 500, AXIS_MAX):
        pads.append(sum(level << AXIS_BITS * axis for axis in range(len(actions.axes))))
    chosen = [actions.action_for(pad) for pad in pads]
    assert all(
        space.contains(numpy.asarray(a) if space.shape == () and actions.axes else a)
        for a in chosen
    )
    assert len({str(action) for action in chosen}) > 1


@pytest.mark.parametrize(
    "value",
    [[0, 1], [0, 1.5], [numpy.nan, 0], [0, 0, 0]],
)
def test_the_quick_check_of_an_observation_agrees_with_gymnasium(value):
    space = gymnasium.spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Discrete(2))
    for number in (numpy.int64(1), 2):
        observation = {"a": numpy.array(value, numpy.float32), "b": number}
        assert (checker_for(space, "it")(observation) is None) == space.contains(observation)


def pygame_target(folder, body, notes=None):
    head = "import os, pathlib, random, time, pygame\npygame.display.init()\n"
    head += "screen = pygame.display.set_mode((100, 100))\n"
    (folder / "game.py").write_text(head + textwrap.dedent(body))
    if notes:
        (folder / "game.soakd.toml").write_text(textwrap.dedent(notes))
    return f"pygame:{folder / 'game.py'}"


def test_a_pygame_program_gets_virtual_time_seeded_chance_and_a_new_home(tmp_path):
    body = """
        record = pathlib.Path.home() / "record"
        assert not record.exists()
        record.touch()
        random.seed()
        pygame.time.set_timer(pygame.USEREVENT, 60_000)
        began = time.time()
        for minute in range(20):
            time.sleep(60)
            assert len(pygame.event.get(pygame.USEREVENT)) == 1
            screen.fill((random.Random().randrange(256), random.randrange(256), 0))
            pygame.event.clear()
            pygame.display.update()
        assert round(time.time() - began) * 1000 == pygame.time.get_ticks() == 1_200_000
    """
    play(pygame_target(tmp_path, body), tmp_path / "out", *BRIEF, "--frames", 50, "--strict")


def test_a_click_reaches_a_pygame_program_that_only_waits_for_events(tmp_path):
    body = """
        def main():
            while True:
                event = pygame.event.wait()
                if event.type == pygame.MOUSEBUTTONDOWN and min(event.pos) > 50:
                    assert pygame.mouse.get_pos() != event.pos
        main()
    """
    flags = *BRIEF, "--frames", 2000, "--softlock-frames", 1800, "--minimize", 12
    [finding] = play(pygame_target(tmp_path, body), tmp_path / "out", *flags)["findings"]
    assert finding["signature"] == "panic|main|AssertionError@game.py:main"
    assert finding["confirmed"]


def test_the_file_beside_a_pygame_program_gives_keys_start_up_progress_and_game_over(tmp_path):
    body = """
        while not pygame.key.get_pressed()[pygame.K_F5]:
            pygame.display.flip()
        def main():
            score = 0
            while True:
                assert not any(event.type == pygame.MOUSEMOTION for event in pygame.event.get())
                score += pygame.key.get_pressed()[pygame.K_j] and score < 3
                pygame.display.flip()
        main()
    """
    notes = """
        keys = ["j", "f5"]
        mouse = false
        startup = "1 f5"
        progress = "score"
    """
    target = pygame_target(tmp_path, body, notes)
    [finding] = play(target, tmp_path / "out", *BRIEF, "--frames", 600)["findings"]
    assert (finding["detector"], finding["frames"]) == ("softlock", 3)
    target = pygame_target(tmp_path, body, notes + 'game_over = "score == 3"')
    play(target, tmp_path / "out", *BRIEF, "--strict")


def test_a_mistyped_expression_is_refused_however_short_the_soak(tmp_path, capsys):
    body = """
        for hp in range(500):
            pygame.display.flip()
    """
    target = pygame_target(tmp_path, body, 'values = "dict(hp=(hpp, 0, 5))"')
    play(target, tmp_path / "out", *BRIEF, "--frames", 20, exit_code=2)
    assert "name 'hpp' is not defined" in capsys.readouterr().err
    assert read(tmp_path / "out", "summary.json")["status"] == "failed"
    target = pygame_target(tmp_path, body, 'progress = "1 / (hp - 3)"')
    play(target, tmp_path / "other", *BRIEF, "--frames", 9, "--no-confirm", "--fail-on", "panic")


def test_a_mistyped_expression_ends_a_long_soak_early(tmp_path, monkeypatch):
    monkeypatch.setattr("soakd.play.campaign.UNSEEN_FRAMES_MAX", 30)
    target = pygame_target(tmp_path, "while True: pygame.display.flip()", 'game_over = "lifes"')
    flags = *BRIEF, "--seeds", 50, "--frames", 20, "--no-confirm", "--compare-frames", 0
    assert play(target, tmp_path / "out", *flags, exit_code=2)["runs"] == 2


def test_an_expression_needs_a_value_in_only_one_run(tmp_path):
    body = """
        if random.random() < 0.5:
            hp = 3
        pygame.display.flip()
        pygame.display.flip()
        pygame.display.flip()
    """
    # Python's generator starts with 0.84 for seed 0, and with 0.13 for seed 1.
    target = pygame_target(tmp_path, body, 'values = "dict(hp=(hp, 0, 5))"')
    flags = *BRIEF, "--frames", 2, "--compare-frames", 0, "--strict"
    play(target, tmp_path / "one", *flags, exit_code=2)
    play(target, tmp_path / "two", *flags, "--seeds", 2)


def test_a_replay_whose_expression_has_lost_its_variable_is_stale(tmp_path, capsys):
    replay = Replay(seed=0, signature="value|main|hp", input="9\n")
    (path := tmp_path / "a.toml").write_bytes(replay.encode())
    for name, verdict in (("hp", "fired"), ("health", "stale")):
        body = f"for {name} in range(50): pygame.display.flip()"
        target = pygame_target(tmp_path, body, 'values = "dict(hp=(hp, 0, 5))"')
        assert soakd("replay", path, "--target", target) == 1
        assert capsys.readouterr().out.startswith(verdict)


MENU = """
    from controls import BACK
    is_in_menu, x = False, 0
    while True:
        for event in pygame.event.get(pygame.KEYDOWN):
            if event.key == pygame.K_q:
                raise SystemExit
            is_in_menu = event.key == pygame.K_i or (is_in_menu and event.key != BACK)
        x += not is_in_menu and pygame.key.get_pressed()[pygame.K_RIGHT]
        screen.fill((x % 256, is_in_menu, 0))
        pygame.display.flip()
"""


@pytest.mark.parametrize(("back", "found"), [("K_F2", []), ("KMOD_NONE", ["softlock"])])
def test_keys_come_from_the_source_and_quitting_is_no_way_out(back, found, tmp_path):
    (tmp_path / "controls.py").write_text(f"from pygame import {back} as BACK")
    flags = *BRIEF, "--frames", 1000, "--no-confirm"
    results = play(pygame_target(tmp_path, MENU), tmp_path / "out", *flags)
    assert [finding["detector"] for finding in results["findings"]] == found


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
