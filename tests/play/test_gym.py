"""Gymnasium environments as games."""

import gymnasium
import numpy
import pytest
from gymnasium import spaces

from soakd.play.pads import AXIS_BITS, AXIS_MAX
from soakd.play.targets.gym_spaces import Actions, checker_for
from tests.play.support import play, soakd

BRIEF = "--seeds", 1, "--frames", 200, "--softlock-frames", 120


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
class Wrapped(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(Ladder())
gymnasium.register("Wrapped-v0", Wrapped)
class Old(Ladder):
    def reset(self, *, seed=None, options=None):
        return [super().reset()[0]] * 2
gymnasium.register("Old-v0", Old)
"""


@pytest.mark.parametrize(
    ("name", "more"), [("Ladder", {}), ("Wrapped-v0", {}), ("Marked-v0", {"unbounded_growth": 2})]
)
def test_an_observation_outside_its_space_is_a_value_finding(name, more, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ladder.py").write_text(LADDER)
    findings = play(f"gym:ladder:{name}", tmp_path / "out", *BRIEF)["findings"]
    assert {f["detector"]: f["frames"] for f in findings} == {"non_finite": 5, "value": 7, **more}


def test_a_reset_of_the_old_gym_api_is_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ladder.py").write_text(LADDER)
    assert soakd("play", "gym:ladder:Old-v0", "--jobs", 1, "--no-report", *BRIEF) == 2
    assert "an observation and an info dict" in capsys.readouterr().err


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(5, start=-2),
        spaces.Box(-2, 2, (2, 2)),
        spaces.Box(1, numpy.inf, (1,)),
        spaces.Box(0, 3, (), numpy.int8),
        spaces.Box(0, numpy.inf, (1,), numpy.int64),
        spaces.Box(0, 1, (2,), bool),
        spaces.Dict(a=spaces.Box(-1, 1, ())),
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
    assert all(map(space.contains, chosen))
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
