"""The daemon: one task for each job, and a heartbeat."""

import os
import shutil
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress

import anyio

from soakd.core.blocking import run_blocking
from soakd.core.clock import monotonic_seconds
from soakd.core.errors import Refusal, SoakdError
from soakd.core.files import Directory
from soakd.core.progress import Progress
from soakd.core.stopping import Stop
from soakd.daemon import records
from soakd.daemon.config import Command, Config
from soakd.daemon.environment import failure_variables, job_environments, without_sync
from soakd.daemon.job import Supervisor, Surroundings
from soakd.daemon.joblog import JobLog
from soakd.daemon.notify import Notifier
from soakd.daemon.page import write_page
from soakd.daemon.process import Launch, Launcher, launch_process, run_briefly, user_command
from soakd.daemon.records import DAEMON_FILE, DaemonRecord, JobEntry
from soakd.daemon.runs import has_started
from soakd.daemon.status import read_status
lazy from soakd.daemon.metrics import serving_metrics

BEAT_SECONDS = 5.0
UNHEALTHY_AFTER_SECONDS = 30
EXIT_FAILED = 1


async def serve(
    config: Config,
    environment: Mapping[str, str],
    stop: Stop,
    progress: Progress,
    launcher: Launcher = launch_process,
) -> int:
    """Runs until every job has ended or `stop` is requested, and gives the exit code."""
    environments = job_environments(config, environment)
    directory = Directory(config.output_dir)
    async with AsyncExitStack() as stack:
        try:
            directory.create()
            stack.enter_context(directory.locked())
            daemon = _Daemon(config, environment, launcher, stop, progress)
            around = Surroundings(
                config, launcher, stop, progress, daemon.record.last_live_runs, daemon.store
            )
            supervisors = [
                Supervisor(job, environments[name], around) for name, job in config.jobs.items()
            ]
            if daemon.is_disk_low():
                raise Refusal("disk-low", daemon.disk_low_message())
            if (port := config.keys.metrics_port) is not None:
                await stack.enter_async_context(
                    serving_metrics(
                        config.keys.metrics_host, port, config.output_dir, daemon.is_healthy
                    )
                )
            await daemon.store()
        except OSError as error:
            message = f"cannot use {error.filename or config.output_dir}: {error.strerror}"
            raise Refusal("bad-output-dir", message) from None
        return await daemon.run(supervisors)


class _Daemon:
    def __init__(
        self,
        config: Config,
        environment: Mapping[str, str],
        launcher: Launcher,
        stop: Stop,
        progress: Progress,
    ) -> None:
        self._config = config
        self._environment = environment
        self._launcher = launcher
        self._notifier = Notifier(environment)
        self._stop = stop
        self._progress = progress
        self._ended = {name: anyio.Event() for name in config.jobs}
        self._outcomes: dict[str, str | None] = {}
        self._last_beat = monotonic_seconds()
        self._storing = anyio.Lock()
        if has_started(config.output_dir):
            message = f"{config.output_dir} is the directory of a run; choose another output_dir"
            raise Refusal("foreign-run", message)
        earlier = records.read_record(config.output_dir / DAEMON_FILE, DaemonRecord)
        self.record = DaemonRecord(
            records.FORMAT_VERSION,
            os.getpid(),
            {name: JobEntry(job.keys.kind, job.keys.after) for name, job in config.jobs.items()},
            earlier.last_live_runs if earlier else {},
        )

    async def run(self, supervisors: list[Supervisor]) -> int:
        self._notifier.send(READY=1)
        async with anyio.create_task_group() as background:
            background.start_soon(self._beat)
            background.start_soon(self._announce_stop)
            async with anyio.create_task_group() as jobs:
                for supervisor in supervisors:
                    jobs.start_soon(self._supervise, supervisor)
            if self.record.stop_reason == "disk-low":
                await self._alert(None, "", "interrupted", "disk-low")
            background.cancel_scope.cancel()
        outcomes = set(self._outcomes.values())
        if self.record.stop_reason is None:
            self.record.stop_reason = "signal" if None in outcomes else "all-jobs-ended"
        with suppress(OSError):
            await self.store()
        self._notifier.send(STOPPING=1, STATUS=await run_blocking(self._headline))
        if None in outcomes and self.record.stop_reason == "disk-low":
            raise SoakdError("disk-low", self.disk_low_message())
        if outcomes & {"failed", "refused"}:
            return EXIT_FAILED if "failed" in outcomes else Refusal.exit_code
        if None in outcomes:
            assert self._stop.signal_number is not None
            return 128 + self._stop.signal_number
        return 0

    async def store(self) -> None:
        async with self._storing:
            await run_blocking(self._store)

    def is_healthy(self) -> bool:
        return monotonic_seconds() - self._last_beat < UNHEALTHY_AFTER_SECONDS

    def is_disk_low(self) -> bool:
        return shutil.disk_usage(self._config.output_dir).free < self._config.keys.min_free_mb << 20

    def disk_low_message(self) -> str:
        return (
            f"the disk of {self._config.output_dir} has less than {self._config.keys.min_free_mb} "
            "MB free (min_free_mb); make room and start again, and unfinished jobs will resume"
        )

    async def _supervise(self, supervisor: Supervisor) -> None:
        name, after = supervisor.job.name, supervisor.job.keys.after
        if after is not None:
            await self._ended[after].wait()
        outcome: str | None = None
        if after is not None and self._outcomes[after] != "passed":
            if self._outcomes[after] is not None:
                outcome = "blocked"
                self._progress.notice(f"{name}: not started, because {after} did not pass")
        else:
            try:
                outcome = await supervisor.supervise()
            except OSError as error:
                # The trouble may be with this job's directory alone, so the others go on.
                outcome = "failed"
                self._progress.notice(f"{name}: cannot go on: {error} (io-error)")
                await self._alert(supervisor.job.keys.on_failure, name, "failed", "io-error")
        self._outcomes[name] = outcome
        self._ended[name].set()

    async def _alert(self, command: Command | None, job: str, status: str, reason: str) -> None:
        """Runs `on_failure` for trouble that no job's verdict can record."""
        config = self._config
        if command := command or config.keys.on_failure:
            told = failure_variables(job, status, reason, config.output_dir / job)
            variables = without_sync(self._environment) | told
            launch = Launch(
                user_command(command), config.folder, variables, JobLog(config.output_dir)
            )
            await run_briefly(self._launcher, launch, Stop())

    async def _beat(self) -> None:
        """The watchdog is fed from here alone, so a stuck loop or a hung disk starves it."""
        seconds = min(BEAT_SECONDS, self._notifier.watchdog_seconds / 3 or BEAT_SECONDS)
        while True:
            if await run_blocking(self.is_disk_low) and not self._stop.signal_number:
                self.record.stop_reason = "disk-low"
                self._stop.request()
            self._last_beat = monotonic_seconds()
            if self._notifier.is_listening:
                self._notifier.send(STATUS=await run_blocking(self._headline))
            if self._notifier.watchdog_seconds:
                self._notifier.send(WATCHDOG=1)
            await anyio.sleep(seconds)

    async def _announce_stop(self) -> None:
        with self._stop.interruptible():
            await anyio.sleep_forever()
        if self._stop.signal_number:
            self._notifier.send(STOPPING=1)

    def _headline(self) -> str:
        return read_status(self._config.output_dir).headline()

    def _store(self) -> None:
        records.write_record(self._config.output_dir / DAEMON_FILE, self.record)
        with suppress(OSError):
            write_page(self._config.output_dir)
