"""The page of a store soak. Its records hold no id or value, so neither does the page."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from soakd.core.files import open_regular
from soakd.core.words import counted, duration, moment, number
from soakd.report.charts import time_ticks
from soakd.report.folder import Folder
from soakd.report.page import KILLED_REASON, RUNNING_REASON, Figure, Page
from soakd.report.timeline import Timeline
from soakd.soak.artifacts import (
    CHECKPOINT,
    OPERATIONS,
    RECORD_BYTES_MAX,
    STATE,
    SUMMARY,
    RunDirectory,
    Unprovable,
)
from soakd.soak.drift.watch import describe
from soakd.soak.records import MARKERS, Checkpoint, CycleRecord, Failure, OperationRecord, State
from soakd.soak.summary import BUDGETS_REACHED, Ending, Summary, summarize

FAILURES_PER_CYCLE_MAX = 4

_MODES = {
    ("local", None): "local",
    ("live", "google"): "live, against Google Sheets",
    ("live", "other"): "live, against an endpoint that is not Google's",
    ("simulated", None): "simulated, against the emulator in virtual time",
}


def build(folder: Folder, is_running: bool) -> Page:
    directory = RunDirectory(folder.path)
    # Before the state, which a run writes first.
    has_ended = not is_running and folder.has(SUMMARY)
    state = directory.read_document(STATE, State)
    if not state.is_intact():
        raise Unprovable("state-invalid", f"{STATE} fails its checksum")
    if has_ended:
        summary = directory.read_document(SUMMARY, Summary)
    else:
        summary = summarize(state, Ending(), directory)
    timeline = Timeline(directory, state, [check.leak for check in summary.drift if check.leak])
    mode = _MODES.get((state.mode, state.endpoint), state.mode)
    page = Page(f"Store soak of {state.params.target} · {mode}", summary.status, "", "store.html")
    failures = list(_failures(summary))
    if summary.status == "interrupted" or not has_ended:
        failures += _unrecorded_failures(directory, state)
    page.reason = " ".join([*failures, _how_it_ended(summary, has_ended, is_running)])
    page.commands = {"Repeat": summary.command}
    # Only the kind of a target is on record, since the rest may hold a password.
    target = "" if state.params.target == "builtin" else f" --target {state.params.target}:..."
    if is_running:
        page.status = "running"
    elif page.status == "interrupted":
        page.commands["Finish"] = f"soakd run --resume --output-dir DIR{target}"
    if summary.first_failure:
        page.commands["Explain"] = f"soakd explain DIR{target}"
    page.notes = list(_notes(summary, has_ended))
    page.figures = list(_figures(summary, state))
    if damage := timeline.damage or _contradiction(summary, state):
        page.overrule("damaged", f"The run's files cannot be trusted: {damage}.")
    page.content = {
        "timeline": timeline,
        "time_ticks": time_ticks(timeline.span_seconds),
        "failed_cycles": list(_failed_cycles(directory, timeline.failed_cycles)),
        "charts": list(timeline.charts()),
        "drift": [(check, describe(check, summary.mode)) for check in summary.drift],
        "facts": {name: value for name, value in _facts(summary, has_ended).items() if value},
    }
    return page


def _contradiction(summary: Summary, state: State) -> str | None:
    is_same_run = (summary.run_id, summary.cycles) == (state.run_id, state.last_completed_cycle)
    has_failed = state.operations.failures or state.markers()
    is_pass_earned = summary.stop_reason in BUDGETS_REACHED and not has_failed
    if not is_same_run or (summary.status == "passed" and not is_pass_earned):
        return f"{SUMMARY} does not agree with {STATE}"
    return None


def _failures(summary: Summary) -> Iterator[str]:
    if first := summary.first_failure:
        yield f"In cycle {first.cycle:,}, {first.failure}."
    leaks = [check for check in summary.drift if check.leak]
    for check in leaks:
        yield f"The {check.name} check found drift: {describe(check, summary.mode)}."
    for name in MARKERS:
        if (marker := getattr(summary, name)) and not (name == "leak" and leaks):
            yield f"The {name.replace('_', ' ')} failed with {marker.reason}."


def _unrecorded_failures(directory: RunDirectory, state: State) -> Iterator[str]:
    with suppress(Unprovable):
        marker = directory.read_document(CHECKPOINT, Checkpoint)
        if marker.cycle > state.last_completed_cycle and marker.failures:
            yield f"In the unfinished cycle {marker.cycle:,}, {marker.failures[0]}."


def _how_it_ended(summary: Summary, has_ended: bool, is_running: bool) -> str:
    if not has_ended:
        return RUNNING_REASON if is_running else KILLED_REASON
    extent = f"{counted(summary.cycles, 'cycle')} in {duration(summary.elapsed_seconds)}"
    if summary.status == "passed":
        return f"It ran its full length, {extent}, and every answer was the oracle's."
    if summary.status == "interrupted":
        return f"A signal stopped it after {extent}, so it has no verdict."
    if summary.stop_reason in BUDGETS_REACHED:
        return f"It ran its full length, {extent}."
    return f"It stopped with {summary.stop_reason} after {extent}."


def _notes(summary: Summary, has_ended: bool) -> Iterator[str]:
    if summary.skipped_checks:
        yield f"Not checked, as the target lacks them: {', '.join(summary.skipped_checks)}."
    if summary.status == "passed" and all(check.result == "not run" for check in summary.drift):
        yield "No process of this run lasted long enough to be checked for leaks."
    if summary.faults_never_fired and has_ended:
        yield f"Faults that never fired: {', '.join(summary.faults_never_fired)}."
    if summary.unavailable_seconds:
        yield (
            f"Sheets was unreachable for {duration(summary.unavailable_seconds)}, during which "
            f"{counted(summary.convergence.unavailable, 'convergence check')} could not be made."
        )


def _figures(summary: Summary, state: State) -> Iterator[Figure]:
    operations, convergence, probes = summary.operations, summary.convergence, summary.probes
    budget = "" if state.cycles_max else f"of {duration(state.budget_seconds)}"
    yield Figure("Time", duration(summary.elapsed_seconds), budget)
    planned = f"of {state.cycles_max:,}" if state.cycles_max else ""
    yield Figure("Cycles", f"{summary.cycles:,}", planned)
    expected = counted(operations.expected_errors, "expected error")
    yield Figure("Operations", f"{operations.total:,}", expected)
    retries = f"{operations.retries:,} retried"
    yield Figure("Failures", f"{operations.failures:,}", retries, operations.failures > 0)
    if state.mode != "local":
        p95 = convergence.p95_seconds
        note = "" if p95 is None else f"95% within {number(p95)} s"
        note = f"{convergence.failed:,} did not" if convergence.failed else note
        yield Figure("Cycles converged", f"{convergence.ok:,}", note, convergence.failed > 0)
        note = f"{probes.failed:,} failed"
        yield Figure("Probes accepted", f"{probes.ok:,}", note, probes.failed > 0)
    if summary.faults:
        kinds = counted(sum(map(bool, summary.faults.values())), "kind")
        yield Figure("Faults", f"{sum(summary.faults.values()):,}", kinds)


def _failed_cycles(
    directory: RunDirectory, records: list[CycleRecord]
) -> Iterator[tuple[CycleRecord, str]]:
    turns = _failed_turns(directory, records[-1].cycle) if records else {}
    for record in records:
        texts = list(dict.fromkeys(map(str, [*turns.get(record.cycle, []), *record.failures])))
        if more := len(texts[FAILURES_PER_CYCLE_MAX:]):
            texts[FAILURES_PER_CYCLE_MAX:] = [f"{more} more"]
        if record.convergence and (rows := record.convergence.differences):
            texts.append(
                f"the sheet's rows: {rows.missing} missing, {rows.duplicate} duplicate, "
                f"{rows.extra} extra, {rows.stale} stale"
            )
        yield record, "; ".join(texts) or counted(record.operations.failures, "failure")


def _failed_turns(directory: RunDirectory, last_cycle: int) -> dict[int, list[Failure]]:
    """A month has 700,000 turns, so only the lines that may be failures are decoded."""
    failures = defaultdict(list)
    with suppress(OSError, ValueError), open_regular(directory.path / OPERATIONS) as file:
        while line := file.readline(RECORD_BYTES_MAX):
            if b'"status":"failed"' in line:
                turn = msgspec.json.decode(line, type=OperationRecord)
                if turn.cycle > last_cycle:
                    break
                failures[turn.cycle].append(turn.failure())
    return failures


def _facts(summary: Summary, has_ended: bool) -> dict[str, object]:
    params, sheets, recovery = summary.params, summary.sheets, summary.recovery
    is_simulated = summary.mode == "simulated"
    return {
        "Run": summary.run_id,
        "Started": not is_simulated and moment(summary.started_at),
        "Ended": not is_simulated and has_ended and moment(summary.ended_at),
        "Stop reason": has_ended and summary.stop_reason,
        "Seed": f"{summary.seed:#x}",
        "Load": f"{counted(params.actors, 'actor')} with "
        f"{counted(params.operations_per_actor, 'operation')} each in a cycle, "
        f"and {duration(params.interval_seconds)} between cycles",
        "Queries": f"{summary.queries.total:,}, of which {summary.queries.selective_share:.0%} "
        "gave some rows but not all",
        "Rows": ", ".join(f"{table} {count:,}" for table, count in summary.table_rows.items()),
        "Reopens": f"{summary.reopens.ok:,} ok, {summary.reopens.failed:,} failed",
        "Resumes": summary.resumes,
        "Last recovery": recovery and f"cycle {recovery.cycle:,}: {recovery.reason}",
        "Sheets requests": summary.mode != "local"
        and f"{sheets.reads:,} reads, {sheets.writes:,} writes, {sheets.throttled:,} throttled",
        "Digest": has_ended and summary.digest,
    }
