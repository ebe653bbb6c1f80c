"""Joining the output directories of several soaks of one target."""

from itertools import combinations, product
from math import gcd
from pathlib import Path

from msgspec.json import encode
from msgspec.structs import replace

from soakd.core.errors import Refusal
from soakd.core.files import Directory
from soakd.play.options import MergeOptions
from soakd.play.outputs import Outputs, conclude, known_signatures
from soakd.play.state import STATE_FILE, Finding, Part, State, read_state


def _parts_of(state: State) -> list[Part]:
    return state.parts or [Part(state.plan, state.runs, state.is_finished)]


def _seeds_played(part: Part) -> dict[str, range]:
    """By label. A shard comes back to a label after as many runs as `period`."""
    plan, seeds = part.plan, {}
    labels, shards = len(plan.labels), plan.shard[1]
    period = labels // gcd(labels, shards)
    step = period * shards // labels
    for number in range(min(period, part.runs)):
        first, label = plan.locate(number)
        count = len(range(number, part.runs, period))
        seeds[plan.labels[label]] = range(first, first + count * step, step)
    return seeds


def _shared_run(one: Part, other: Part) -> str | None:
    """Other limits or another length do not make another run: the input starts out the same."""
    plan, other_plan = one.plan, other.plan
    if (plan.setup.switches, plan.explore) != (other_plan.setup.switches, other_plan.explore):
        return None
    theirs = _seeds_played(other)
    for label, seeds in _seeds_played(one).items():
        if label in theirs:
            earlier, later = sorted((seeds, theirs[label]), key=lambda each: each.start)
            for seed in later[: earlier.step]:
                if seed in earlier:
                    return f"{label} with seed {seed}"
    return None


def _check(soaks: dict[Path, State]) -> None:
    """A soak keeps only totals, so a run that two of them share could not be counted once."""
    for (path, state), (other_path, other) in combinations(soaks.items(), 2):
        if state.plan.setup.target != other.plan.setup.target:
            raise Refusal("bad-merge", f"{path} and {other_path} are soaks of different targets")
        for pair in product(_parts_of(state), _parts_of(other)):
            if run := _shared_run(*pair):
                raise Refusal(
                    "bad-merge",
                    f"{path} and {other_path} both played {run}, which would count twice; "
                    "leave one out, or play it again with another --seed-base",
                )


def gaps_in(parts: list[Part]) -> list[str]:
    """The shards that are missing or unfinished. None that has no runs is missed."""
    gaps: list[str] = []
    families: dict[bytes, dict[int, Part]] = {}
    for part in parts:
        index, count = part.plan.shard
        families.setdefault(encode(replace(part.plan, shard=(0, count))), {})[index] = part
    for shards in families.values():
        plan = next(iter(shards.values())).plan
        count = plan.shard[1]
        for index in range(count):
            name = f"shard {index or count}/{count}" if count > 1 else "a soak"
            if index in shards:
                gaps += [f"{name} is unfinished"] * (not shards[index].is_finished)
            elif replace(plan, shard=(index, count)).runs_total() != 0:
                gaps.append(f"{name} is missing")
    return gaps


def merge(options: MergeOptions) -> State:
    destination = Path(options.output_dir)
    soaks = {Path(name): read_state(Path(name)) for name in options.directories}
    if any(path.resolve() == destination.resolve() for path in soaks):
        raise Refusal("bad-merge", "--output-dir must not be one of the directories to join")
    _check(soaks)
    known = known_signatures(options.known)
    states = list(soaks.values())
    merged = State(
        command="\n".join(state.command for state in states),
        plan=replace(states[0].plan, shard=(0, 1)),
        detectors={
            name: min((state.detectors.get(name, needs) for state in states), key=len)
            for name, needs in states[0].detectors.items()
        },
        runs=sum(state.runs for state in states),
        frames=sum(state.frames for state in states),
        game_overs=sum(state.game_overs for state in states),
        longest_life_frames=max(state.longest_life_frames for state in states),
        elapsed_seconds=max(state.elapsed_seconds for state in states),
        parts=[part for state in states for part in _parts_of(state)],
    )
    for state in states:
        merged.add_reach(state.reach)
        merged.add_unseen(state.unseen)

    labels = [label for part in merged.parts for label in part.plan.labels]
    occurrences = sorted(
        (finding.seed, labels.index(finding.label), order, path, index)
        for order, (path, state) in enumerate(soaks.items())
        for index, finding in enumerate(state.findings)
    )
    firsts: dict[str, Finding] = {}
    files: dict[str, bytes] = {}
    for *_, path, index in occurrences:
        finding = soaks[path].findings[index]
        if first := firsts.get(finding.signature):
            first.runs += finding.runs
            continue
        firsts[finding.signature] = finding
        files |= {
            name: Directory(path).read(name) for name in (finding.replay, finding.gif) if name
        }
    merged.findings = list(firsts.values())
    conclude(merged, "incomplete" if gaps_in(merged.parts) else "merged", known)

    outputs = Outputs(destination)
    outputs.directory.create()
    with outputs.directory.locked():
        earlier = read_state(destination) if (destination / STATE_FILE).exists() else None
        if earlier and not earlier.is_finished and earlier.stop_reason != "incomplete":
            raise Refusal("unfinished-run", f"{destination} holds an unfinished soak")
        outputs.clear(earlier)
        for name, content in files.items():
            outputs.write_file(name, content)
        outputs.write_results(merged)
    return merged
