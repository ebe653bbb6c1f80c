"""A crew on a Dask cluster. Every machine needs soakd, and must find the target under its name."""

import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio

from soakd.core.errors import Refusal, SoakdError, missing_extra
from soakd.core.streams import unique_bits
from soakd.play.crew import Crew, Pool

CONNECT_SECONDS = 10
# A soak that was killed cannot dismiss its workers, so they go once it has asked for nothing.
IDLE_SECONDS = 60


class _Lease:
    """One soak's workers in one of the cluster's processes."""

    def __init__(self, target: str) -> None:
        self.pool = Pool(target)
        self.borrowers = 0
        self.timer: threading.Timer | None = None


_leases: dict[int, _Lease] = {}
_lock = threading.Lock()


def _do[T](soak: int, target: str, work: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    with _lock:
        lease = _leases.setdefault(soak, _Lease(target))
        lease.borrowers += 1
        if lease.timer:
            lease.timer.cancel()
    try:
        return lease.pool.do(work, arguments)
    finally:
        with _lock:
            lease.borrowers -= 1
            if lease.borrowers == 0:
                lease.timer = threading.Timer(IDLE_SECONDS, _dismiss, [soak])
                lease.timer.daemon = True
                lease.timer.start()


def _dismiss(soak: int) -> None:
    with _lock:
        lease = _leases.pop(soak, None)
    if lease:
        lease.pool.close()


class _ClusterCrew:
    def __init__(self, client: Any, target: str, size: int) -> None:
        self._client = client
        self._target = target
        self.size = size
        self.soak = unique_bits(63)

    async def do[T](self, work: Callable[..., T], *arguments: Any) -> T:
        # Bound here, or Dask would search the arguments for tasks and rebuild their tuples.
        task = partial(_do, self.soak, self._target, work, arguments)
        return await self._client.submit(task, key=f"soakd-{unique_bits(63):x}")  # type: ignore[no-any-return]


@asynccontextmanager
async def cluster_crew(address: str, target: str, jobs: int | None) -> AsyncIterator[Crew]:
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("dask") from None
    connect: Any = Client
    try:
        client = await connect(address, asynchronous=True, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise Refusal("no-cluster", f"cannot reach the Dask scheduler: {error}") from None
    try:
        threads = sum((await client.nthreads()).values())
        if not threads and not jobs:
            raise Refusal("no-cluster", "the cluster has no workers; give --jobs to wait for some")
        # One more than the threads, so that none waits for its next run.
        crew = _ClusterCrew(client, target, jobs or threads + 1)
        try:
            yield crew
        finally:
            with anyio.move_on_after(CONNECT_SECONDS, shield=True), suppress(OSError, SoakdError):
                await client.run(_dismiss, crew.soak, on_error="ignore")
    finally:
        with anyio.move_on_after(CONNECT_SECONDS, shield=True):
            await client.close()
