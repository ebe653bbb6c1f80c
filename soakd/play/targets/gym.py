"""A Gymnasium environment as a game. A step is a frame, and an episode's end a game over."""

import copy
import importlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import isfinite
from typing import Any

lazy import gymnasium

from soakd.core.errors import Refusal, missing_extra
from soakd.play.protocol import VIEWS
lazy from soakd.play.targets.gym_spaces import Actions, checker_for

# These packages register their environments on import.
_PACKAGES = {"MiniGrid-": "minigrid", "BabyAI-": "minigrid", "ALE/": "ale_py"}
_REALS = (int, float)


class GymGame:
    def __init__(self, environment_id: str, can_draw: bool) -> None:
        settings: dict[str, Any] = {"render_mode": "rgb_array"} if can_draw else {}
        if "repeat_action_probability" in gymnasium.spec(environment_id).kwargs:
            # Atari's sticky actions only blur the input, and its snapshots leave them out.
            settings["repeat_action_probability"] = 0.0
        self._env: Any = gymnasium.make(environment_id, disable_env_checker=True, **settings)
        core = self._env.unwrapped
        actions = Actions(self._env.action_space, _action_names(core))
        self.buttons, self.axes, self.exclusive = actions.buttons, actions.axes, actions.exclusive
        self._action_for = actions.action_for
        self._check = checker_for(self._env.observation_space, "observation")
        self._observation: Any = None
        self._reward = 0.0
        self._problem: str | None = None
        self.frames_per_second = core.metadata.get("render_fps") or 30
        if can_draw:
            self.picture = lambda: self._env.render()
        if hasattr(core, "ale"):
            self.snapshot, self.restore = self._clone_console, self._restore_console
        elif not isinstance(core, gymnasium.utils.EzPickle):
            # An EzPickle copy is a new environment, built from the constructor's arguments.
            self.snapshot, self.restore = self._copy, self._restore_copy
        own_parts = [name for name in ("digest", *VIEWS) if hasattr(core, f"soakd_{name}")]
        for name in own_parts:
            setattr(self, name, partial(self._ask_environment, f"soakd_{name}"))
        self._has_own_parts = bool(own_parts)
        self.nothing_to_detect = False

    def _ask_environment(self, method: str) -> object:
        return getattr(self._env.unwrapped, method)()

    def reset(self, scene: str, seed: int) -> None:
        match self._env.reset(seed=seed):
            case (observation, dict()):
                self._observation, self._reward = observation, 0.0
            case _:
                raise Refusal("bad-game", "reset must return an observation and an info dict")
        self._problem = self._check(self._observation)

    def step(self, pad: int) -> bool:
        observation, reward, is_over, is_cut, _ = self._env.step(self._action_for(pad))
        self._observation, self._reward = observation, reward
        self._problem = problem = self._check(observation)
        is_plain = not problem and not self._has_own_parts and isinstance(reward, _REALS)
        self.nothing_to_detect = is_plain and isfinite(reward)
        return bool(is_over or is_cut)

    def digest(self) -> object:
        # MiniGrid shows only what is ahead, and one corridor looks like another.
        place = getattr(self._env.unwrapped, "agent_pos", None)
        return self._observation, place

    def violations(self) -> tuple[str, ...]:
        return (self._problem,) if self._problem else ()

    def floats(self) -> dict[str, float]:
        # A vector of rewards is the environment's own affair.
        return {} if getattr(self._reward, "ndim", 0) else {"reward": self._reward}

    def _copy(self) -> Any:
        return copy.deepcopy((self._env, self._observation))

    def _restore_copy(self, snapshot: Any) -> None:
        self._env, self._observation = copy.deepcopy(snapshot)

    def _clone_console(self) -> Any:
        """deepcopy gives a console that has just been switched on."""
        core = self._env.unwrapped
        chance = core.np_random.bit_generator.state
        return core.ale.cloneState(include_rng=True), chance, self._observation

    def _restore_console(self, snapshot: Any) -> None:
        core = self._env.unwrapped
        state, core.np_random.bit_generator.state, self._observation = snapshot
        core.ale.restoreState(state)

    def close(self) -> None:
        self._env.close()


def _action_names(core: Any) -> list[str]:
    if hasattr(core, "get_action_meanings"):
        return list(core.get_action_meanings())
    return list(getattr(getattr(core, "actions", None), "__members__", ()))


def load_gym(name: str) -> Callable[[], GymGame]:
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    try:
        from gymnasium.envs import registration
    except ImportError:
        raise missing_extra("gym") from None
    # Once here, and not in every fork.
    for needed in ("soakd.play.targets.gym_spaces", "gymnasium.wrappers", "numpy.random"):
        importlib.import_module(needed)
    module, _, environment_id = name.rpartition(":")
    if module:
        sys.path.insert(0, os.getcwd())
    package = next((each for start, each in _PACKAGES.items() if name.startswith(start)), None)
    try:
        if module or package:
            importlib.import_module(module or package or "")
        elif environment_id not in registration.registry:
            with suppress(ImportError):
                importlib.import_module("ale_py")
        namespace, base, version = registration.parse_env_id(environment_id)
        if version is None:
            # The latest, as gymnasium.make would take.
            version = registration.find_highest_version(namespace, base)
            environment_id = registration.get_env_id(namespace, base, version)
        creator: Any = registration.spec(environment_id).entry_point
        creator = registration.load_env_creator(creator) if isinstance(creator, str) else creator
    except Exception as error:
        cause = str(error).rstrip(".")
        raise Refusal("bad-target", f"cannot load gym:{name}: {cause}") from None
    # On a wrapper's class this is a property.
    metadata = getattr(creator, "metadata", None)
    can_draw = isinstance(metadata, dict) and "rgb_array" in metadata.get("render_modes", ())
    return partial(GymGame, environment_id, can_draw)
