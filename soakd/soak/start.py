"""Getting a run to its first cycle: afresh, or from a proved history."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio
from msgspec.structs import replace

from soakd.core.blocking import run_blocking
from soakd.core.clock import Deadline
from soakd.core.errors import Refusal, SoakdError
from soakd.core.eventlog import EventLog
from soakd.soak.artifacts import DATABASE, STATE, STREAMS, SUMMARY, VERDICTS, Unprovable
from soakd.soak.history import History, new_planner
from soakd.soak.judge import OPERATION_TIMEOUT_SECONDS, new_model
from soakd.soak.live.cleanup import CLEANUP_HINT
from soakd.soak.proof import prove, read_rows, restore
from soakd.soak.records import Recovery
from soakd.soak.run import CLOSE_GRACE_SECONDS, Run, marker
from soakd.soak.runtime import DeadlineExpired
from soakd.soak.summary import BUDGETS_REACHED


@contextmanager
def refusing(doing: str) -> Iterator[None]:
    """Before the first cycle, a target's error means that nothing can run."""
    try:
        yield
    except Refusal, DeadlineExpired:
        raise
    except SoakdError as error:
        hint = f"; {CLEANUP_HINT}" if error.code == "spreadsheet-in-use" else ""
        raise Refusal(error.code, f"cannot {doing}: {error.message}{hint}") from None
    except TimeoutError:
        raise Refusal("target-failed", f"cannot {doing}: it did not answer in time") from None
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise Refusal("target-failed", f"cannot {doing}: {cause}") from None


async def start_afresh(run: Run) -> History | None:
    """None if the run failed before its first cycle."""
    directory, runtime, live = run.around.directory, run.around.runtime, run.around.live
    is_reachable = True
    if live:
        live.allow_for(run.state)
        close = Deadline.after(run.state.budget_seconds + CLOSE_GRACE_SECONDS)
        is_reachable = await live.preflight(run.state, close)
    if run.state.params.target != "builtin" and (directory.path / STATE).exists():
        await _try_target_aside(run)
    if run.state.mode != "simulated":
        await run_blocking(directory.reset, runtime.setup.log.settings.files())
    if not is_reachable:
        await _fail_at_start(run, "sheets-unavailable")
        return None
    try:
        with refusing("open the target"):
            await runtime.open(run.start_budget())
    except DeadlineExpired:
        await _fail_at_start(run, "deadline_expired")
        return None
    await _check_target(run)
    run.state.params = replace(run.state.params, lacks=sorted(runtime.declared("lacks", ())))
    await _begin(run)
    # After the state, which alone can show a clean-up that the claim is this run's.
    needs_claim = run.state.params.target != "builtin"
    if live and needs_claim and (reason := await live.claim(run.state, close)):
        await _fail_at_start(run, reason)
        return None
    planner = new_planner(run.state)
    runtime.use_model(new_model(planner.tables))
    return History(run.state, planner)


async def _try_target_aside(run: Run) -> None:
    """A target that will be refused must not cost the directory its last run."""
    runtime = run.around.runtime
    with tempfile.TemporaryDirectory() as aside, refusing("open the target"):
        await runtime.open(database_path=Path(aside, DATABASE), log=EventLog(), live=False)
        try:
            await _check_target(run)
        finally:
            await runtime.close()


async def _check_target(run: Run) -> None:
    runtime = run.around.runtime
    if run.around.live and runtime.declared("sheets") is None:
        message = "this target does not sync; unset SOAKD_SYNC_SPREADSHEET_URL to soak it locally"
        raise Refusal("target-does-not-sync", message)
    with refusing("read the target"):
        fork = runtime.target.fork()
        with anyio.fail_after(OPERATION_TIMEOUT_SECONDS):
            filled = [name for name in run.state.params.tables if await fork.count(name, {})]
            await fork.close()
    if filled:
        message = f"the target's table {filled[0]} already has rows; drop the soak_ tables first"
        raise Refusal("target-not-empty", message)


