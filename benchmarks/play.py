"""The frame soak beside its peers and limits. `scripts/bench play [PART...] [--long]`.

minigrid   `soakd play` against a bare loop of `env.step` with random actions, in CPU time, all
           processes counted. Start-up is measured apart, by a run of one frame, and left out of
           both sides. The best of three rounds counts, for each.
hypothesis frames a CPU second on a trivial game, against a RuleBasedStateMachine's steps.
jobs       wall time of one job against two. It needs two idle cores.
reduction  game steps and resulting length, for each of the demo's defects, against ddmin under the
           same rules. ddmin remembers what it has tried and stops a trial when the finding fires.
explore    frames until the defect behind the vault's five locked rooms, with and without --explore.
replay     reading and playing a replay of a million frames, against the bare engine.
"""

import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from functools import cache
from itertools import pairwise, product
from pathlib import Path

from benchmarks.games.counter import Counter
from soakd.play.demo import load_demo
from soakd.play.demo.world import DEFECTS
from soakd.play.driver import Run, play_run
from soakd.play.findings import DEADLY, STUCK
from soakd.play.journal import Journal
from soakd.play.labels import Setup, Start, all_labels
from soakd.play.playback import judge_ending
from soakd.play.reduction import BRIEF_WINDOW_FRAMES, Budget, reduce_in_process, split
from soakd.play.replays import Replay
from soakd.play.session import Session
from soakd.play.stage import Stage

SCALE = 4 if "--long" in sys.argv else 1
MINIGRID = "MiniGrid-DoorKey-8x8-v0"


