"""The cheapest game in each Python form. `python counter.py FORM FRAMES` plays it without soakd."""

import json
import subprocess
import sys


class Counter:
    buttons = ("more", "less")

    def reset(self, scene, seed):
        self.count = 0

    def step(self, pad):
        self.count += (pad & 1) - (pad >> 1)

    def digest(self):
        return self.count


def bare_python(frames):
    game = Counter()
    game.reset("main", 0)
    for frame in range(frames):
        game.step(frame & 3)
        game.digest()


def bare_exec(frames):
    pipe = subprocess.PIPE
    with subprocess.Popen(["node", "counter.js"], stdin=pipe, stdout=pipe, text=True) as game:
        request = json.dumps({"do": "step", "pads": [1, 2] * 250})
        for _ in range(frames // 500):
            print(request, file=game.stdin, flush=True)
            for _ in range(500):
                game.stdout.readline()


def bare_gym(frames):
    import counter_env

    env = counter_env.CounterEnv()
    env.reset(seed=0)
    for frame in range(frames):
        env.step(frame % 3)


def bare_pygame(frames):
    import counter_pygame

    counter_pygame.main(range(frames))


if __name__ == "__main__":
    globals()[f"bare_{sys.argv[1]}"](int(sys.argv[2]))
