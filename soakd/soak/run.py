"""A run from its start or resume to its verdict."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio
from msgspec.structs import replace

from soakd.core.blocking import run_blocking
from soakd.core.clock import Deadline, epoch_seconds, monotonic_seconds
from soakd.core.errors import first_leaf
from soakd.core.eventlog import collect
from soakd.core.stopping import Stop
from soakd.soak.artifacts import (
    COLLECTED_LOG,
    CYCLES,
    LOG,
    RESOURCES,
    STATE,
    SUMMARY,
    SUMMARY_PAGE,
)
from soakd.soak.cycle import Cycle, Surroundings, error_words
from soakd.soak.digest import final_digest
from soakd.soak.drift.repetition import is_repetition_due, repeat_work
from soakd.soak.drift.watch import REASONS, DriftWatch, describe
from soakd.soak.history import History
from soakd.soak.judge import OPERATION_TIMEOUT_SECONDS
from soakd.soak.plan import REOPEN_EVERY_CYCLES, scans
from soakd.soak.records import CycleRecord, Marker, State
from soakd.soak.resources import Sampler
from soakd.soak.summary import (
    BUDGETS_REACHED,
    Ending,
    Summary,
    as_markdown,
    duration_text,
    summarize,
)

# A live cycle that was admitted may take one convergence budget past the run's own.
CLOSE_GRACE_SECONDS = 180.0
INTERRUPTED_CLOSE_SECONDS = 3.0
SAVE_TIME_EVERY_SECONDS = 15.0
# The epoch clock leaves the monotonic one by this much only if it is set, or the machine sleeps.
CLOCK_JUMP_SECONDS_MIN = 30.0
STOP_REASONS = {"reopen-cleanup-failed": "reopen-failed", "deadline_expired": "deadline-expired"}


def marker(reason: str, error: BaseException | None = None) -> Marker:
    return Marker("failed", reason, *error_words(error))


class Run:
    """`start.py` makes the target and the directory ready; this does the rest."""

    def __init__(self, around: Surroundings, state: State) -> None:
        self.around = around
        self.state = state
        self.ending = Ending()
        # Until this is set, the directory is not this run's to write in.
        self.has_begun = False
        self._sampler = Sampler(around.runtime)
        self._drift = DriftWatch(state)
        self._budget_zero: float | None = None
        self._clock_gap_seconds = 0.0
        self._slowest_cycle_seconds = 0.0

    async def execute(
        self, stop: Stop, start: Callable[[Run], Awaitable[History | None]]
    ) -> Summary:
        try:
            with stop.interruptible():
                if history := await start(self):
                    await self._soak(history)
        except Exception as caught:
            error = first_leaf(caught)
            if not (self.has_begun and isinstance(error, OSError)):
                with suppress(Exception):
                    await self.around.runtime.close()
                raise
            self.ending.stop_reason = "artifact-write-failed"
            self._say_cannot_write(error)
        self.ending.signal_number = stop.signal_number
        self._count_time()
        await self._close()
        if live := self.around.live:
            activity = live.take_activity()
            self.ending.sheets, self.ending.faults = activity.sheets, activity.faults
            self.ending.unavailable_seconds = activity.unavailable_seconds
            self.ending.requests_digest = live.troubles.requests_digest()
        if not self.has_begun:
            return summarize(self.state, self.ending, None)
        return await run_blocking(self._finalize)

    def start_budget(self) -> Deadline:
        """Time counts from here. What an earlier process lost with its death does not."""
        self._budget_zero = epoch_seconds() - self.state.elapsed_seconds
        self._clock_gap_seconds = epoch_seconds() - monotonic_seconds()
        return self._deadline()

    def _zero(self) -> float:
        """Where the budget starts. A night with the lid closed is downtime, not a soak."""
        assert self._budget_zero is not None
        jump_seconds = epoch_seconds() - monotonic_seconds() - self._clock_gap_seconds
        self._clock_gap_seconds += jump_seconds
        if abs(jump_seconds) >= CLOCK_JUMP_SECONDS_MIN:
            self._budget_zero += jump_seconds
            jump = duration_text(abs(jump_seconds))
            self.around.progress.notice(f"soakd: the clock jumped by {jump}, which is not counted")
        return self._budget_zero

    def _deadline(self) -> Deadline:
        return Deadline(self._zero() + self.state.budget_seconds)

    def _close_deadline(self) -> Deadline:
        grace_seconds = CLOSE_GRACE_SECONDS if self.around.live else 0.0
        return Deadline(self._deadline().at_seconds + grace_seconds)

    def _count_time(self) -> None:
        if self._budget_zero is not None:
            elapsed = max(self.state.elapsed_seconds, epoch_seconds() - self._zero())
            self.state.elapsed_seconds = round(elapsed, 3)

    async def _soak(self, history: History) -> None:
        if self.around.live:
            self.around.live.start_logging()
        async with anyio.create_task_group() as tasks:
            self._tasks = tasks
            stop_reason = await self._cycles(history)
            if stop_reason in BUDGETS_REACHED:
                await self._repeat_work()
                await self._check_finally(history.last_record)
                stop_reason = "drift-detected" if self.state.leak else stop_reason
            self.ending.stop_reason = stop_reason
            tasks.cancel_scope.cancel()

    async def _cycles(self, history: History) -> str:
        """Runs until something stops the run, and says what did."""
        is_first = True
        while True:
            if unrecorded := history.unrecorded:
                history.unrecorded = None
                cycle = Cycle(self.around, self.state, unrecorded.plan, unrecorded.failures)
                # It was admitted once, so it is finished whatever is left of the budget.
                deadline = max(self._close_deadline(), Deadline.after(2 * CLOSE_GRACE_SECONDS))
                record = await self._run_cycle(cycle, deadline, unrecorded.probing)
            elif stop_reason := await self._admit(waits=not is_first):
                return stop_reason
            else:
                cycle = Cycle(self.around, self.state, history.planner.next_cycle())
                record = await self._run_cycle(cycle, self._close_deadline(), None)
            is_first, history.last_record = False, record
            if record.abort:
                return STOP_REASONS.get(record.abort, record.abort)
            if self.state.leak:
                return "drift-detected"

    async def _admit(self, *, waits: bool) -> str | None:
        """Waits for the next cycle's start, or gives the reason why there is none."""
        state = self.state
        cycles = state.last_completed_cycle
        if state.failed_cycles_in_a_row >= state.params.max_consecutive_failures:
            return "max-consecutive-failures"
        if state.has_run_all_cycles():
            return "cycle-budget-reached"
        if waits:
            await self._wait(self._deadline().within(state.params.interval_seconds))
        if (cycles + 1) % REOPEN_EVERY_CYCLES == 0:
            # A reopen that ends past the deadline fails the run, so none is begun that close to it.
            margin_seconds = 2 + 3 * (
                self._slowest_cycle_seconds + self.around.runtime.open_seconds
            )
            # A live cycle's probe and convergence check come before its reopen.
            margin_seconds += CLOSE_GRACE_SECONDS if self.around.live else 0.0
            while 0 < self._deadline().remaining_seconds() < margin_seconds:
                await self._wait(self._deadline())
        return "duration-budget-reached" if cycles and self._deadline().expired() else None

    async def _wait(self, until: Deadline) -> None:
        """Saves the time used as it goes, so that a kill does not lengthen the run."""
        step_seconds = math.inf if self.state.mode == "simulated" else SAVE_TIME_EVERY_SECONDS
        await until.sleep(step_seconds)
        while not until.expired():
            self._count_time()
            await run_blocking(self.around.directory.write_document, STATE, self.state)
            await until.sleep(step_seconds)

    async def _run_cycle(
        self, cycle: Cycle, deadline: Deadline, probing: CycleRecord | None
    ) -> CycleRecord:
        live, started = self.around.live, monotonic_seconds()
        if live:
            live.allow_for(self.state)
            live.troubles.cycle_starts(cycle.plan.number, self._tasks)
        record = await cycle.run(deadline, probing)
        # Halved each cycle, so that one slow cycle long ago does not shorten the run.
        seconds = monotonic_seconds() - started
        self._slowest_cycle_seconds = max(seconds, self._slowest_cycle_seconds / 2)
        self._count_time()
        record.elapsed_seconds = self.state.elapsed_seconds
        if live:
            activity = live.take_activity()
            record.sheets, record.faults = activity.sheets, activity.faults
            record.unavailable_seconds = activity.unavailable_seconds
        with anyio.CancelScope(shield=True):
            await run_blocking(self.around.directory.append_records, CYCLES, [record])
            self.advance(record, cycle.plan.row_counts)
            self._sampler.count_deletes(cycle.plan)
            await self.checkpoint(cycle.cpu_micros())
        self._show(record)
        return record

    def advance(self, record: CycleRecord, row_counts: dict[str, int]) -> None:
        self.state = replace(self.state.after(record), table_rows=row_counts)
        self.state.elapsed_seconds = max(self.state.elapsed_seconds, record.elapsed_seconds)

    async def checkpoint(self, cpu_micros: dict[str, float] | None) -> None:
        """The state, the resource sample unless it is there already, then the marker."""
        directory, state = self.around.directory, self.state
        sample = None if cpu_micros is None else self._sampler.sample(state, cpu_micros)
        if sample:
            self._drift.observe(sample)
        self._mark_leaks()

        def write() -> None:
            directory.write_document(STATE, state)
            if sample:
                directory.append_records(RESOURCES, [sample])
            directory.mark_completed(state)

        await run_blocking(write)

    def _mark_leaks(self) -> None:
        for check in self._drift.failed():
            reason = REASONS[check.name]
            self.around.progress.notice(f"soakd: {describe(check, self.state.mode)} ({reason})")
            # In the state, so that no resume can try again with a fresh heap.
            self.state.leak = self.state.leak or marker(reason)

    async def _repeat_work(self) -> None:
        state, notice = self.state, self.around.progress.notice
        if not is_repetition_due(state):
            return
        suspicion = partial(notice, "soakd: something still grows; watching it for some minutes")
        try:
            state.repetition = await repeat_work(state, self.around.runtime, suspicion)
        except Exception as error:
            notice(f"soakd: repeated work raised {type(error).__name__}: {error}".splitlines()[0])
            await self._fail_finally("repeated-work-failed")
            return
        if state.repetition is None:
            notice("soakd: not checked for small leaks: the target is too slow")
            return
        self._drift.observe_repetition(state.repetition)
        self._mark_leaks()
        with anyio.CancelScope(shield=True):
            await run_blocking(self.around.directory.write_document, STATE, state)

    def _show(self, record: CycleRecord) -> None:
        state, operations = self.state, self.state.operations
        fraction = min(1.0, state.elapsed_seconds / state.budget_seconds)
        seconds_left: float | None = max(0.0, state.budget_seconds - state.elapsed_seconds)
        if state.cycles_max and record.cycle / state.cycles_max > fraction:
            fraction = record.cycle / state.cycles_max
            seconds_left = state.elapsed_seconds * (1 - fraction) / fraction
        sections = {
            "probe": record.probe,
            "convergence": record.convergence,
            "reopen": record.reopen,
        }
        text = f"cycle {record.cycle}: {operations.total} operations, {operations.failures} failed"
        for name, section in sections.items():
            text += f", {name} {section.status}" if section and section.status != "skipped" else ""
        text += f", at {duration_text(state.elapsed_seconds)}"
        self.around.progress.step(
            text, fraction, None if state.mode == "simulated" else seconds_left
        )

    async def _check_finally(self, last: CycleRecord | None) -> None:
        runtime, live = self.around.runtime, self.around.live
        if live:
            live.allow_for(self.state)
            close = Deadline.after(CLOSE_GRACE_SECONDS)
            if last and last.convergence and last.convergence.status == "unavailable":
                convergence = await live.converge(last.cycle, close, patient=True)
                await self._fail_finally(convergence.reason)
            for failure in await live.other_failures(None, close):
                await self._fail_finally(failure.reason)
        with anyio.move_on_after(OPERATION_TIMEOUT_SECONDS) as closing_forks:
            await runtime.judge.close_forks()
        await self._fail_finally("operation-timeout" if closing_forks.cancelled_caught else None)
        answers = []
        for scan in scans(runtime.model):
            outcome = await runtime.judge.perform(scan)
            await self._fail_finally(outcome.reason)
            answers.append(outcome.answer)
        self.ending.digest = final_digest(self.state.digest, answers)

    async def _fail_finally(self, reason: str | None) -> None:
        if reason is None or self.state.final_check:
            return
        self.around.progress.notice(f"soakd: the final check failed with {reason}")
        self.state.final_check = marker(reason)
        # At once, so that no resume can try the check again until it passes.
        with anyio.CancelScope(shield=True):
            await run_blocking(self.around.directory.write_document, STATE, self.state)

    async def _close(self) -> None:
        runtime = self.around.runtime
        is_interrupted = self.ending.stop_reason == "interrupted"
        try:
            # Giving up on a close is no worse than the kill that a resume survives anyway.
            with anyio.move_on_after(INTERRUPTED_CLOSE_SECONDS if is_interrupted else None):
                await runtime.close()
        except Exception as error:
            self.around.progress.notice(f"soakd: cannot close the target: {error!r}")
            if runtime.is_replacement:
                self.state.replacement_cleanup = marker("replacement-close-failed", error)
            else:
                self.state.cleanup = marker("runtime-close-failed", error)

    def _finalize(self) -> Summary:
        """Every artifact that can land does, and summary.json is the last."""
        directory, log = self.around.directory, self.around.runtime.setup.log
        log.emit("info", "soak", "run-ended", failures=self.state.operations.failures)
        with suppress(OSError):
            log.touch()
        path = log.settings.path
        is_default = path == directory.path.absolute() / LOG
        self.ending.log = "default" if is_default else "custom" if path else "off"
        summary = summarize(self.state, self.ending, directory)
        steps: list[Callable[[], None]] = [
            lambda: directory.write_document(STATE, self.state),
            lambda: directory.write(COLLECTED_LOG, collect(log.settings.files())),
            lambda: directory.write(SUMMARY_PAGE, as_markdown(summary).encode()),
            lambda: directory.write_document(SUMMARY, summary),
        ]
        try:
            for step in steps:
                step()
        except OSError as error:
            if self.ending.stop_reason != "artifact-write-failed":
                self._say_cannot_write(error)
            self.state.finalization = marker("artifact-write-failed", error)
            self.ending.stop_reason = "artifact-write-failed"
            summary = summarize(self.state, self.ending, directory)
            # A page or a summary that says `passed` may have landed before the error.
            steps.insert(0, partial(directory.remove, [SUMMARY, SUMMARY_PAGE]))
            for step in steps:
                with suppress(OSError):
                    step()
        return summary

    def _say_cannot_write(self, error: OSError) -> None:
        self.around.progress.notice(
            f"soakd: cannot write in {self.around.directory.path}: {error.strerror} "
            "(artifact-write-failed)"
        )
