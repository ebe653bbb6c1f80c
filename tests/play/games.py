"""Small games with one fault each, for `python:tests.play.games:NAME`."""

import os
import random
import subprocess
import sys
import time

from soakd.play.demo.game import DemoGame


class Line:
    """Healthy: a walk along a line."""

    buttons = ("left", "right", "confirm")

    def reset(self, scene, seed):
        self.x = 0

    def step(self, pad):
        self.x = min(9, max(0, self.x - (pad & 1) + (pad >> 1 & 1)))
        if self.x == 3:
            return self.at_three()
        return None

    def at_three(self):
        return None

    def digest(self):
        return self.x


class Exits(Line):
    def at_three(self):
        sys.exit(7)


class Vanishes(Line):
    def at_three(self):
        os._exit(0)


class HangsOnSeedOne(Line):
    def reset(self, scene, seed):
        super().reset(scene, seed)
        while seed == 1:
            time.sleep(0.01)


class HangsWithChild(Line):
    def at_three(self):
        subprocess.Popen(["sleep", "600"])
        open(os.environ["SOAKD_TEST_MARKER"], "w").close()
        time.sleep(600)


class Unseeded(Line):
    def digest(self):
        return self.x, random.random()


# Of sizes that little else has, so that like processes put them at like addresses.
MONSTERS = [
    type("Monster", (), {"__slots__": [f"part{n}" for n in range(parts)]})
    for parts in range(48, 60, 2)
]


class OrderedByAddress(Line):
    def digest(self):
        herds = [[kind() for _ in range(18)] for kind in MONSTERS]
        return self.x, [[herd.index(monster) for monster in set(herd)] for herd in herds]


class Leaky(Line):
    best = 0

    def digest(self):
        self.best = max(self.best, self.x)
        return self.x, self.best


class Misshapen(Line):
    def values(self):
        return {"x": self.x}


class Chatty(Line):
    def step(self, pad):
        print("a frame")
        return super().step(pad)


class GatedDemo(DemoGame):
    def __init__(self):
        super().__init__(frozenset({"value", "non_finite"}))

    def reset(self, scene, seed):
        while seed == 2 and os.path.exists(os.environ["SOAKD_TEST_MARKER"]):
            time.sleep(0.05)
        super().reset(scene, seed)


class OverAtOnce(Line):
    def step(self, pad):
        return True


class NeverStarts(Line):
    def reset(self, scene, seed):
        raise FileNotFoundError("level.txt")


class NarrowCellar(Line):
    scenes = ("attic", "cellar", "hall")

    def reset(self, scene, seed):
        super().reset(scene, seed)
        self.width = 2 if scene == "cellar" else 9

    def values(self):
        return {"x": (self.x, 0, self.width)}


class Trap(Line):
    """Whoever gets to 3 stays there. The variants change only what happens after that."""

    def reset(self, scene, seed):
        super().reset(scene, seed)
        self.trapped_frames = 0

    def step(self, pad):
        if self.x == 3:
            self.trapped_frames += 1
        else:
            super().step(pad)


class FlickeringTrap(Trap):
    def digest(self):
        return (self.x, self.trapped_frames % 4) if self.trapped_frames else self.x


class RenamedTrap(Trap):
    def holder(self):
        return "pit"


class TimedTrap(FlickeringTrap):
    def step(self, pad):
        super().step(pad)
        if self.trapped_frames == 20:
            self.x = self.trapped_frames = 0


class Recorder(Line):
    def __init__(self):
        self.log = []

    def step(self, pad):
        self.log.append(pad)
        return super().step(pad)
