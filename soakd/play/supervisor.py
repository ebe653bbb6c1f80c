"""A worker process. It imports the game once, and runs each task in a fork of its own.

So no task sees what an earlier one left behind, and a game that hangs, crashes or swallows memory
costs only that fork. Run as `python -m soakd.play.supervisor DESCRIPTOR`. The first message names
the target, which may hold a secret: every user can read a command line.
"""

import faulthandler
import gc
import os
import pickle
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn

import psutil

from soakd.core.clock import wall_seconds
from soakd.core.errors import Refusal, SoakdError
from soakd.core.processes import GUARD
from soakd.core.redaction import separate_secrets
from soakd.play.journal import FRAME, PLAYED, PULSE, Journal
from soakd.play.processes import die_with_parent, ending_of, output_tail
from soakd.play.stage import Stage
from soakd.play.targets import load_target
from soakd.play.worker import Death, Event, Task

POLL_SECONDS = 0.05
CHILDREN_POLL_SECONDS = 1.0
# Loading and building a game may take far longer than any of its frames.
IMPORT_SECONDS = 120
START_SECONDS = 20
STACKS_MAX = 4
OUTPUT_BYTES_MAX = 2**24
_RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


def _perform(task: Task, factory: Callable[[], Any], journal: Journal, pipe: Connection) -> object:
    try:
        game = factory()
    except SoakdError:
        raise
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise Refusal("bad-target", f"cannot start {task.setup.target}: {cause}") from None
    stage = Stage(game, task.setup, journal, lambda message: pipe.send(Event(message)))
    result = task.function(stage, *task.arguments)
    with suppress(Exception):
        game.close()
    return result


def _ask_for_stacks(game: psutil.Process) -> None:
    """One process at a time, since they all write to one file."""
    with suppress(psutil.Error):
        for process in [game, *game.children()][:STACKS_MAX]:
            process.send_signal(signal.SIGUSR2)
            time.sleep(POLL_SECONDS)