async def _fail_at_start(run: Run, reason: str) -> None:
    run.around.progress.notice(f"soakd: the run could not start ({reason})")
    run.state.startup = marker(reason)
    await _begin(run)
    run.ending.stop_reason = reason.replace("_", "-")


async def _begin(run: Run) -> None:
    """The state comes last: once it is there, so is all that a resume needs."""
    directory = run.around.directory

    def write() -> None:
        for name in STREAMS:
            directory.append(name, b"")
        directory.mark_completed(run.state)
        directory.write_document(STATE, run.state)

    with anyio.CancelScope(shield=True):
        await run_blocking(write)
        run.has_begun = True
    run.around.runtime.setup.log.emit("info", "soak", "run-started")


async def start_from(history: History, extend_hours: float | None, run: Run) -> History:
    runtime, tables = run.around.runtime, run.state.params.tables
    # Without its log and its sync, the target changes nothing while it is being proved.
    with refusing("read the target"):
        await runtime.open(log=EventLog(), live=False)
        if sorted(runtime.declared("lacks", ())) != run.state.params.lacks:
            raise Unprovable("option-conflict", "the target lacks other features than it did")
        with anyio.fail_after(OPERATION_TIMEOUT_SECONDS):
            actual = await read_rows(runtime.target, tables)
    rows = prove(history, actual)
    await run_blocking(run.around.directory.mend_log)
    if history.unrecorded and not history.unrecorded.probing:
        # The files first: they must not speak of commits that have been taken back.
        await _repair_files(history, extend_hours, run)
        with refusing("restore the target"), anyio.fail_after(OPERATION_TIMEOUT_SECONDS):
            await restore(runtime.target, rows, actual)
        await _open_to_work(run)
    else:
        if run.around.live and not extend_hours and _is_finished(history, run):
            # Its spreadsheet may since have been cleaned up, or given to another run.
            run.around.live = None
        else:
            # The target first: if it is refused, the last verdict must still be there.
            await _open_to_work(run)
        await _repair_files(history, extend_hours, run)
    runtime.use_model(new_model(history.planner.tables, rows))
    runtime.setup.log.emit("info", "soak", "run-resumed", cycle=run.state.last_completed_cycle)
    run.start_budget()
    return history


def _is_finished(history: History, run: Run) -> bool:
    state = run.state
    is_spent = state.has_run_all_cycles() or state.elapsed_seconds >= state.budget_seconds
    was_judged = run.around.directory.peek(SUMMARY).get("stopReason") in BUDGETS_REACHED
    return is_spent and was_judged and history.boundary == "between-cycles"


async def _open_to_work(run: Run) -> None:
    with refusing("open the target"):
        await run.around.runtime.close()
        await run.around.runtime.open()


async def _repair_files(history: History, extend_hours: float | None, run: Run) -> None:
    """Each step leaves a directory that a resume accepts."""
    directory, unrecorded = run.around.directory, history.unrecorded

    def clear_debris() -> None:
        directory.remove([*VERDICTS, *directory.debris()])
        if unrecorded:
            evidence = (unrecorded.failures, unrecorded.probing)
            directory.mark_in_flight(run.state.run_id, unrecorded.plan.number, *evidence)
        for name, size in history.whole_bytes.items():
            directory.truncate(name, size)

    with anyio.CancelScope(shield=True):
        await run_blocking(clear_debris)
        run.has_begun = True
        if history.boundary == "completed-cycle-checkpoint" and history.last_record:
            run.advance(history.last_record, history.planner.row_counts())
        state = run.state
        state.resumes += 1
        state.recovery = Recovery(state.last_completed_cycle + bool(unrecorded), history.boundary)
        if extend_hours:
            if state.has_run_all_cycles():
                state.cycles_max, state.budget_seconds = None, 0.0
            state.budget_seconds = (
                max(state.budget_seconds, state.elapsed_seconds) + extend_hours * 3600
            )
        if unrecorded:
            await run_blocking(directory.write_document, STATE, state)
        else:
            await run.checkpoint({} if history.lacks_sample else None)
