"""Many short simulations, each with its own workload, faults and emulator switches."""

import multiprocessing
import os
import shlex
import shutil
import signal
import tempfile
from collections import Counter
from collections.abc import Generator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path
from threading import Thread
from typing import Annotated, Any

from soakd.core.errors import first_leaf
from soakd.core.options import Options, as_flags, option
from soakd.core.processes import usable_cores
from soakd.core.progress import Progress
from soakd.core.streams import Stream
from soakd.soak.faults.names import NAMES, expand
from soakd.soak.launch import run_soak
from soakd.soak.options import RunOptions, split_list
from soakd.soak.plan import PROBE_EVERY_CYCLES, REOPEN_EVERY_CYCLES
from soakd.soak.records import MARKERS
from soakd.soak.summary import Summary
from soakd.soak.tables import TABLES
from soakd.soak.wiring import Hooks

# Long enough for a reopen. The others are long enough for a probe.
LONG_RUN_CHANCE = 0.02
SEEDS_QUEUED = 1000


class SwarmOptions(Options, kw_only=True):
    seeds: Annotated[int, option("How many runs.", ge=1, le=10_000_000)] = 20
    seed_base: Annotated[int, option("The first run's seed.", ge=0, le=2**32 - 10_000_001)] = 0
    jobs: Annotated[int, option("Runs at once. Default: one a core.", ge=1, le=256)] | None = None
    faults: Annotated[str, option("What each run's mix is drawn from.", metavar="LIST")] = "all"
    output_dir: Annotated[
        str, option("Keeps a failed run of each signature.", metavar="DIR", is_path=True)
    ] = ".local/swarm"


class Stopped(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


@dataclass(frozen=True)
class Result:
    seed: int
    # None for a run that passed.
    signature: str | None
    faults: dict[str, int]
    virtual_seconds: float


@dataclass
class Tally:
    runs: int = 0
    virtual_seconds: float = 0.0
    faults: Counter[str] = field(default_factory=Counter)
    failures: dict[str, list[int]] = field(default_factory=dict)
    # Set if a signal ended the swarm early.
    signal_number: int | None = None


def _pool_of(faults: str) -> list[str]:
    return expand(split_list(faults.lower()), simulated=True)


def mix_of(seed: int, faults: str) -> dict[str, Any]:
    """The options of one seed's run. Leaving faults out lets the others strike more often."""
    stream = Stream(seed, "swarm")
    pool = _pool_of(faults)
    share = stream.choice((0.2, 0.5, 1.0))
    chosen = [name for name in pool if stream.chance(share)]
    is_long = stream.chance(LONG_RUN_CHANCE)
    return {
        "seed": seed,
        "cycles": (REOPEN_EVERY_CYCLES if is_long else PROBE_EVERY_CYCLES) + 1,
        "interval_seconds": stream.choice((0, 5, 60)),
        "actors": stream.between(1, 4),
        "operations_per_actor": stream.between(1, 10),
        "tables": ",".join(stream.sample(list(TABLES), stream.between(1, 3))),
        "faults": "all" if len(chosen) == len(NAMES) else ",".join(chosen) or "none",
        "switches": "random",
    }


def command_of(seed: int, faults: str) -> str:
    return shlex.join(["soakd", "run", "--simulate", *as_flags(mix_of(seed, faults))])


def signature_of(summary: Summary) -> str | None:
    if summary.status == "passed":
        return None
    if first := summary.first_failure:
        failure = first.failure
        return "/".join(filter(None, (failure.step, failure.reason, failure.kind)))
    markers = (marker.reason for name in MARKERS if (marker := getattr(summary, name)))
    return f"end/{next(markers, summary.stop_reason)}"


def _run_seed(scratch: Path, faults: str, hooks: Hooks | None, seed: int) -> Result:
    path = scratch / str(seed)
    options = RunOptions(simulate=True, output_dir=str(path), **mix_of(seed, faults))
    try:
        summary = run_soak(options, {}, None, hooks)
    except Exception as error:
        return Result(seed, f"raised/{type(first_leaf(error)).__name__}", {}, 0.0)
    if summary.status == "interrupted":
        raise Stopped(summary.exit_code - 128)
    if summary.status == "passed":
        shutil.rmtree(path)
    return Result(seed, signature_of(summary), summary.faults, summary.elapsed_seconds)


def _results(options: SwarmOptions, scratch: Path, hooks: Hooks | None) -> Generator[Result]:
    seeds = range(options.seed_base, options.seed_base + options.seeds)
    run = partial(_run_seed, scratch, options.faults, hooks)
    jobs = min(options.jobs or usable_cores(), options.seeds)
    # Even one job gets a worker, since a run that is just ending takes no notice of a signal.
    if jobs == 1 and hooks:
        yield from map(run, seeds)
        return
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _follow_parent)
    try:
        yield from pool.map(run, seeds, buffersize=SEEDS_QUEUED)
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """The parent takes Ctrl-C. If that is killed, a pool's worker would wait for ever."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_exit_after, args=[multiprocessing.parent_process()], daemon=True).start()


def _exit_after(parent: BaseProcess) -> None:
    parent.join()
    os._exit(1)


def swarm(options: SwarmOptions, progress: Progress, hooks: Hooks | None = None) -> Tally:
    """After a signal, the tally has the seeds that were finished."""
    tally = Tally(faults=Counter(dict.fromkeys(_pool_of(options.faults), 0)))
    with (
        tempfile.TemporaryDirectory(prefix="soakd-swarm-") as scratch,
        closing(_results(options, Path(scratch), hooks)) as results,
    ):
        try:
            for result in results:
                _count(result, tally, Path(scratch), options)
                text = f"seed {result.seed}: {result.signature or 'passed'}"
                progress.step(text, tally.runs / options.seeds)
        except KeyboardInterrupt as stop:
            tally.signal_number = getattr(stop, "signal_number", signal.SIGINT)
    return tally


def _count(result: Result, tally: Tally, scratch: Path, options: SwarmOptions) -> None:
    tally.runs += 1
    tally.virtual_seconds += result.virtual_seconds
    tally.faults.update(result.faults)
    if result.signature:
        seeds = tally.failures.setdefault(result.signature, [])
        seeds.append(result.seed)
        _keep_or_drop(scratch / str(result.seed), options, is_first=len(seeds) == 1)


def kept_directory(options: SwarmOptions, seed: int) -> Path:
    return Path(options.output_dir, f"seed-{seed}")


def _keep_or_drop(path: Path, options: SwarmOptions, *, is_first: bool) -> None:
    if is_first and path.exists():
        kept = kept_directory(options, int(path.name))
        shutil.rmtree(kept, ignore_errors=True)
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, kept)
    shutil.rmtree(path, ignore_errors=True)
