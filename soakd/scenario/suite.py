"""Plays many scenarios, some at once, and sums them up."""

import copy
import os
import shlex
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import anyio
import msgspec

from soakd.core.blocking import run_blocking
from soakd.core.clock import timestamp, wall_seconds
from soakd.core.documents import encode_document
from soakd.core.errors import Refusal
from soakd.core.files import Directory
from soakd.core.stopping import stop_on_signals
from soakd.scenario.layout import SUFFIX, Case, Layout, find_files
from soakd.scenario.options import ScenarioOptions, update_requested
from soakd.scenario.results import (
    STATE_NAME,
    SUMMARY_NAME,
    Result,
    State,
    Status,
    Summary,
    exit_code,
)
from soakd.scenario.runner import Settings, play

# Called as each scenario ends, with the fraction of the suite that is done.
Listener = Callable[[Result, float], None]


def run_suite(options: ScenarioOptions, on_result: Listener = lambda *_: None) -> Summary:
    # `--junit *.scenario` takes the first scenario for the report's name.
    if options.junit and options.junit.lower().endswith((SUFFIX, ".png")):
        raise Refusal("bad-option", f"--junit would overwrite {options.junit}; name an XML file")
    layout = Layout(options.golden_dir, options.output_dir)
    cases = [layout.add(file) for file in find_files(options.files)]
    is_update = update_requested(os.environ) or options.update
    settings = Settings(is_update, options.virtual_time, options.gif)
    started_at, started_seconds = timestamp(), wall_seconds()
    with _claimed(options.output_dir) as directory:
        state = State(total=len(cases))

        def note(result: Result) -> None:
            state.done += 1
            state.failed += result.status == "failed"
            if directory:
                directory.write(STATE_NAME, msgspec.json.encode(state))
            on_result(result, state.done / state.total)

        if directory:
            directory.write(STATE_NAME, msgspec.json.encode(state))
        results, signal_number = anyio.run(_play_all, cases, settings, options.jobs, note)
        code = exit_code(failure for result in results for failure in result.failures)
        status: Status = "failed" if code else "passed"
        summary = Summary(
            status="interrupted" if signal_number else status,
            stop_reason=signal.Signals(signal_number).name if signal_number else "completed",
            exit_code=128 + signal_number if signal_number else code,
            command=repeat_command(options),
            started_at=started_at,
            seconds=round(wall_seconds() - started_seconds, 3),
            scenarios=results,
        )
        if directory:
            directory.write(SUMMARY_NAME, _encode(summary, directory.path))
    return summary


def repeat_command(options: ScenarioOptions) -> str:
    """Judges the same files again from any folder. It never updates, and writes to `out/`."""
    words = ["soakd", "scenario", *map(os.path.abspath, options.files)]
    if options.golden_dir:
        words += ["--golden-dir", os.path.abspath(options.golden_dir)]
    if options.virtual_time:
        words.append("--virtual-time")
    if options.jobs > 1:
        words += ["--jobs", str(options.jobs)]
    return shlex.join(words)


@contextmanager
def _claimed(output_dir: str | None) -> Iterator[Directory | None]:
    if output_dir is None:
        yield None
        return
    directory = Directory(Path(output_dir))
    directory.create()
    with directory.locked():
        _forget_last_run(directory)
        yield directory


def _forget_last_run(directory: Directory) -> None:
    """If this run is killed, the last one's verdict must not stand for it."""
    found = [name for name in (STATE_NAME, SUMMARY_NAME) if (directory.path / name).exists()]
    for name in found:
        try:
            msgspec.json.decode(directory.read(name), type=_Header)
        except msgspec.DecodeError:
            raise Refusal(
                "directory-in-use",
                f"{directory.path} holds the {name} of another job; choose another folder",
            ) from None
    if found:
        directory.remove([SUMMARY_NAME, "report.html"])


class _Header(msgspec.Struct):
    kind: Literal["scenario"]


async def _play_all(
    cases: list[Case], settings: Settings, jobs: int, on_result: Callable[[Result], None]
) -> tuple[list[Result], int | None]:
    """Threads serve: a scenario mostly waits, and the terminal and zlib release the GIL."""
    results: dict[Case, Result] = {}
    waiting = iter(cases)
    async with stop_on_signals() as stop:

        def should_stop() -> bool:
            return stop.signal_number is not None

        async def work() -> None:
            for case in waiting:
                if should_stop():
                    return
                results[case] = await run_blocking(play, case, settings, should_stop)
                on_result(results[case])

        async with anyio.create_task_group() as workers:
            for _ in range(jobs):
                workers.start_soon(work)
    in_order = [
        results.get(case) or Result(case.name, str(case.file), "interrupted") for case in cases
    ]
    return in_order, stop.signal_number


def _encode(summary: Summary, root: Path) -> bytes:
    def relative(path: str | None) -> str | None:
        return path and os.path.relpath(path, root)

    stored = copy.deepcopy(summary)
    for result in stored.scenarios:
        result.gif = relative(result.gif)
        result.captures = {label: os.path.relpath(p, root) for label, p in result.captures.items()}
        for failure in result.failures:
            pictures = failure.golden, failure.actual, failure.diff
            failure.golden, failure.actual, failure.diff = map(relative, pictures)
    return encode_document(stored)
