"""Plays one scenario file from start to end."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from typing import NamedTuple

from soakd.core.clock import wall_seconds
from soakd.scenario.directives import Scenario
from soakd.scenario.goldens import Goldens
from soakd.scenario.home import empty_home
from soakd.scenario.judge import Judge
from soakd.scenario.layout import Case
from soakd.scenario.loading import load
from soakd.scenario.loop import Clock, FrameLoop, Interrupted, VirtualClock
from soakd.scenario.parser import ParseError
from soakd.scenario.program import FIXED_ENVIRONMENT, Program
from soakd.scenario.recording import Film
from soakd.scenario.results import Abort, Failure, Result, exit_code
from soakd.scenario.terminal import Terminal, TerminalError
from soakd.scenario.timeline import Timeline


class Settings(NamedTuple):
    is_update: bool = False
    is_virtual: bool = False
    wants_gif: bool = False
    # How the user of this interface asks for an update.
    update_hint: str = "--update"


def play(case: Case, settings: Settings, should_stop: Callable[[], bool] = lambda: False) -> Result:
    started_seconds = wall_seconds()
    result = Result(case.name, str(case.file), "passed")
    try:
        _play(load(case.file), case, settings, should_stop, result)
    except ParseError as error:
        result.failures.append(Failure("parse", error.line, error.message))
    except OSError as error:
        result.failures.append(Failure("error", 1, f"cannot write its output: {error}"))
    result.failures.sort(key=lambda failure: failure.line)
    result.exit_code = exit_code(result.failures)
    result.status = "failed" if result.failures else result.status
    result.seconds = round(wall_seconds() - started_seconds, 3)
    return result


def _play(
    scenario: Scenario,
    case: Case,
    settings: Settings,
    should_stop: Callable[[], bool],
    result: Result,
) -> None:
    goldens = Goldens(case.golden_folder, case.output_folder, settings.update_hint)
    judge = Judge(scenario.steps, goldens, settings.is_update)
    _keep_out_of_git(case)
    judge.prepare()
    film = Film() if settings.wants_gif else None
    with ExitStack() as resources:
        resources.callback(lambda: result.failures.extend(judge.finish()))
        terminal = resources.enter_context(
            closing(Terminal(scenario.size.columns, scenario.size.rows))
        )
        environment = {"PATH": os.environ.get("PATH", os.defpath), **FIXED_ENVIRONMENT}
        if scenario.spawns:
            environment["HOME"] = str(resources.enter_context(empty_home(case.file.stem)))

        programs: list[Program] = []

        def launch(command: str, extra: Mapping[str, str]) -> Program:
            for earlier in programs[:]:
                earlier.hang_up()
                if not earlier.has_survivors:
                    earlier.close()
                    programs.remove(earlier)
            folder = case.file.parent.absolute()
            size = terminal.columns, terminal.rows
            programs.append(Program(command, folder, {**environment, **extra}, *size))
            return resources.enter_context(closing(programs[-1]))

        clock = VirtualClock() if settings.is_virtual and not scenario.spawns else Clock()
        loop = FrameLoop(terminal, clock, scenario.timeout_ms, should_stop, film)
        timeline = Timeline(scenario.steps, loop, judge, launch)
        try:
            if failure := _run(loop, timeline):
                result.failures.append(failure)
        except Interrupted:
            result.status = "interrupted"
        result.failures += timeline.failures
        end_ms = clock.now_ms()
    result.captures, result.updated = judge.captures, judge.updated
    goldens.write_output("bench.json", loop.timings.encode(case.name))
    if film and loop.timings.count and result.status != "interrupted":
        result.gif = goldens.write_output("scenario.gif", film.encode(end_ms))


def _run(loop: FrameLoop, timeline: Timeline) -> Failure | None:
    try:
        loop.run(timeline)
    except Abort as abort:
        message = abort.message
        if abort.kind == "timeout" and timeline.doing():
            message += f", in {timeline.doing()}"
        return Failure(abort.kind, timeline.step.line, message, screen=loop.frame().screen.text)
    except OSError as error:
        return Failure("error", timeline.step.line, f"{timeline.doing()}: {error}")
    except (TerminalError, MemoryError) as error:
        return Failure("error", timeline.step.line, f"render error: {error!r}")
    return None


def _keep_out_of_git(case: Case) -> None:
    """A run that is not an update leaves the repository as it was."""
    default = case.file.parent / "out"
    if case.output_folder.parent == default and not default.exists():
        default.mkdir(exist_ok=True)
        (default / ".gitignore").write_text("*\n")
