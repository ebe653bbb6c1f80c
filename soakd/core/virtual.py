"""An event loop whose clock jumps to the next timer whenever every task is waiting."""

import asyncio
import random
import selectors
from collections.abc import Awaitable, Callable

import anyio

EPOCH_START_SECONDS = 1_800_000_000.0
# Only signals arrive through the selector, and asking it is a system call.
TURNS_PER_POLL = 64


class _JumpingSelector(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self.now = 0.0
        self._turns = 0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None:
            raise RuntimeError("every task is waiting and no timer is set")
        self.now += timeout
        self._turns += 1
        return [] if self._turns % TURNS_PER_POLL else super().select(0)


class VirtualLoop(asyncio.SelectorEventLoop):
    """Code on this loop must not wait for threads, sockets or processes: time would not wait."""

    def __init__(self, seed: int, epoch_start_seconds: float) -> None:
        self._jumping = _JumpingSelector()
        super().__init__(self._jumping)
        self.epoch_start_seconds = epoch_start_seconds
        self.entropy = random.Random(f"{seed}/{epoch_start_seconds}")
        # After months of virtual time a nanosecond is lost in a float, and a due timer would spin.
        self._clock_resolution = 1e-6

    def time(self) -> float:
        return self._jumping.now


def virtual_loop() -> VirtualLoop | None:
    """The running loop, if it is a virtual one."""
    loop = asyncio._get_running_loop()
    return loop if isinstance(loop, VirtualLoop) else None


def run_virtual[T](
    main: Callable[[], Awaitable[T]],
    *,
    seed: int = 0,
    epoch_start_seconds: float = EPOCH_START_SECONDS,
) -> T:
    return anyio.run(
        main, backend_options={"loop_factory": lambda: VirtualLoop(seed, epoch_start_seconds)}
    )
