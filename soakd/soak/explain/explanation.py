"""From a run's directory to an account of its first failure. The directory is only read."""

from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

from soakd.core.clock import Deadline
from soakd.core.errors import Refusal
from soakd.core.progress import Progress
from soakd.core.words import counted
from soakd.soak.artifacts import RESOURCES, SUMMARY, RunDirectory, Unprovable
from soakd.soak.drift.watch import describe
from soakd.soak.explain.failures import first_failure
from soakd.soak.explain.options import ExplainOptions
from soakd.soak.explain.reduction import CONFIRMATIONS, Reduced, Reduction
from soakd.soak.explain.steps import Step, planned_steps
from soakd.soak.explain.text import meaning, outcome_lines, step_lines, table_lines
from soakd.soak.explain.trial import Bench
from soakd.soak.history import read_state
from soakd.soak.records import State
from soakd.soak.summary import Ending, FirstFailure, Summary, summarize
from soakd.soak.targets.loading import load_target, require_kind
from soakd.soak.wiring import Hooks
lazy from soakd.soak.explain.simulations import Simulations

CUT_SHORT = " (the reduction was cut short, and less may do)"
SHEET_STEPS = ("probe", "convergence", "pacing", "people")
# What the surroundings did, and no seed can do again.
CIRCUMSTANCES = {
    "deadline_expired": "The target did not open within the time budget.",
    "sheets-unavailable": "The spreadsheet was out of reach for longer than --outage-minutes.",
    "repeated-work-failed": "The target raised or hung in the check for small leaks.",
    "spreadsheet-in-use": "Another run claimed the spreadsheet first.",
    "artifact-write-failed": "The run could not write in its directory.",
}


@dataclass
class Explanation:
    lines: list[str] = field(default_factory=list)
    is_repeated: bool = False
    # The operations that cause the failure, if it is one of the store's.
    steps: list[Step] = field(default_factory=list)
    # The faults that it needs, if it is one of the sync's.
    faults: list[str] = field(default_factory=list)


def explain(
    options: ExplainOptions, progress: Progress | None = None, hooks: Hooks | None = None
) -> Explanation:
    directory = RunDirectory(Path(options.directory))
    try:
        state = read_state(directory)
        summary = _summary(directory, state)
    except Unprovable as error:
        message = f"{directory.path} holds no store soak to explain: {error.message}"
        raise Unprovable(error.code, message) from None
    first = first_failure(directory, state, summary)
    if first is None:
        return Explanation(_without_failure(summary))
    heading = f"Cycle {first.cycle}: {first.failure}."
    if circumstance := CIRCUMSTANCES.get(first.failure.reason):
        return Explanation([heading, f"{circumstance} That cannot be repeated from the seed."])
    explainer = _Explainer(state, first, options, progress or Progress(), hooks or Hooks())
    explanation = explainer.explain()
    explanation.lines.insert(0, heading)
    return explanation


def _summary(directory: RunDirectory, state: State) -> Summary:
    """A run that was killed, or is still going, has none of its own."""
    if (directory.path / SUMMARY).exists():
        return directory.read_document(SUMMARY, Summary)
    return summarize(state, Ending(), directory)


def _without_failure(summary: Summary) -> list[str]:
    leaks = [(check, check.leak) for check in summary.drift if check.leak]
    if leaks:
        return [
            *(f"Cycle {leak.cycle}: {describe(check, summary.mode)}." for check, leak in leaks),
            "Drift is a trend over many cycles, so no few operations repeat it. "
            f"{RESOURCES} has each cycle's figures, and this runs the same cycles again:",
            f"  {summary.command}",
        ]
    if summary.status == "passed":
        return ["The run passed: there is nothing to explain."]
    if summary.status == "failed":
        return [f"The run ended with {summary.stop_reason}, and no operation or check failed."]
    return [f"The run has not finished, and nothing failed in {counted(summary.cycles, 'cycle')}."]


