"""Supervising one job: starting and resuming its runs, judging them, and repeating."""

import shutil
import signal
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import anyio
from msgspec.structs import replace

from soakd.core.blocking import run_blocking
from soakd.core.clock import timestamp
from soakd.core.errors import Refusal
from soakd.core.files import Directory
from soakd.core.processes import module_command
from soakd.core.progress import Progress
from soakd.core.redaction import REDACTED, separate_secrets
from soakd.core.stopping import Stop
from soakd.daemon import kinds, records
from soakd.daemon.config import Config, Job
from soakd.daemon.environment import JobEnvironment, failure_variables, without_sync
from soakd.daemon.joblog import JobLog
from soakd.daemon.process import (
    Launch,
    Launcher,
    out_of_memory_kills,
    run_briefly,
    stop_child,
    user_command,
)
from soakd.daemon.records import JOB_FILE, JobRecord, Outcome, Verdict
from soakd.daemon.runs import EXIT_LATE_CAPTURE, RunView, has_started, read_run
from soakd.report.folder import REPORT
from soakd.soak.artifacts import DATABASE

OVERDUE_SECONDS = 25 * 60
RESTARTS_WITHOUT_PROGRESS_MAX = 5
RESTART_PAUSE_SECONDS = 1
LOCK_WAIT_SECONDS = 10
CLEANUP_ATTEMPTS = 30
CLEANUP_PAUSE_SECONDS = 60
TARGET_VARIABLE = "SOAKD_JOB_TARGET"

# Somebody stopped the process. Any other signal is a crash, which may be the bug being hunted.
_STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
_STOPPED = {code for number in _STOP_SIGNALS for code in (-number, 128 + number)}


@dataclass(frozen=True)
class Surroundings:
    """What the jobs of one daemon share."""

    config: Config
    launcher: Launcher
    stop: Stop
    progress: Progress
    # Which run's tabs each spreadsheet holds. `changed` stores it, and refreshes the page.
    last_live_runs: dict[str, str]
    changed: Callable[[], Awaitable[None]]


def load_job_record(job: Job, folder: Path) -> JobRecord:
    """Refuses a directory whose results this job could erase or be credited with."""
    fresh = JobRecord(
        records.FORMAT_VERSION, job.keys.kind, job.fingerprint, job.keys.repeat, "interrupted"
    )
    record = records.read_record(folder / JOB_FILE, JobRecord)
    if record is None:
        if has_started(folder) or any(folder.glob("run-*")):
            message = f"{folder} holds a run that this daemon did not start; move it away"
            raise Refusal("foreign-run", message)
        return fresh
    if record.fingerprint == job.fingerprint:
        return record
    is_blank = not has_started(records.run_folder(folder, record.repeat, record.run))
    if record.run == 1 and is_blank and record.status in ("refused", "interrupted", "running"):
        return fresh
    raise Refusal(
        "job-changed",
        f"[jobs.{job.name}] has changed since it ran: restore its options, "
        f"or move {folder} away to start it afresh",
    )


