"""From a failure somewhere in a run's steps to the few steps that cause it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from soakd.core.clock import Deadline
from soakd.core.errors import Refusal
from soakd.core.progress import Progress
from soakd.core.reducer import Reducer
from soakd.core.words import counted
from soakd.soak.answers import Mismatch
from soakd.soak.explain.contrast import differing_ids
from soakd.soak.explain.steps import REOPEN, Step, in_rounds, simpler
from soakd.soak.explain.trial import Bench, Failed

ATTEMPTS_USUAL = 200
ATTEMPTS_MAX = 5000
# Longer lists are replayed as they are planned, and never held in memory.
STEPS_HELD_MAX = 200_000
FEW_STEPS = 5
# A failure that comes one time in fifty escapes this many rounds twice in a thousand.
ROUNDS_MAX = 300
CONFIRMATIONS = 3

Steps = Callable[[], Iterable[Step]]


@dataclass
class Reduced:
    steps: list[Step]
    failed: Failed
    # Whether the steps have to be run over and over before they fail.
    needs_rounds: bool = False
    # False if the time ran out, or the target could not be emptied, before it was minimal.
    is_minimal: bool = False
    # In how many of CONFIRMATIONS more trials it failed, if there was time for them.
    confirmed: int | None = None


class Reduction:
    """Keeps to one reason, so that it does not slip from the run's failure to another."""

    def __init__(self, bench: Bench, reason: str, deadline: Deadline, progress: Progress) -> None:
        self._bench, self._reason = bench, reason
        self._deadline, self._progress = deadline, progress
        self._seconds = deadline.remaining_seconds()
        self._announced = 2 * STEPS_HELD_MAX

    def of_repeated(self, planned: Steps, failed: Failed) -> Reduced:
        """`failed` is how all of the planned steps ended."""

        def begun() -> Iterable[Step]:
            return islice(planned(), failed.steps_begun)

        found = Reduced([], failed)
        if failed.steps_begun <= STEPS_HELD_MAX:
            found.steps = list(begun())
        # A target that keeps a trial's rows refuses the next; what was found until then stands.
        with suppress(Refusal):
            for guess in _guesses(begun, failed):
                if self._try(found, guess):
                    break
            self._reduce(found, ATTEMPTS_USUAL)
            if found.confirmed == CONFIRMATIONS and len(found.steps) <= FEW_STEPS:
                return found
            if repeated := self.in_rounds(begun, failed.step):
                return repeated
            if not found.is_minimal:
                self._reduce(found, ATTEMPTS_MAX)
        return found

    def in_rounds(self, planned: Steps, suspect: Step) -> Reduced | None:
        """For a failure that takes luck, or many uses: a few steps, run over and over."""
        steps = _needed_by(planned(), suspect)
        if self._deadline.expired() or not (failed := self._fails(steps, ROUNDS_MAX)):
            return None
        found = Reduced(steps, failed, needs_rounds=True)
        with suppress(Refusal):
            self._reduce(found, ATTEMPTS_MAX)
        return found

    def _fails(self, steps: list[Step], rounds: int) -> Failed | None:
        failed = self._bench.run(in_rounds(steps, rounds))
        # An answer that is wrong by chance is wrong at any of an operation's checks.
        is_by_chance = failed and rounds > 1 and isinstance(failed.outcome.error, Mismatch)
        return (
            failed if is_by_chance or (failed and failed.outcome.reason == self._reason) else None
        )

    def _try(self, found: Reduced, steps: list[Step]) -> list[Step] | None:
        if not steps or self._deadline.expired():
            return None
        if not (failed := self._fails(steps, ROUNDS_MAX if found.needs_rounds else 1)):
            return None
        found.steps, found.failed = steps[: failed.steps_begun], failed
        if len(found.steps) <= self._announced // 2:
            self._announced = len(found.steps)
            spent = 1 - self._deadline.remaining_seconds() / self._seconds
            self._progress.step(f"reduced to {counted(len(found.steps), 'operation')}", spent)
        return found.steps

    def _reduce(self, found: Reduced, attempts_max: int) -> None:
        if not found.steps:
            return
        reducer = Reducer(
            found.steps, lambda each: self._try(found, each), attempts_max, self._deadline.expired
        )
        before = None
        while before != reducer.best and not reducer.exhausted:
            before = reducer.best
            # First, since a page deep in a table needs all the rows before it.
            _simplify(reducer, len(reducer.best) - 1)
            reducer.delete()
            for place in range(len(reducer.best)):
                _simplify(reducer, place)
        found.is_minimal = not reducer.exhausted
        if found.is_minimal:
            rounds = ROUNDS_MAX if found.needs_rounds else 1
            trials = (self._fails(found.steps, rounds) for _ in range(CONFIRMATIONS))
            found.confirmed = sum(failed is not None for failed in trials)


def _simplify(reducer: Reducer[Step], place: int) -> None:
    while place < len(steps := reducer.best):
        candidates = ([*steps[:place], each, *steps[place + 1 :]] for each in simpler(steps[place]))
        if not any(map(reducer.attempt, candidates)):
            return


def _touches(step: Step, table: str, ids: set[str]) -> bool:
    operation = step.operation
    return operation.table == table and any(write.row_id in ids for write in operation.writes)


def _guesses(begun: Steps, failed: Failed) -> Iterator[list[Step]]:
    """Ever larger parts of a long run that may do: the rows in question, then their table."""
    last, error = failed.step, failed.outcome.error
    table, ids = last.operation.table, {write.row_id for write in last.operation.writes}
    if isinstance(error, Mismatch):
        ids |= differing_ids(error.expected, error.actual)

    def is_context(step: Step) -> bool:
        return step == last or _in_one_burst(step, last) or step.operation.kind == REOPEN.kind

    yield [step for step in begun() if is_context(step) or _touches(step, table, ids)]
    written = (
        step
        for step in begun()
        if is_context(step) or (step.operation.table == table and step.operation.writes)
    )
    yield list(islice(written, STEPS_HELD_MAX))


def _needed_by(steps: Iterable[Step], suspect: Step) -> list[Step]:
    """The suspect and its burst, after the writes to its rows or a query's table."""
    table, ids = suspect.operation.table, {write.row_id for write in suspect.operation.writes}
    needed: list[Step] = []
    is_reached = False
    for step in steps:
        is_beside = step == suspect or _in_one_burst(step, suspect)
        if is_reached and not is_beside:
            break
        is_reached |= step == suspect
        is_first = not ids and len(needed) < FEW_STEPS - 1 and step.operation.table == table
        if is_beside or _touches(step, table, ids) or (is_first and step.operation.writes):
            needed.append(step)
    return needed


def _in_one_burst(step: Step, other: Step) -> bool:
    return step.in_burst and other.in_burst and step.cycle == other.cycle