class _Explainer:
    def __init__(
        self,
        state: State,
        first: FirstFailure,
        options: ExplainOptions,
        progress: Progress,
        hooks: Hooks,
    ) -> None:
        self._state, self._first, self._options = state, first, options
        self._progress, self._hooks = progress, hooks
        require_kind(options.target, state.params.target)

    def explain(self) -> Explanation:
        state, is_of_sheet = self._state, self._first.failure.step in SHEET_STEPS
        if not is_of_sheet and (found := self._on_the_store()):
            return found
        # The sync also writes to the store, so a wrong row may be its doing.
        can_simulate = state.mode != "local" and state.params.target == "builtin"
        if can_simulate and (found := self._in_simulation()):
            return found
        if is_of_sheet and not can_simulate:
            return Explanation(["It cannot be repeated: only soakd's own sync can be simulated."])
        if state.mode == "live" and can_simulate:
            cause = "It may need the real spreadsheet, its timing or somebody's edit."
        elif state.mode == "simulated" and state.resumes:
            cause = "The run was resumed, which shifts the timing of its faults."
        else:
            cause = "Something else changed the rows during the run, or it depends on timing."
        return Explanation(["It does not repeat: run afresh, the same seed passes.", cause])

    def _in_simulation(self) -> Explanation | None:
        simulations = Simulations(self._state, self._first, self._hooks, self._progress)
        if (found := simulations.repeat()) is None:
            return None
        is_same = found.first.failure.reason == self._first.failure.reason
        found, is_minimal = simulations.reduce(found, Deadline.after(self._options.reduce_seconds))
        failure, faults = found.first.failure, found.params.faults
        lines = [
            f"{_opening(is_same)} in simulation, in {counted(found.first.cycle, 'cycle')} with "
            f"{', '.join(faults) or 'no faults'}{'' if is_minimal else CUT_SHORT}:",
            "",
            f"  {found.command}",
            "",
            f"{meaning(failure.reason)}{':' if found.contrast else '.'}",
            *(table_lines(found.contrast) if found.contrast else ()),
        ]
        return Explanation(lines, True, faults=faults)

    def _on_the_store(self) -> Explanation | None:
        state, hooks, target = self._state, self._hooks, self._options.target
        if state.params.target == "builtin":
            is_virtual = hooks.virtual or state.mode == "simulated"
            bench = Bench(hooks.builtin(synchronous="off"), state, is_virtual)
        else:
            bench = Bench(load_target(target or ""), state, is_virtual=False)
        planned = partial(planned_steps, state, self._first.cycle)
        self._progress.notice(f"soakd: repeating {counted(self._first.cycle, 'cycle')}")
        failed = bench.run(planned())
        reason = (failed and failed.outcome.reason) or self._first.failure.reason
        reduction = Reduction(
            bench, reason, Deadline.after(self._options.reduce_seconds), self._progress
        )
        reduced: Reduced | None = None
        if failed:
            reduced = reduction.of_repeated(planned, failed)
        elif suspect := next(filter(self._is_first_failure, planned()), None):
            reduced = reduction.in_rounds(planned, suspect)
        if reduced is None:
            return None
        lines = [self._verdict(reduced, failed.steps_begun if failed else None), ""]
        lines += chain(step_lines(reduced.steps or [reduced.failed.step]), [""])
        lines += outcome_lines(reduced.failed.outcome)
        try:
            bench.run([])
        except Refusal as refusal:
            lines += ["", f"The target was not left as it was found: {refusal.message}."]
        return Explanation(lines, True, reduced.steps)

    def _is_first_failure(self, step: Step) -> bool:
        failure, operation = self._first.failure, step.operation
        recorded = (self._first.cycle, failure.actor, failure.index, failure.kind)
        return (step.cycle, operation.actor, operation.number, operation.kind) == recorded

    def _verdict(self, reduced: Reduced, steps_before: int | None) -> str:
        failed, size = reduced.failed, counted(len(reduced.steps), "operation")
        is_same = reduced.needs_rounds or failed.outcome.reason == self._first.failure.reason
        text = _opening(is_same)
        if not reduced.steps:
            return f"{text}, after {failed.steps_begun:,} operations, too many to reduce. The last:"
        if reduced.needs_rounds:
            rounds = -(-failed.steps_begun // len(reduced.steps))
            text += f" in round {rounds} of {size}, run over and over on new rows"
        elif steps_before == len(reduced.steps):
            text += f", in {size}"
        else:
            text += f", and reduces from {steps_before:,} to {size}"
        if not reduced.is_minimal:
            text += CUT_SHORT
        elif reduced.confirmed != CONFIRMATIONS:
            text += f" (and in {reduced.confirmed or 0} of {CONFIRMATIONS} more tries)"
        return text + ":"


def _opening(is_same: bool) -> str:
    return "It repeats" if is_same else "The seed fails differently"
