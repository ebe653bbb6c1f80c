"""Checks a finished directory against the acceptance criteria, trusting none of its files alone."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from soakd.core.errors import Refusal
from soakd.core.eventlog import collect
from soakd.core.files import open_regular
from soakd.soak import artifacts
from soakd.soak.artifacts import CYCLES, SUMMARY, RunDirectory, Unprovable
from soakd.soak.digest import CycleDigest, final_digest
from soakd.soak.drift.watch import describe
from soakd.soak.history import History, new_planner, read_history, read_state
from soakd.soak.judge import new_model, right_answer
from soakd.soak.operations import SCAN
from soakd.soak.plan import PROBE_EVERY_CYCLES, REOPEN_EVERY_CYCLES, scans
from soakd.soak.proof import prove
from soakd.soak.records import CycleRecord, State
from soakd.soak.stored_rows import stored_rows
from soakd.soak.summary import BUDGETS_REACHED, Ending, Summary, summarize
from soakd.soak.targets.loading import load_target
from soakd.soak.targets.protocol import Factory

# The shapes of the workload's ids and probe values, and of any address.
LEAK = re.compile(
    rb"a\d\dc\d{7}n|(main|temp)\d{7}|-edit-c\d|item-\d|://|@[\w-]+\.|/spreadsheets/|PRIVATE KEY"
)
# These go on after the last cycle; all else in the summary must follow from the other files.
ENDING_FIELDS = (
    "ended_at",
    "sheets",
    "unavailable_seconds",
    "faults",
    "faults_never_fired",
    "requests_digest",
)


@dataclass(frozen=True)
class Criterion:
    name: str
    result: Literal["ok", "failed", "not run"]
    detail: str


def _judged(name: str, holds: object, detail: str) -> Criterion:
    return Criterion(name, "ok" if holds else "failed", detail)


def read_summary(directory: RunDirectory) -> Summary:
    try:
        return directory.read_document(SUMMARY, Summary)
    except Unprovable as error:
        kind = directory.peek(SUMMARY).get("kind")
        cause = f"soakd {kind} wrote it" if kind in ("play", "scenario") else error.message
        message = f"{directory.path} is not a finished store soak: {cause}"
        raise Unprovable(error.code, message) from None


def verify(
    directory: RunDirectory, summary: Summary, target: Factory | None = None
) -> Iterator[Criterion]:
    """`target` is the run's --target, without which an outside store's rows cannot be read."""
    operations = summary.operations
    passed = summary.status == "passed" and summary.exit_code == 0
    yield _judged("status", passed, f"{summary.status}, exit code {summary.exit_code}")
    yield _judged("stop reason", _budget_was_reached(summary), summary.stop_reason)
    adds_up = operations.total == operations.ok + operations.expected_errors + operations.failures
    yield _judged(
        "operations",
        adds_up and operations.total and not operations.failures,
        f"{operations.total} = {operations.ok} ok + {operations.expected_errors} expected errors "
        f"+ {operations.failures} failures",
    )
    covered = list(summary.table_rows) == summary.params.tables
    yield _judged("tables", covered, f"rows counted in {len(summary.table_rows)} tables")
    yield _artifacts(directory, summary)
    yield _reopens(summary)
    yield from _live_checks(summary)
    for check in summary.drift:
        yield Criterion(f"drift of {check.name}", check.result, describe(check, summary.mode))
    for fault in summary.faults_never_fired:
        yield Criterion(fault, "not run", "the fault was asked for and never fired")
    for feature in summary.skipped_checks:
        yield Criterion(feature, "not run", "the target declares that it lacks this")
    try:
        state = read_state(directory)
        history = read_history(directory, state)
        yield _history(directory, history, summary)
        yield _determinism(directory, state, summary)
    except Unprovable as error:
        yield Criterion("history", "failed", str(error))
    else:
        yield _rows(directory, history, target)


def _budget_was_reached(summary: Summary) -> bool:
    if summary.stop_reason == "cycle-budget-reached":
        return summary.cycles == summary.params.cycles
    return summary.stop_reason in BUDGETS_REACHED


def _artifacts(directory: RunDirectory, summary: Summary) -> Criterion:
    logs = [artifacts.COLLECTED_LOG, *([artifacts.LOG] if summary.log == "default" else [])]
    texts = [*artifacts.STREAMS, artifacts.STATE, artifacts.CHECKPOINT, SUMMARY]
    texts += [artifacts.SUMMARY_PAGE, *logs]
    names = texts + ([artifacts.DATABASE] if summary.params.target == "builtin" else [])
    for name in names:
        try:
            with open_regular(directory.path / name) as file:
                while name in texts and (lines := file.readlines(1 << 20)):
                    if LEAK.search(b"".join(lines)):
                        return Criterion("artifacts", "failed", f"{name} holds an id or an address")
        except OSError as error:
            return Criterion("artifacts", "failed", f"{name}: {error.strerror}")
    for name in logs:
        if b"".join(collect([directory.path / name])) != directory.read(name):
            return Criterion("artifacts", "failed", f"{name} holds text that is no event")
    return Criterion("artifacts", "ok", f"{len(names)} files, redacted")


def _reopens(summary: Summary) -> Criterion:
    due = summary.cycles // REOPEN_EVERY_CYCLES
    if not due:
        return Criterion("reopens", "not run", f"the first is in cycle {REOPEN_EVERY_CYCLES}")
    return _judged("reopens", summary.reopens.ok == due, f"{summary.reopens.ok} of {due} ok")


def _live_checks(summary: Summary) -> Iterator[Criterion]:
    if summary.mode != "live":
        yield Criterion("live probes", "not run", f"the run is {summary.mode}")
        yield Criterion("live convergence", "not run", f"the run is {summary.mode}")
    if summary.mode == "local":
        return
    name, due = f"{summary.mode} probes", summary.cycles // PROBE_EVERY_CYCLES
    if due:
        yield _judged(name, summary.probes.ok == due, f"{summary.probes.ok} of {due} ok")
    else:
        yield Criterion(name, "not run", f"the first is in cycle {PROBE_EVERY_CYCLES}")
    counts = summary.convergence
    yield _judged(
        f"{summary.mode} convergence",
        counts.ok + counts.unavailable == summary.cycles and not summary.final_check,
        f"{counts.ok} of {summary.cycles} ok, {counts.unavailable} unavailable",
    )


def _rows(directory: RunDirectory, history: History, target: Factory | None) -> Criterion:
    kind = history.state.params.target
    if target is None and kind != "builtin":
        return Criterion("rows", "not run", f"give the run's --target {kind}:... to read them")
    try:
        rows = prove(history, stored_rows(directory, history.state, target or load_target(kind)))
    except Refusal as error:
        return Criterion("rows", "failed", str(error))
    return Criterion(
        "rows", "ok", f"the store holds the seed's {sum(map(len, rows.values()))} rows"
    )


def _history(directory: RunDirectory, history: History, summary: Summary) -> Criterion:
    state = history.state
    if history.boundary != "between-cycles":
        return Criterion("history", "failed", "a cycle was left unfinished")
    signal_number = summary.exit_code - 128
    ending = Ending(summary.stop_reason, signal_number, summary.digest, summary.log)
    derived = summarize(state, ending, directory)
    for name in Summary.__struct_fields__:
        if name not in ENDING_FIELDS and getattr(derived, name) != getattr(summary, name):
            return Criterion("history", "failed", f"the summary's {name} is not the history's")
    is_timed = summary.stop_reason == "duration-budget-reached"
    if is_timed and state.elapsed_seconds + 0.01 < state.budget_seconds:
        return Criterion("history", "failed", "the time budget was not used up")
    return Criterion("history", "ok", "every record, and the tables touched, follow the seed")


def _determinism(directory: RunDirectory, state: State, summary: Summary) -> Criterion:
    """Plays the seed on the oracle alone."""
    planner = new_planner(state)
    model = new_model(planner.tables)
    with closing(directory.records(CYCLES, CycleRecord)) as records:
        for record in records:
            answered = CycleDigest()
            for operation in planner.next_cycle().operations():
                if operation.kind != SCAN:
                    answered.add(operation, right_answer(model, operation))
            if answered.text() != record.digest:
                return Criterion("determinism", "failed", f"cycle {record.cycle} got other answers")
    digest = final_digest(state.digest, (right_answer(model, scan) for scan in scans(model)))
    if digest != summary.digest:
        return Criterion("determinism", "failed", "the final rows were not scanned, or differ")
    return Criterion("determinism", "ok", f"the seed alone gives digest {digest[:16]}")
