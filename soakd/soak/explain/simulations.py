"""Repeats a failure of the sync as a whole simulation, with ever fewer faults and cycles."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msgspec.structs import replace as replace_fields

from soakd.core.clock import Deadline
from soakd.core.progress import Progress
from soakd.core.reducer import Reducer
from soakd.core.words import counted
from soakd.soak.artifacts import RunDirectory
from soakd.soak.explain.contrast import Line
from soakd.soak.explain.failures import first_failure
from soakd.soak.explain.sheet import sheet_contrast
from soakd.soak.explain.trial import Interrupted
from soakd.soak.faults.names import expand
from soakd.soak.history import read_state
from soakd.soak.launch import run_soak
from soakd.soak.options import DEFAULTS, RunOptions
from soakd.soak.records import Params, State
from soakd.soak.summary import FirstFailure, repeat_command
from soakd.soak.wiring import Hooks

ATTEMPTS_MAX = 200


@dataclass
class Simulated:
    """A simulation that failed."""

    params: Params
    first: FirstFailure
    command: str
    contrast: list[Line]


class _PastTheFailure(Exception):
    pass


class _CycleLimit(Progress):
    """Ends a simulation that has outlived the cycle in which the run failed."""

    def __init__(self, cycles: int) -> None:
        self._cycles_left = cycles

    def step(self, text: str, fraction: float, seconds_left: float | None = None) -> None:
        self._cycles_left -= 1
        if self._cycles_left < 0:
            raise _PastTheFailure


class Simulations:
    def __init__(self, state: State, first: FirstFailure, hooks: Hooks, progress: Progress) -> None:
        self._state, self._first, self._hooks, self._progress = state, first, hooks, progress

    def repeat(self) -> Simulated | None:
        self._progress.notice(f"soakd: simulating {counted(self._first.cycle, 'cycle')}")
        return self._simulate(self._state.params)

    def reduce(self, found: Simulated, deadline: Deadline) -> tuple[Simulated, bool]:
        """The least that fails alike, and whether there was time to try everything."""
        seconds = deadline.remaining_seconds()

        def fails(**changes: Any) -> bool:
            nonlocal found
            params = replace_fields(found.params, **changes)
            if params == found.params or deadline.expired():
                return False
            again = self._simulate(params)
            if again is None or _signature(again) != _signature(found):
                return False
            found = again
            self._progress.step(found.command, 1 - deadline.remaining_seconds() / seconds)
            return True

        def reduce_list(name: str, items: list[str], fewest: int) -> None:
            def check(kept: list[str]) -> list[str] | None:
                return kept if len(kept) >= fewest and fails(**{name: kept}) else None

            reducer = Reducer(items, check, ATTEMPTS_MAX, deadline.expired)
            # One alone is usually enough, and fires more often without the others.
            singles = ([item] for item in items if item == found.first.failure.kind)
            if not any(map(reducer.attempt, ([], *singles))):
                reducer.delete()

        # The workload first, since it makes every later try quicker.
        for name in ("actors", "operations_per_actor"):
            any(fails(**{name: size}) for size in _sizes_below(getattr(found.params, name)))
        reduce_list("tables", found.params.tables, 1)
        fails(switches=[])
        reduce_list("faults", expand(found.params.faults, simulated=True), 0)
        # Last, and tried like the rest: the length of a run decides when its outage comes.
        fails(cycles=max(1, found.first.cycle))
        return found, not deadline.expired()

    def _simulate(self, params: Params) -> Simulated | None:
        emulators: list[Any] = []

        def on_emulator(emulator: Any) -> None:
            emulators.append(emulator)
            if self._hooks.on_emulator:
                self._hooks.on_emulator(emulator)

        given = {name: getattr(params, name) for name in DEFAULTS}
        given["max_consecutive_failures"] = 1
        given = {k: ",".join(v) or None if isinstance(v, list) else v for k, v in given.items()}
        with tempfile.TemporaryDirectory(prefix="soakd-explain-") as path:
            options = RunOptions(simulate=True, seed=self._state.seed, output_dir=path, **given)
            hooks = replace(self._hooks, on_emulator=on_emulator)
            try:
                summary = run_soak(options, {}, _CycleLimit(self._first.cycle), hooks)
            except _PastTheFailure:
                return None
            if summary.status == "interrupted":
                raise Interrupted(summary.exit_code - 128)
            directory = RunDirectory(Path(path))
            state = read_state(directory)
            if (first := first_failure(directory, state, summary)) is None:
                return None
            contrast = list(sheet_contrast(emulators[-1], directory, state, first))
        return Simulated(
            params, first, repeat_command(replace_fields(state, params=params)), contrast
        )


def _signature(simulated: Simulated) -> tuple[str, str]:
    return simulated.first.failure.step, simulated.first.failure.reason


def _sizes_below(size: int) -> Iterator[int]:
    smaller = 1
    while smaller < size:
        yield smaller
        smaller *= 4
