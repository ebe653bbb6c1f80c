"""Following a directory's status until its process has ended."""

import itertools
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from soakd.core.clock import epoch_seconds
from soakd.core.errors import Refusal
from soakd.daemon.status import Status, is_held, read_status

PAUSE_SECONDS = 1
START_SECONDS_MAX = 10
_STARTERS = ("run", "play", "scenario", "serve")
_OUTPUT_DIR = re.compile(r"\0--output-dir[=\0]([^\0]+)")


def watch(folder: Path) -> Iterator[Status]:
    """The process may have been started a moment ago, and not yet have replaced what is there."""
    starters = _just_started(folder.resolve())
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


def _just_started(folder: Path) -> list[psutil.Process]:
    """Until it takes the lock, nothing in the directory tells of a soakd that is starting."""
    since, starters = epoch_seconds() - START_SECONDS_MAX, []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.create_time() > since and _may_write_to(process, folder):
                starters.append(process)
    return starters


def _may_write_to(process: psutil.Process, folder: Path) -> bool:
    words = process.cmdline()
    pairs = itertools.pairwise(map(os.path.basename, words))
    if not any(program == "soakd" and command in _STARTERS for program, command in pairs):
        return False
    named = _OUTPUT_DIR.search("\0".join(words))
    return not named or folder.is_relative_to(Path(process.cwd(), named[1]).resolve())


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
