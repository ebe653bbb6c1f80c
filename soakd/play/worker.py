"""The handle on a worker process, through which all play happens."""

import os
import subprocess
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple, Self

from soakd.core.errors import Refusal, SoakdError
from soakd.core.processes import module_command
from soakd.core.redaction import without_secrets
from soakd.play.findings import Hit
from soakd.play.labels import Setup

STOP_SECONDS = 2


class Task(NamedTuple):
    setup: Setup
    function: Callable[..., object]
    arguments: tuple[object, ...]


class Event(NamedTuple):
    message: object


class Death(NamedTuple):
    hit: Hit
    frames_played: int


class WorkerLost(SoakdError):
    def __init__(self) -> None:
        super().__init__("worker-lost", "a worker process was ended from outside")


class Worker:
    """Starts on first use. One thread calls it; any thread may close it, which ends that call."""

    def __init__(self, target: str, hash_seed: int = 0) -> None:
        self.target = target
        self._hash_seed = hash_seed
        self._process: subprocess.Popen[bytes] | None = None
        self._pipe: Connection | None = None
        self._is_ready = False
        self._twin: Worker | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def twin(self) -> Worker:
        """A worker that shares nothing with this one, not even its memory layout or hash seed."""
        with self._lock:
            if self._is_closed:
                raise WorkerLost
            self._twin = self._twin or Worker(self.target, self._hash_seed + 1)
            return self._twin

    def start(self) -> Connection:
        """Returns at once, while the worker loads the game."""
        with self._lock:
            if self._is_closed:
                raise WorkerLost
            if self._pipe is None:
                self._pipe, theirs = Pipe()
                self._pipe.send(self.target)
                descriptor = theirs.fileno()
                # A thread pool for each worker would fight the others, and not survive a fork.
                environment = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", **os.environ}
                environment |= {"PYTHONHASHSEED": str(self._hash_seed), "PYTHONUNBUFFERED": "1"}
                with theirs:
                    self._process = subprocess.Popen(
                        module_command("soakd.play.supervisor", str(descriptor)),
                        stdin=subprocess.DEVNULL,
                        stdout=subprocess.DEVNULL,
                        pass_fds=[descriptor],
                        env=environment,
                        start_new_session=True,
                    )
            return self._pipe

    def call[T](
        self,
        setup: Setup,
        function: Callable[..., T],
        *arguments: object,
        on_event: Callable[[Any], None] = lambda message: None,
    ) -> T | Death:
        """Runs `function(stage, *arguments)` on a new game in a new process."""
        pipe = self.start()
        try:
            if not self._is_ready:
                if refusal := pipe.recv():
                    raise refusal
                self._is_ready = True
            pipe.send(Task(setup, function, arguments))
            while isinstance(reply := pipe.recv(), Event):
                on_event(reply.message)
        except EOFError, ConnectionError:
            if self._is_ready or self._is_closed:
                raise WorkerLost from None
            cause = "its process exited, crashed or hung while importing it"
            target = without_secrets(self.target)
            raise Refusal("bad-target", f"cannot load {target}: {cause}") from None
        if isinstance(reply, Exception):
            raise reply
        return reply  # type: ignore[no-any-return]

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        if self._twin:
            self._twin.close()
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
