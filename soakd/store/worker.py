"""Runs blocking calls in order: on one thread in real time, inline in a simulation.

This is the store's hot path, so it uses asyncio's futures directly: a trip through a general
thread pool costs several times as much.
"""

import asyncio
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import anyio.lowlevel

from soakd.core.virtual import virtual_loop

_Job = tuple[Callable[[], Any], asyncio.Future[Any] | None]


class Worker(Protocol):
    async def read[T](self, call: Callable[[], T]) -> T:
        """A cancelled task leaves at once, and the answer is dropped."""

    async def write[T](self, call: Callable[[], T], done: Callable[[], None]) -> T:
        """If `call` succeeds then `done` runs on the loop, even in a task cancelled meanwhile."""

    def post(self, call: Callable[[], object]) -> None:
        """Runs `call` in its turn, and nobody waits for it. It must not raise."""

    def stop(self) -> None:
        """Returns once every call so far has run."""


def start_worker() -> Worker:
    return _InlineWorker() if virtual_loop() else _ThreadWorker()


class _InlineWorker:
    async def read[T](self, call: Callable[[], T]) -> T:
        await asyncio.sleep(0)
        result = call()
        await asyncio.sleep(0)
        return result

    async def write[T](self, call: Callable[[], T], done: Callable[[], None]) -> T:
        await asyncio.sleep(0)
        result = call()
        # Callbacks run in order, so a read that came before this write is delivered before it.
        try:
            await asyncio.sleep(0)
        finally:
            done()
        return result

    def post(self, call: Callable[[], object]) -> None:
        call()

    def stop(self) -> None:
        pass


class _Uninterruptible(asyncio.Future[Any]):
    """A task that is cancelled while it waits for this gets its exception only afterwards."""

    def cancel(self, msg: object = None) -> bool:
        return False


class _ThreadWorker:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        # A daemon, so that a store left open does not keep the interpreter from ending.
        self._thread = threading.Thread(target=self._serve, name="soakd-store", daemon=True)
        self._thread.start()

    async def read[T](self, call: Callable[[], T]) -> T:
        future: asyncio.Future[T] = self._loop.create_future()
        self._jobs.put((call, future))
        return await future

    async def write[T](self, call: Callable[[], T], done: Callable[[], None]) -> T:
        await anyio.lowlevel.checkpoint_if_cancelled()
        future: asyncio.Future[T] = _Uninterruptible(loop=self._loop)
        self._jobs.put((call, future))
        try:
            return await future
        finally:
            if future.done() and future.exception() is None:
                done()

    def post(self, call: Callable[[], object]) -> None:
        self._jobs.put((call, None))

    def stop(self) -> None:
        self._jobs.put(None)
        self._thread.join()

    def _serve(self) -> None:
        while job := self._jobs.get():
            self._run(*job)
            # An idle thread must not keep the last answer alive.
            del job

    def _run(self, call: Callable[[], Any], future: asyncio.Future[Any] | None) -> None:
        if future is None:
            call()
            return
        try:
            outcome = (call(), None)
        except BaseException as error:
            outcome = (None, error)  # type: ignore[assignment]
        with suppress(RuntimeError):  # The loop has closed, so nobody waits.
            self._loop.call_soon_threadsafe(_resolve, future, *outcome)


def _resolve(future: asyncio.Future[Any], result: object, error: BaseException | None) -> None:
    if future.cancelled():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)
