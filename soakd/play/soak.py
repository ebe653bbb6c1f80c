"""A frame soak from its options to its verdict: planning, resuming and concluding."""

import os
import shlex
from contextlib import AbstractAsyncContextManager
from typing import Any

import msgspec

from soakd.core.errors import Refusal, SoakdError, first_leaf
from soakd.core.options import as_flags, nearest, parse_options
from soakd.core.paths import exists, is_folder
from soakd.core.progress import Progress
from soakd.core.redaction import without_secrets
from soakd.core.stopping import Stop
from soakd.play.campaign import Campaign
from soakd.play.cluster import cluster_crew
from soakd.play.crew import Crew, local_crew
from soakd.play.findings import KINDS, missing_parts
from soakd.play.labels import ROUND_TRIP, Label, Setup, Start, all_labels, check_start, read_save
from soakd.play.options import PlayOptions
from soakd.play.outputs import Outputs, conclude, known_signatures
from soakd.play.protocol import Profile
from soakd.play.state import STATE_FILE, Plan, State, read_state
from soakd.play.targets import split_target
from soakd.play.trials import profile_from

SEEDS = 4
_NOT_REPEATED = ("target", "resume", "overwrite", "output_dir", "tag", "dask")
_SHAPING = (
    *("seeds", "seed_base", "frames", "scenes", "save"),
    *("explore", "compare_frames", "shard", "duration_hours"),
)
_KEPT = (
    *("strict", "fail_on", "known", "card"),
    *("minimize", "minimize_secs", "confirm_max", "no_confirm"),
)


def _kept_options(options: PlayOptions) -> dict[str, Any]:
    defaults = PlayOptions(target=options.target)
    given = {name: getattr(options, name) for name in _KEPT}
    given |= {name: os.path.abspath(given[name]) for name in ("known", "card") if given[name]}
    return {name: value for name, value in given.items() if value != getattr(defaults, name)}


def with_kept_options(options: PlayOptions) -> PlayOptions:
    """A resume judges and reduces as the soak's first command did, where it says nothing else."""
    if not options.resume or not exists(options.directory() / STATE_FILE):
        return options
    kept = read_state(options.directory()).kept_options
    values = msgspec.structs.asdict(options) | {n: kept[n] for n in _KEPT if n in kept}
    return parse_options(PlayOptions, values | _kept_options(options), flags=True)


def command_for(options: PlayOptions) -> str:
    defaults = PlayOptions(target=options.target)
    given = {
        name: value
        for name, value in msgspec.structs.asdict(options).items()
        if name not in _NOT_REPEATED and value != getattr(defaults, name)
    }
    return shlex.join(["soakd", "play", without_secrets(options.target), *as_flags(given)])


def _plan(options: PlayOptions, setup: Setup, profile: Profile) -> Plan:
    labels = [label.strip() for label in options.scenes.split(",") if label.strip()]
    labels = labels or all_labels(profile)
    if options.save:
        labels = [label if "@" in label else f"{label}@{options.save}" for label in labels]
    seeds = options.seeds or (None if options.duration_hours else SEEDS)
    labels = list(dict.fromkeys(labels))
    return Plan(
        setup,
        labels,
        options.seed_base,
        seeds,
        options.frames,
        options.explore,
        options.compare_frames,
        options.share(),
    )


def _needs(plan: Plan, profile: Profile) -> dict[str, list[str]]:
    """What keeps each detector from firing: the game's lack, or this soak's own settings."""
    needs = {name: missing_parts(name, profile) for name in KINDS}
    if not plan.compare_frames:
        needs["nondeterminism"] = ["--compare-frames above 0"]
    if not any(ROUND_TRIP in Label.parse(label).variants for label in plan.labels):
        needs["save_roundtrip"] = needs["save_roundtrip"] or ["a +rt label in --scenes"]
    return needs


