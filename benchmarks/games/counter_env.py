"""counter.py's game, for `gym:`."""

import gymnasium
import numpy


class CounterEnv(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(3)
    observation_space = gymnasium.spaces.Box(-1e9, 1e9, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return numpy.zeros(1, "float32"), {}

    def step(self, action):
        self.count += (0, 1, -1)[action]
        return numpy.array([self.count], "float32"), 0.0, False, False, {}


gymnasium.register("Counter-v0", entry_point=CounterEnv)
