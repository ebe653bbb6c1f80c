"""Steps and mismatches as lines for the terminal."""

from collections.abc import Iterable, Iterator, Sequence

from soakd.core.words import counted
from soakd.soak.answers import Mismatch
from soakd.soak.explain.contrast import Line, contrast, literal
from soakd.soak.explain.steps import REOPEN, Step
from soakd.soak.judge import OPERATION_TIMEOUT_SECONDS, Outcome
from soakd.soak.operations import HARNESS, Operation

STEPS_SHOWN_MAX = 20
LINES_SHOWN_MAX = 24
MEANINGS = {
    "query-mismatch": "The query's answer is wrong",
    "scan-mismatch": "The table does not hold what was written",
    "load-mismatch": "The row to be changed was loaded wrong",
    "write-verification": "After the flush, another fork does not see what was written",
    "isolation-verification": "Before the flush, another fork already sees the change",
    "transaction-verification": "Inside its transaction, the fork does not see its own writes",
    "dirty-read": "Another fork sees the writes of a transaction that never commits",
    "rollback-verification": "After the rollback, the rows are not as they were before",
    "partial-write": "The write raised, and left some of its changes behind",
    "missing-error": "The store accepted a request that it must refuse",
    "unexpected-throw": "The store raised, and did so again at each retry",
    "target-lost": "The target was lost",
    "operation-timeout": f"The operation did not end in {OPERATION_TIMEOUT_SECONDS} s",
    "reopen-cleanup-failed": "The target did not close and open again",
    "projection-differs": "The spreadsheet did not come to match the store",
    "projection-unreadable": "A tab could not be read",
    "edit-not-typed": "The probe's row never reached the Input tab as it was written",
    "edit-not-accepted": "The store did not take the value that the probe typed",
    "edit-lost": "A value that a person typed is not in the store, in a conflict or refused",
    "edit-wrongly-accepted": "The store took a typed value that it should not have",
    "edit-wrongly-conflict": "A typed value became a conflict, though it met none",
    "edit-wrongly-refused": "A valid typed value was refused",
    "conflict-vanished": "A conflict that nobody resolved is no longer open",
    "value-misplaced": "The store holds a value that was meant for another row or field",
    "write-lost": "An older value came back over one that the application wrote",
    "input-rows-differ": "An Input tab lacks a row of the store, repeats one or has another",
    "input-cells-differ": "An Input tab shows other values than the store holds",
    "input-status-stale": "An Input tab still flags a row that is in order",
    "unpaced-requests": "The sync started requests less than a second apart",
}


def step_lines(steps: Sequence[Step]) -> Iterator[str]:
    hidden = max(0, len(steps) - STEPS_SHOWN_MAX)
    if hidden:
        yield f"  ... {counted(hidden, 'operation')}, and then:"
    for number, step in enumerate(steps[hidden:], hidden + 1):
        yield f"  {number}. {_heading(step)}"
        yield from (f"       {detail}" for detail in _details(step.operation))


def _heading(step: Step) -> str:
    operation = step.operation
    if operation.kind == REOPEN.kind:
        return "close the target and open it again"
    who = "the harness" if operation.actor == HARNESS else f"actor {operation.actor}"
    when = ", at the same time as the other actors" if step.in_burst else ""
    return f"{operation.kind} on {operation.table}, by {who} in its fork {operation.fork + 1}{when}"


def _details(operation: Operation) -> Iterator[str]:
    for verb, row_id, values in operation.writes:
        fields = {name: value for name, value in values.items() if name != "id"}
        yield f"{verb} {row_id} {literal(fields) if fields else ''}".rstrip()
    if query := operation.query:
        parts = {
            "where": literal(dict(query.where)) if query.where else None,
            "order by": ", ".join(f"{name} {way}" for name, way in query.order_by.items()) or None,
            "limit": query.limit,
            "offset": query.offset,
        }
        if words := [f"{name} {part}" for name, part in parts.items() if part is not None]:
            yield " ".join(words)


def meaning(reason: str) -> str:
    return f"{MEANINGS.get(reason, 'The check failed')} ({reason})"


def outcome_lines(outcome: Outcome) -> Iterator[str]:
    error = outcome.error
    yield meaning(outcome.reason or "unknown") + (":" if error else ".")
    if isinstance(error, Mismatch):
        yield from table_lines(contrast(error.expected, error.actual))
    elif error:
        text = f"{type(error).__name__}: {error}"
        yield from (f"  {literal(line)[1:-1]}" for line in text.splitlines()[:LINES_SHOWN_MAX])


def table_lines(contrasted: Iterable[Line]) -> Iterator[str]:
    """A star marks each difference. In a long table only differences are shown."""
    lines = list(contrasted)
    if len(lines) > LINES_SHOWN_MAX:
        lines = [line for line in lines if line.differs]
    shown = [Line("", "expected", "actual", False), *lines[:LINES_SHOWN_MAX]]
    label_width = max(len(line.label) for line in shown)
    width = max(len(line.expected) for line in shown)
    for label, expected, actual, differs in shown:
        yield f"  {'*' if differs else ' '} {label:<{label_width}}  {expected:<{width}}  {actual}"
    if len(lines) > LINES_SHOWN_MAX:
        yield f"    ... and {counted(len(lines) - LINES_SHOWN_MAX, 'more difference')}"