def soakd(*arguments):
    """CPU seconds of the command and all its processes, wall seconds, and its output."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "soakd", *map(str, arguments)], capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall, done.stdout


def play(target, *flags):
    with tempfile.TemporaryDirectory() as folder:
        cpu, wall, output = soakd("play", target, "--no-report", "--output-dir", folder, *flags)
    summary = json.loads(output)
    assert summary["status"] == "passed"
    return cpu, wall, summary["frames"]


def minigrid():
    import gymnasium
    import minigrid  # noqa: F401

    def bare(frames):
        env, choose = gymnasium.make(MINIGRID, disable_env_checker=True), random.Random(0).randrange
        env.reset(seed=0)
        began = time.process_time()
        for _ in range(frames):
            _, _, is_over, is_cut, _ = env.step(choose(7))
            if is_over or is_cut:
                env.reset()
        return time.process_time() - began

    flags = f"gym:{MINIGRID}", "--jobs", 1
    start_up = min(play(*flags, "--seeds", 1, "--frames", 1)[0] for _ in range(2))
    frames = 96_000 * SCALE
    rounds = [(bare(frames), play(*flags, "--seeds", 4 * SCALE)[0]) for _ in range(3)]
    bare_cpu, cpu = map(min, zip(*rounds, strict=True))
    limit = frames / bare_cpu
    ours = frames / (cpu - start_up)
    print(
        f"minigrid: {ours:,.0f} frames/s, bare loop {limit:,.0f}: {ours / limit:.0%} "
        f"({frames / cpu / limit:.0%} with the {start_up:.1f} s of start-up)"
    )


def hypothesis():
    from hypothesis import HealthCheck, settings, strategies
    from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

    steps = 0

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.game = Counter()
            self.game.reset("main", 0)

        @rule(pad=strategies.integers(0, 3))
        def press(self, pad):
            nonlocal steps
            steps += 1
            self.game.step(pad)

    began = time.process_time()
    chosen = settings(
        max_examples=60 * SCALE,
        stateful_step_count=200,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Machine, settings=chosen)
    theirs = steps / (time.process_time() - began)
    cpu, _, frames = play(
        "python:benchmarks.games.counter:Counter", "--jobs", 1, "--seeds", 60 * SCALE
    )
    ours = frames / cpu
    print(f"hypothesis: {ours:,.0f} frames/s, Hypothesis {theirs:,.0f}: {ours / theirs:.0f}x")


def jobs():
    one, two = (play("demo", "--seeds", 4 * SCALE, "--jobs", count)[1] for count in (1, 2))
    print(f"jobs: one {one:.1f} s, two {two:.1f} s: {one / two:.2f}x")


def stage_for(defect, emit):
    return Stage(load_demo(defect)(), Setup(f"demo:{defect}"), Journal(), emit)


def first_hit(defect, seed_base=0):
    hits = []
    stage = stage_for(defect, hits.append)
    for seed in range(seed_base, seed_base + 100):
        for label in all_labels(stage.profile):
            play_run(stage, Run(Start(label, seed), 24_000))
            if hits:
                return hits[0]
    raise AssertionError(f"{defect} was not found")


def ddmin(items, fails):
    """Zeller and Hildebrandt's algorithm: subsets, then complements, then finer."""
    parts = 2
    while len(items) >= 2:
        cuts = [len(items) * index // parts for index in range(parts + 1)]
        spans = list(pairwise(cuts))
        if subset := next((items[a:b] for a, b in spans if fails(items[a:b])), None):
            items, parts = subset, 2
        elif rest := next((c for a, b in spans if fails(c := items[:a] + items[b:])), None):
            items, parts = rest, max(parts - 1, 2)
        elif parts < len(items):
            parts = min(len(items), 2 * parts)
        else:
            break
    return items


def fired_after(stage, hit, pads):
    """The length of the replay that these pads make, if the finding fires."""
    fired = []

    def on_hit(each):
        fired.extend([each] * (each.signature == hit.signature))
        return bool(fired)

    session = Session(stage, hit.start, on_hit, only=hit.detector)
    session.feed(pads)
    judge_ending(session, hit.detector, BRIEF_WINDOW_FRAMES, is_thorough=False)
    return len(pads if hit.detector in STUCK else fired[0].pads) if fired else None


class OverBudget(Exception):
    pass


def reduce_with_ddmin(defect, hit, steps_max):
    """Steps and the length reached. It is stopped once it is hopelessly behind."""
    stage, (head, window) = stage_for(defect, None), split(hit)
    shortest = len(hit.pads)

    @cache
    def fails(pads):
        nonlocal shortest
        if stage.steps > steps_max:
            raise OverBudget
        length = fired_after(stage, hit, [*pads, *window])
        shortest = shortest if length is None else min(shortest, length)
        return length is not None

    try:
        ddmin(tuple(head), fails)
    except OverBudget:
        return stage.steps, shortest, False
    return stage.steps, shortest, True


def reduction():
    ratios, longer = [], []
    # These take a process for each trial, on both sides; the vault needs --explore.
    defects = [name for name in DEFECTS if name not in (*DEADLY, "nondeterminism", "vault")]
    for seed_base, defect in product(range(0, 100 * SCALE, 100), defects):
        hit = first_hit(defect, seed_base)
        improved = [hit]
        stage = stage_for(defect, improved.append)
        reduce_in_process(stage, hit, Budget(5000, 120))
        # Our trials take short cuts, so the closing confirmation counts too.
        length = fired_after(stage, improved[-1], improved[-1].pads)
        steps = stage.steps
        assert length is not None, f"the reduced replay of {defect} does not fire"
        their_steps, their_length, is_done = reduce_with_ddmin(defect, hit, 500_000 * SCALE)
        ratios.append(steps / their_steps)
        longer += [defect] * (length > their_length)
        print(
            f"  {defect:<17}{len(hit.pads):>6} frames to {length:>5} in {steps:>9,} steps; "
            f"ddmin to {their_length:>5} in {their_steps:>9,}{'' if is_done else ', stopped'}"
        )
    print(
        f"reduction: median {statistics.median(ratios):.1%} of ddmin's steps; "
        f"longer results: {', '.join(longer) or 'none'}"
    )


def frames_to_treasure(seed, explore, frames_max):
    hits = []
    run = Run(Start("vault", seed), frames_max, explore)
    stage = stage_for("vault", hits.append)
    play_run(stage, run)
    return stage.steps, bool(hits)


def explore():
    def mean(results):
        """Frames for each find; runs that found nothing count their frames."""
        finds = sum(is_found for _, is_found in results)
        return sum(frames for frames, _ in results) / max(1, finds), finds

    ours, our_finds = mean([frames_to_treasure(seed, True, 200_000) for seed in range(8)])
    plain = [frames_to_treasure(seed, False, 100_000) for seed in range(12 * SCALE)]
    theirs, their_finds = mean(plain)
    print(
        f"explore: {ours:,.0f} frames a find ({our_finds} of 8 runs), plain play "
        f"{'' if their_finds else 'over '}{theirs:,.0f} ({their_finds} of {len(plain)}): "
        f"{ours / theirs:.1%}"
    )


def replay():
    choose = random.Random(0).choice
    spans = [(choose((1, 1, 2, 4)), choose(("left", "right", "up", ""))) for _ in range(500_000)]
    text = "".join(f"{frames} {buttons}\n" for frames, buttons in spans)
    recorded = Replay(target="demo", scene="vault", seed=0, input=text)
    stage = stage_for("", None)
    pads = recorded.pads(stage.profile)
    stage.game.reset("vault", 0)
    began = time.process_time()
    for pad in pads:
        stage.game.step(pad)
    bare = time.process_time() - began
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "long.replay.toml")).write_bytes(recorded.encode())
        reading = soakd("regress", folder, "--parse-only")[0]
        whole = soakd("replay", path)[0]
    print(
        f"replay: {len(pads):,} frames in {whole:.1f} s with every detector, of which "
        f"{reading:.1f} s to start and read; the bare engine takes {bare:.1f} s"
    )


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (minigrid, hypothesis, jobs, reduction, explore, replay)
    }
    for name in [word for word in sys.argv[1:] if word != "--long"] or parts:
        parts[name]()
