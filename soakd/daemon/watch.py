"""Following a directory's status until its process has ended."""

import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from soakd.core.clock import epoch_seconds
from soakd.core.errors import Refusal
from soakd.daemon.status import Status, is_held, read_status

PAUSE_SECONDS = 1
START_SECONDS_MAX = 10
_STARTERS = ("run", "play", "scenario", "serve")


def watch(folder: Path) -> Iterator[Status]:
    """The process may have been started a moment ago, and not yet have replaced what is there."""
    starters = _just_started()
    start_looks = START_SECONDS_MAX // PAUSE_SECONDS
    has_been_alive = False
    for look in itertools.count():
        # Asked on both sides, since files read as a process comes or goes may be half of each.
        was_held = is_held(folder)
        try:
            status = read_status(folder)
        except Refusal as refusal:
            is_coming = look < start_looks or was_held or is_held(folder)
            if refusal.code != "no-run" or not is_coming:
                raise
        else:
            is_changing = was_held or is_held(folder)
            if status.alive or status.state == "running":
                has_been_alive = True
                yield status
            elif not is_changing:
                if has_been_alive or look >= start_looks or not any(map(_is_alive, starters)):
                    yield status
                    return
            elif look >= start_looks and not has_been_alive:
                yield status
        time.sleep(PAUSE_SECONDS)


def _just_started() -> list[psutil.Process]:
    """Until it takes the lock, nothing in the directory tells of a soakd that is starting."""
    since = epoch_seconds() - START_SECONDS_MAX
    return [
        process
        for process in psutil.process_iter(["create_time", "cmdline"])
        if (process.info["create_time"] or 0) > since
        and any(
            os.path.basename(program) == "soakd" and command in _STARTERS
            for program, command in itertools.pairwise(process.info["cmdline"] or ())
        )
    ]


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
