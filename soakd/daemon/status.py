"""What is going on in a directory: a daemon's, one of its jobs', or a lone run's.

Everything comes from files and locks, so it is the same whether or not a daemon is running.
"""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Literal, cast, get_args

import msgspec
import psutil

from soakd.core.clock import epoch_seconds
from soakd.core.errors import Refusal
from soakd.core.files import Directory
from soakd.core.paths import is_folder
from soakd.core.words import counted
from soakd.daemon.kinds import Kind
from soakd.daemon.records import (
    DAEMON_FILE,
    FORMAT_VERSION,
    JOB_FILE,
    DaemonRecord,
    JobRecord,
    read_record,
    run_folder,
)
from soakd.daemon.runs import has_started, read_run
from soakd.report.folder import STATE

State = Literal["waiting", "running", "interrupted", "passed", "failed", "refused", "blocked"]
STATES: tuple[State, ...] = get_args(State)

_UNITS = {"run": "cycles", "play": "runs", "scenario": "scenarios"}


class JobStatus(msgspec.Struct, rename="camel"):
    name: str
    kind: Kind
    state: State
    reason: str | None = None
    after: str | None = None
    alive: bool = False
    pid: int | None = None
    memory_bytes: int | None = None
    # The current run's, relative to the directory that was asked about.
    directory: str | None = None
    run: int | None = None
    runs_passed: int = 0
    restarts: int = 0
    mode: str | None = None
    done: int = 0
    total: int | None = None
    fraction: float = 0.0
    seconds_left: float | None = None
    failures: int = 0
    findings: int = 0
    sync_lag_seconds: float | None = None

    def state_text(self) -> str:
        return f"{self.state} ({self.reason})" if self.reason else self.state

    def details(self) -> str:
        if self.directory is None:
            return f"needs {self.after} to pass" if self.after else ""
        count = f"{self.done}/{self.total}" if self.total else str(self.done)
        left, lag = self.seconds_left, self.sync_lag_seconds
        parts = [
            f"run {self.run}" if self.run else "",
            f"{self.fraction:.0%}",
            f"{count} {_UNITS[self.kind]}",
            f"{timedelta(seconds=round(left))} left" if left is not None else "",
            counted(self.findings, "finding") if self.kind == "play" else "",
            counted(self.failures, "failure") if self.kind != "play" else "",
            f"sync lag {lag:.1f} s" if lag is not None else "",
            counted(self.restarts, "restart") if self.restarts else "",
        ]
        return ", ".join(filter(None, parts))


class Status(msgspec.Struct, rename="camel"):
    version: int
    kind: Literal["daemon"] | Kind
    state: State
    alive: bool
    pid: int | None
    stop_reason: str | None
    jobs: list[JobStatus]

    def headline(self) -> str:
        return "; ".join(
            f"{job.name} {job.state}" + (f" {job.fraction:.0%}" if job.alive else "")
            for job in self.jobs
        )


def read_status(folder: Path) -> Status:
    if not is_folder(folder):
        raise Refusal("no-run", f"there is no directory {folder}")
    if daemon := read_record(folder / DAEMON_FILE, DaemonRecord):
        return _daemon_status(folder, daemon)
    name = folder.resolve().name
    # Before the record: a daemon that ends in between then shows the job's verdict.
    is_supervised = is_held(folder.resolve().parent)
    if record := read_record(folder / JOB_FILE, JobRecord):
        job = _job_status(name, folder, folder, record, is_supervised)
    elif has_started(folder):
        job = _run_status(name, None, folder, folder)
    elif is_held(folder):
        raise Refusal("no-run", f"the process in {folder} is only starting; --watch waits for it")
    else:
        raise Refusal("no-run", f"{folder} holds neither a run nor a daemon's jobs")
    return Status(FORMAT_VERSION, job.kind, job.state, job.alive, job.pid, job.reason, [job])


def _daemon_status(folder: Path, daemon: DaemonRecord) -> Status:
    is_alive = daemon.stop_reason is None and is_held(folder)
    jobs = {}
    for name, entry in daemon.jobs.items():
        try:
            record = read_record(folder / name / JOB_FILE, JobRecord)
        except Refusal, OSError:
            jobs[name] = JobStatus(name, entry.kind, "failed", "damaged-record")
            continue
        if record is None:
            jobs[name] = JobStatus(name, entry.kind, "waiting")
        else:
            jobs[name] = _job_status(name, folder, folder / name, record, is_alive)
        jobs[name].after = entry.after
    # Once for each link of the longest possible chain.
    for job in list(jobs.values()) * len(jobs):
        before = jobs.get(job.after or "")
        if job.state == "waiting" and before and before.state in ("failed", "refused", "blocked"):
            job.state = "blocked"
    states = {job.state for job in jobs.values()}
    state: State = "running" if is_alive else "interrupted"
    if "failed" in states:
        state = "failed"
    elif "refused" in states:
        state = "refused"
    elif states == {"passed"}:
        state = "passed"
    pid = daemon.pid if is_alive else None
    return Status(
        FORMAT_VERSION, "daemon", state, is_alive, pid, daemon.stop_reason, list(jobs.values())
    )


def _job_status(
    name: str, root: Path, folder: Path, record: JobRecord, is_supervised: bool
) -> JobStatus:
    job = _run_status(name, record.kind, root, run_folder(folder, record.repeat, record.run))
    is_orphan = record.status == "running" and not is_supervised
    job.state = "interrupted" if is_orphan else record.status
    job.reason = record.verdict.reason if record.verdict else None
    job.run = record.run if record.repeat else None
    job.runs_passed = record.run - (0 if record.verdict and not job.reason else 1)
    job.restarts = record.restarts
    if job.state == "running" and record.pid:
        with suppress(psutil.Error):
            job.memory_bytes = psutil.Process(record.pid).memory_info().rss
            job.alive, job.pid = True, record.pid
    if record.verdict:
        job.seconds_left = None
    return job


def _run_status(name: str, kind: Kind | None, root: Path, folder: Path) -> JobStatus:
    # The lock is asked first: a run that ends in between then shows its verdict.
    is_alive = is_held(folder)
    run = read_run(kind, folder)
    has_ended = run.status in ("passed", "failed") and not is_alive
    elapsed_seconds = run.elapsed_seconds
    if is_alive and run.mode != "simulated":
        with suppress(OSError):
            elapsed_seconds += max(0, epoch_seconds() - (folder / STATE).stat().st_mtime)
    budget = run.budget_seconds
    fraction = max(
        run.done / run.total if run.total else 0, elapsed_seconds / budget if budget else 0
    )
    fraction = 1.0 if has_ended and run.status == "passed" else min(1.0, fraction)
    seconds_left = None
    if not has_ended and run.mode != "simulated":
        if budget and (not run.total or not run.done):
            seconds_left = max(0.0, budget - elapsed_seconds)
        elif fraction and run.elapsed_seconds:
            seconds_left = elapsed_seconds * (1 - fraction) / fraction
    return JobStatus(
        name,
        run.kind,
        cast(State, run.status) if has_ended else "running" if is_alive else "interrupted",
        run.reason if has_ended else None,
        alive=is_alive,
        directory=str(folder.relative_to(root)),
        mode=run.mode,
        done=run.done,
        total=run.total,
        fraction=round(fraction, 4),
        seconds_left=None if seconds_left is None else round(seconds_left, 1),
        failures=run.failures,
        findings=run.findings,
        sync_lag_seconds=run.sync_lag_seconds,
    )


def is_held(folder: Path) -> bool:
    try:
        return Directory(folder).is_locked()
    except OSError:
        return False