class Supervisor:
    def __init__(self, job: Job, environment: JobEnvironment, around: Surroundings) -> None:
        self.job = job
        self.folder = around.config.output_dir / job.name
        self.record = load_job_record(job, self.folder)
        self._environment = environment
        self._around = around
        self._stop = around.stop
        _, secrets = separate_secrets(job.values.get("target", ""))
        self._log = JobLog(self.folder, [*environment.secrets, *secrets, *map(unquote, secrets)])

    async def supervise(self) -> Outcome | None:
        """Returns how the job ended, or None if the daemon is stopping."""
        if (status := self.record.status) in ("passed", "failed"):
            self._say(f"{status} earlier; to run it afresh, move {self.folder} away")
        while True:
            verdict = self.record.verdict
            if verdict is None or verdict.status == "refused":
                if (verdict := await self._finish_run()) is None:
                    await self._save(status="interrupted", pid=None)
                    return None
                await self._conclude(verdict)
            await run_blocking(records.append_verdict, self.folder, verdict)
            if verdict.status != "passed":
                await self._announce_failure(verdict)
                return verdict.status
            await run_blocking(self._prune)
            if not self._has_more_runs:
                await self._save(status="passed")
                return "passed"
            await self._save(run=self.record.run + 1, status="running", verdict=None, restarts=0)
            await self._pause(self.job.keys.pause_seconds)

    @property
    def _run_folder(self) -> Path:
        return records.run_folder(self.folder, self.record.repeat, self.record.run)

    @property
    def _has_more_runs(self) -> bool:
        keys = self.job.keys
        return keys.repeat and (keys.max_runs is None or self.record.run < keys.max_runs)

    @property
    def _seed_option(self) -> dict[str, int]:
        return kinds.seeded(self.job.keys.kind, self.job.values, self.record.run)

    async def _finish_run(self) -> Verdict | None:
        await self._save(status="running", verdict=None, notified=False, pid=None)
        await self._wait_for_lock()
        run = await self._read_run()
        futile_restarts, furthest = 0, run.done
        while not run.has_lasting_failure:
            is_ready = run.has_started or await self._claim_spreadsheet()
            if self._stop.signal_number:
                return None
            if not is_ready:
                return self._verdict("refused", "cleanup-failed")
            kills_before = out_of_memory_kills()
            code = await self._run_once(run)
            run = await self._read_run()
            if self.record.verdict:
                return self.record.verdict
            if code == -signal.SIGKILL and out_of_memory_kills() > kills_before:
                # Resuming would hide a leak, which is what a soak is for.
                return self._verdict("failed", "out-of-memory", code, run)
            is_late = code == EXIT_LATE_CAPTURE and self.job.keys.kind == "scenario"
            if code not in _STOPPED and not is_late:
                return self._judge(code, run)
            if self._stop.signal_number:
                continue
            futile_restarts = 1 if run.done > furthest else futile_restarts + 1
            furthest = max(furthest, run.done)
            if futile_restarts > RESTARTS_WITHOUT_PROGRESS_MAX:
                return self._verdict("failed", "too-many-restarts", code, run)
            self._say(f"ended early with code {code}")
            await self._save(restarts=self.record.restarts + 1, pid=None)
            await self._pause(RESTART_PAUSE_SECONDS)
            await self._wait_for_lock()
        return self._verdict("failed", run.reason or "failures", None, run)

    async def _run_once(self, run: RunView) -> int:
        values = {**self.job.values, **self._seed_option, "output_dir": str(self._run_folder)}
        is_resume = run.has_started and self.job.keys.kind != "scenario"
        if is_resume:
            values["resume"] = True
        self._say("resuming" if is_resume else "starting")
        # The run's own account is used, since a kill loses it the time since its last checkpoint.
        used_seconds = run.elapsed_seconds if is_resume and run.mode != "simulated" else 0
        allowed_seconds = max(0, self.job.budget_seconds - used_seconds) + OVERDUE_SECONDS
        async with self._around.launcher(self._soakd(values)) as child:
            await self._save(pid=child.pid)
            with self._stop.interruptible(), anyio.move_on_after(allowed_seconds):
                return await child.wait()
            if not self._stop.signal_number:
                # Recorded first: once stopped, the run looks like any that can be resumed.
                await self._save(status="failed", verdict=self._verdict("failed", "overdue"))
            return await stop_child(child)

    def _judge(self, code: int, run: RunView) -> Verdict:
        if code == 0 and run.status == "passed":
            return self._verdict("passed", None, code, run)
        if code < 0:
            return self._verdict("failed", f"signal-{-code}", code, run)
        said = self._log.last_error()
        reason = said.code if said else run.reason or f"exit-{code}"
        # soakd ends each refusal with its code; a target can exit the process with a 2 as well.
        if code == Refusal.exit_code and said and not run.has_lasting_failure:
            return self._verdict("refused", reason, code, run)
        if code == 0:
            reason = run.reason or "no-summary"
        return self._verdict("failed", reason, code, run)

    def _verdict(
        self,
        status: Outcome,
        reason: str | None,
        code: int | None = None,
        run: RunView | None = None,
    ) -> Verdict:
        return Verdict(
            run=self.record.run,
            status=status,
            ended_at=timestamp(),
            reason=reason,
            exit_code=code,
            seed=next(iter(self._seed_option.values()), None),
            restarts=self.record.restarts,
            findings=run.findings if run else 0,
        )

    async def _conclude(self, verdict: Verdict) -> None:
        goes_on = verdict.status == "passed" and self._has_more_runs
        await self._save(status="running" if goes_on else verdict.status, verdict=verdict, pid=None)
        if verdict.status == "passed":
            self._say("passed")
        else:
            cause = self._log.last_error() or verdict.reason
            is_masked = self.job.keys.live and REDACTED in str(cause)
            hint = ", and soakd doctor for the address" if is_masked else ""
            self._say(f"{verdict.status}: {cause}; see {self._log.path}{hint}")

    async def _claim_spreadsheet(self) -> bool:
        """Removes the tabs of a run that passed or never began. Any other's are evidence."""
        if (spreadsheet := self._environment.spreadsheet) is None:
            return True
        output_dir, last_runs = self._around.config.output_dir, self._around.last_live_runs
        if spreadsheet in last_runs:
            folder = output_dir / last_runs[spreadsheet]
            last = await run_blocking(read_run, "run", folder)
            # A run makes its database, then its tabs, and only then the state that a resume needs.
            was_starting = not last.has_started and (folder / DATABASE).exists()
            if (last.status == "passed" or was_starting) and not await self._clean_up(folder):
                return False
        last_runs[spreadsheet] = str(self._run_folder.relative_to(output_dir))
        await self._around.changed()
        return True

    async def _clean_up(self, folder: Path) -> bool:
        if self._stop.signal_number:
            return False
        self._say("removing the last run's tabs")
        for _ in range(CLEANUP_ATTEMPTS):
            launch = self._soakd({"cleanup_only": True, "output_dir": str(folder)})
            code = await self._run_helper(launch)
            if code in (0, Refusal.exit_code) or self._stop.signal_number:
                return code == 0
            await self._pause(CLEANUP_PAUSE_SECONDS)
        return False

    async def _announce_failure(self, verdict: Verdict) -> None:
        """At least once: a crash or a stop before the command has ended repeats it."""
        if self.record.notified:
            return
        folder = self._run_folder
        variables = without_sync(self._environment.variables)
        # A run that was cut off has drawn no report of its own, or one without this verdict.
        has_report = (folder / REPORT).exists()
        was_cut_off = has_started(folder) and not (
            has_report and (await self._read_run()).status == "failed"
        )
        if was_cut_off and not self.job.values.get("no_report"):
            drawing = module_command("soakd", "report", str(folder))
            await self._run_helper(self._launch(drawing, variables))
        if command := self.job.keys.on_failure or self._around.config.keys.on_failure:
            variables |= failure_variables(self.job.name, verdict.status, verdict.reason, folder)
            if await self._run_helper(self._launch(user_command(command), variables)) != 0:
                self._say(f"on_failure did not succeed; see {self._log.path}")
        await self._save(notified=not self._stop.signal_number)

    async def _run_helper(self, launch: Launch) -> int | None:
        return await run_briefly(self._around.launcher, launch, self._stop)

    def _soakd(self, values: Mapping[str, Any]) -> Launch:
        self._log.forget_errors()
        variables = dict(self._environment.variables)
        if values.get("target", "").startswith(("exec:", "sqlalchemy:")):
            # Every user can read a command line, and no rule knows every secret by its look.
            variables[TARGET_VARIABLE] = values["target"]
            values = {**values, "target": f"env:{TARGET_VARIABLE}"}
        arguments = kinds.command_line(self.job.keys.kind, values, self._around.config.folder)
        return self._launch(module_command("soakd", *arguments), variables)

    def _launch(self, command: Sequence[str], variables: Mapping[str, str]) -> Launch:
        return Launch(command, self._around.config.folder, variables, self._log, self.job.niceness)

    def _prune(self) -> None:
        """Only passed runs are ever old: the first that does not pass ends the job."""
        if self.record.repeat:
            for folder in self.folder.glob("run-*"):
                number = folder.name.removeprefix("run-")
                if number.isdecimal() and int(number) <= self.record.run - self.job.keys.keep_runs:
                    shutil.rmtree(folder, ignore_errors=True)

    async def _wait_for_lock(self) -> None:
        """A process that has just been killed may still hold the directory."""
        with self._stop.interruptible(), anyio.move_on_after(LOCK_WAIT_SECONDS):
            while self._run_folder.exists() and Directory(self._run_folder).is_locked():
                await anyio.sleep(0.1)

    async def _read_run(self) -> RunView:
        return await run_blocking(read_run, self.job.keys.kind, self._run_folder)

    async def _pause(self, seconds: float) -> None:
        with self._stop.interruptible():
            await anyio.sleep(seconds)

    async def _save(self, **changes: Any) -> None:
        record = replace(self.record, **changes)
        await run_blocking(records.write_record, self.folder / JOB_FILE, record)
        is_news = (record.status, record.run) != (self.record.status, self.record.run)
        self.record = record
        if is_news or record.notified:
            await self._around.changed()

    def _say(self, text: str) -> None:
        run = f" run {self.record.run}" if self.record.repeat else ""
        self._around.progress.notice(f"{self.job.name}{run}: {text}")