def _earlier_state(options: PlayOptions) -> State | None:
    path = options.directory()
    if not options.resume and not exists(path / STATE_FILE):
        return None
    try:
        earlier = read_state(path)
    except Refusal:
        if options.overwrite:
            return None
        raise
    if earlier.unseen and earlier.stop_reason == "bad-target" and not options.resume:
        # It was refused for a typing error, and this is the second try.
        return earlier
    if earlier.runs and not (earlier.is_finished or options.resume or options.overwrite):
        raise Refusal(
            "unfinished-run",
            f"{path} holds an unfinished soak; --resume finishes it and --overwrite discards it",
        )
    return earlier


def _resumed(earlier: State, fresh: State, options: PlayOptions) -> State:
    """`soakd play TARGET --resume` is enough; settings that are given must be the same."""
    if earlier.runs_total is None and earlier.budget_seconds is None:
        raise Refusal("resume-mismatch", "that is a merged result; resume its parts instead")
    bare = PlayOptions(target=options.target)
    is_bare = all(getattr(options, name) == getattr(bare, name) for name in _SHAPING)
    is_bare &= fresh.plan.setup == Setup(earlier.plan.setup.target)
    if not is_bare and (earlier.plan, earlier.budget_seconds) != (fresh.plan, fresh.budget_seconds):
        raise Refusal(
            "resume-mismatch",
            f"the soak there has other settings or scenes; it was `{earlier.command}`",
        )
    earlier.status, earlier.stop_reason = "running", None
    earlier.kept_options = fresh.kept_options
    return earlier


def _crew(options: PlayOptions) -> AbstractAsyncContextManager[Crew]:
    if options.dask:
        return cluster_crew(options.dask, options.target, options.jobs)
    return local_crew(options.target, options.jobs)


async def soak(options: PlayOptions, progress: Progress, stop: Stop) -> State | None:
    """Nothing if it was stopped before it began."""
    split_target(options.target)
    for name in set(options.fail_on) - KINDS.keys():
        raise Refusal("bad-option", f"there is no detector {name}{nearest(name, KINDS)}")
    if options.card and not os.path.isdir(options.card):
        raise Refusal("bad-option", f"--card: {options.card} is not a folder")
    known = known_signatures(options.known)
    setup = Setup(without_secrets(options.target), options.switches(), options.limits())
    async with _crew(options) as crew:
        with stop.interruptible():
            profile = await crew.do(profile_from, setup)
        if stop.signal_number:
            return None
        plan = _plan(options, setup, profile)
        if plan.runs_total() == 0:
            raise Refusal("bad-option", "this shard has no runs: there are more shards than runs")
        state = State(
            command=command_for(options),
            plan=plan,
            kept_options=_kept_options(options),
            runs_total=plan.runs_total(),
            budget_seconds=options.duration_hours and options.duration_hours * 3600,
            detectors=_needs(plan, profile),
        )
        saves = _saves_for(plan, profile, options.card)
        outputs = Outputs(options.directory())
        if not options.resume:
            outputs.directory.create()
        elif not is_folder(options.directory()):
            raise Refusal("bad-state", f"there is no soak to resume in {options.directory()}")
        with outputs.directory.locked():
            earlier = _earlier_state(options)
            if earlier and options.resume:
                state = _resumed(earlier, state, options)
                saves = _saves_for(state.plan, profile, options.card)
                outputs.reopen()
            else:
                outputs.clear(earlier)
            outputs.write_state(msgspec.json.encode(state))
            stop_reason = "signal"
            try:
                with stop.interruptible():
                    campaign = Campaign(options, state, profile, saves, outputs, progress)
                    stop_reason = await campaign.conduct(crew)
            except Exception as caught:
                error = first_leaf(caught)
                stop_reason = error.code if isinstance(error, SoakdError) else "internal-error"
                raise
            finally:
                conclude(state, stop_reason, known)
                outputs.write_results(state)
    return state


def _saves_for(plan: Plan, profile: Profile, card: str) -> dict[str, str]:
    saves = {label: read_save(card, label) for label in plan.labels}
    for label, save in saves.items():
        check_start(Start(label, 0, save), profile)
    return saves