class _Supervisor:
    def __init__(self, parent: Connection, target: str) -> None:
        self._parent = parent
        self._factory = _load_guarded(target, parent)
        _, self._secrets = separate_secrets(target)
        self._journal = Journal()

    def serve(self, task: Task) -> None:
        self._journal.clear()
        os.ftruncate(1, 0)
        ours, theirs = Pipe(duplex=False)
        # The module reseeds itself in a fork, which would undo a seed set on import.
        random_state = random.getstate()
        with tempfile.TemporaryDirectory(prefix="soakd-", ignore_cleanup_errors=True) as scratch:
            if (pid := os.fork()) == 0:
                random.setstate(random_state)
                tempfile.tempdir = scratch
                self._be_game(task, theirs)
            theirs.close()
            with suppress(OSError):
                os.setpgid(pid, pid)
            try:
                verdict = self._watch(pid, ours, task)
            finally:
                ours.close()
                with suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
                _, status, usage = os.wait4(pid, 0)
        if usage.ru_maxrss * _RSS_UNIT_BYTES > task.setup.limits.memory_mb * 2**20:
            verdict = "memory"
        if isinstance(verdict, bytes):
            self._parent.send_bytes(verdict)
        else:
            self._parent.send(self._explain(verdict, os.waitstatus_to_exitcode(status), task))

    def _be_game(self, task: Task, pipe: Connection) -> NoReturn:
        try:
            os.setpgid(0, 0)
            die_with_parent()
            self._parent.close()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            try:
                result = _perform(task, self._factory, self._journal, pipe)
            except SoakdError as error:
                result = error
            except Exception:
                result = RuntimeError(traceback.format_exc())
            pipe.send_bytes(b"R" + pickle.dumps(result))
        finally:
            os._exit(0)

    def _watch(self, pid: int, pipe: Connection, task: Task) -> bytes | str:
        """The task's pickled result, or the name of the detector that ended it."""
        limits, counters = task.setup.limits, self._journal.counters
        game = psutil.Process(pid)
        family = [game]
        last_pulse = counters[PULSE], counters[FRAME]
        listed_at = looked_at = wall_seconds()
        silent_seconds = 0.0
        while True:
            ready = wait([pipe, self._parent], POLL_SECONDS)
            if self._parent in ready:
                # It sends nothing during a task, so it is gone.
                raise EOFError
            if ready:
                try:
                    message = pipe.recv_bytes()
                except EOFError, OSError:
                    # The pipe closes a moment before the exit status is settled.
                    time.sleep(POLL_SECONDS / 10)
                    return "crash"
                if message.startswith(b"R"):
                    return message[1:]
                self._parent.send_bytes(message)
            elif game.status() == psutil.STATUS_ZOMBIE and not pipe.poll():
                # A process that the game forked still holds the pipe open.
                return "crash"
            now = wall_seconds()
            if now - looked_at < POLL_SECONDS:
                continue
            pulse = counters[PULSE], counters[FRAME]
            # Time in which this process did not run either, as in a suspend, is not the game's.
            silent_seconds = silent_seconds + min(now - looked_at, 1) if pulse == last_pulse else 0
            last_pulse, looked_at = pulse, now
            if silent_seconds > max(limits.hang_secs, START_SECONDS * (pulse[0] == 0)):
                _ask_for_stacks(game)
                return "hang"
            with suppress(psutil.Error):
                if now - listed_at > CHILDREN_POLL_SECONDS:
                    family, listed_at = [game, *game.children(recursive=True)], now
                if sum(each.memory_info().rss for each in family) > limits.memory_mb * 2**20:
                    return "memory"
            if os.fstat(1).st_size > OUTPUT_BYTES_MAX:
                os.ftruncate(1, 0)

    def _explain(self, detector: str, exit_code: int, task: Task) -> Death | SoakdError:
        limits = task.setup.limits
        location, summary = {
            "crash": (ending_of(exit_code), f"the game ended with {ending_of(exit_code)}"),
            "hang": (None, f"one frame took over {limits.hang_secs:g} s"),
            "memory": ("resident", f"the game used over {limits.memory_mb} MB"),
        }[detector]
        detail = f"{summary}\n{output_tail(self._secrets)}".strip()
        if hit := self._journal.post_mortem(detector, location, detail):
            return Death(hit, self._journal.counters[PLAYED])
        if detector == "hang":
            detail = "it never got ready; if it is only slow, raise --hang-secs"
        return Refusal("bad-target", f"cannot start {task.setup.target}: {detail}")


def _load_guarded(target: str, parent: Connection) -> Callable[[], Any]:
    """Neither an import that hangs nor a process that it starts may outlive soakd."""
    # This process leads its own group, and holds the pipe's other end for as long as it lives.
    reader, _ = os.pipe()
    os.posix_spawn(GUARD[0], GUARD, {}, file_actions=[(os.POSIX_SPAWN_DUP2, reader, 0)])
    os.close(reader)
    # The parent sends no more until the import is done, so this guard can read only its end.
    with subprocess.Popen(GUARD, stdin=parent.fileno()) as guard:
        try:
            return load_target(target)
        finally:
            guard.kill()


def main() -> None:
    parent = Connection(int(sys.argv[1]))
    os.set_inheritable(parent.fileno(), False)
    del sys.argv[1:]
    with tempfile.TemporaryFile("a+b") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR2)
    with suppress(EOFError, ConnectionError):
        signal.alarm(IMPORT_SECONDS)
        try:
            supervisor = _Supervisor(parent, parent.recv())
        except SoakdError as error:
            parent.send(error)
            return
        signal.alarm(0)
        # Or each fork's collector would walk, and so copy, everything that was imported.
        gc.freeze()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        parent.send(None)
        while True:
            supervisor.serve(parent.recv())


if __name__ == "__main__":
    try:
        main()
    finally:
        # A thread that the game started on import must not keep this process alive.
        os._exit(0)
