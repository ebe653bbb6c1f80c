"""The one door to blocking work."""

from collections.abc import Callable

import anyio.lowlevel
import anyio.to_thread

from soakd.core.virtual import virtual_loop


async def run_blocking[*Args, T](work: Callable[[*Args], T], *args: *Args) -> T:
    """Runs `work` on a thread; in a simulation inline, since the clock would not wait for one.

    Work that has started always finishes, and its result is returned even if cancelled meanwhile.
    """
    if virtual_loop() is None:
        return await anyio.to_thread.run_sync(work, *args)
    await anyio.lowlevel.checkpoint()
    result = work(*args)
    await anyio.lowlevel.cancel_shielded_checkpoint()
    return result
