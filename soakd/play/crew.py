"""Where work is done: by worker processes here, or on a Dask cluster."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, Protocol

import anyio
import anyio.lowlevel
import anyio.to_thread

from soakd.core.blocking import run_blocking
from soakd.core.errors import first_leaf
from soakd.core.processes import usable_cores
from soakd.play.worker import Worker, WorkerLost

ATTEMPTS = 3


class Crew(Protocol):
    size: int

    async def do[T](self, work: Callable[..., T], *arguments: Any) -> T:
        """Runs `work(worker, *arguments)`."""


class Pool:
    """Workers for threads to borrow. One that is lost is replaced, and its work done again."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._all: list[Worker] = []
        self._idle: list[Worker] = []
        self._is_closed = False

    def add(self) -> Worker:
        self._all.append(worker := Worker(self._target))
        if self._is_closed:
            worker.close()
        return worker

    def warm_up(self, count: int) -> None:
        for _ in range(count):
            self._idle.append(worker := self.add())
            worker.start()

    def do[T](self, work: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        for _ in range(ATTEMPTS):
            try:
                worker = self._idle.pop()
            except IndexError:
                worker = self.add()
            try:
                result = work(worker, *arguments)
            except WorkerLost:
                worker.close()
                continue
            self._idle.append(worker)
            return result
        raise WorkerLost

    def close(self) -> None:
        self._is_closed = True
        for worker in self._all:
            worker.close()


class _LocalCrew:
    def __init__(self, pool: Pool, size: int) -> None:
        self._pool = pool
        self.size = size

    async def do[T](self, work: Callable[..., T], *arguments: Any) -> T:
        try:
            async with anyio.create_task_group() as tasks:
                # A thread cannot be cancelled, but it returns as soon as its worker is gone.
                finished = anyio.Event()
                tasks.start_soon(self._close_if_cancelled, finished)
                try:
                    result = await run_blocking(self._pool.do, work, arguments)
                except WorkerLost:
                    await anyio.lowlevel.checkpoint()
                    raise
                finally:
                    finished.set()
        except ExceptionGroup as group:
            raise first_leaf(group) from None
        return result

    async def _close_if_cancelled(self, finished: anyio.Event) -> None:
        try:
            await finished.wait()
        finally:
            if not finished.is_set():
                self._pool.close()


@asynccontextmanager
async def local_crew(target: str, jobs: int | None) -> AsyncIterator[Crew]:
    size = jobs or usable_cores()
    threads = anyio.to_thread.current_default_thread_limiter()
    threads.total_tokens = max(threads.total_tokens, size + 4)
    pool = Pool(target)
    try:
        pool.warm_up(min(size, 2))
        yield _LocalCrew(pool, size)
    finally:
        pool.close()
