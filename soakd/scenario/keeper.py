"""Runs one program, and ends it and all its descendants when soakd lets go or dies.

    keeper.py TERMINAL_FD CHANNEL_FD PROGRAM ARGUMENT...

This is a process of its own because a killed soakd can clean nothing up. It writes the program's
exit code to the channel as one byte, and takes the channel's closing as its cue. It ends by itself
with the last descendant. It starts once for each `spawn`, so it imports next to nothing.
"""

import ctypes
import os
import select
import signal
import sys

# After the terminal hangs up, a program gets this long to tidy up by itself.
GRACE_SECONDS = 0.3
_PR_SET_CHILD_SUBREAPER = 36


def _start(terminal: int, arguments: list[str]) -> int:
    program = os.fork()
    if program == 0:
        try:
            os.login_tty(terminal)
            # An ignored signal stays ignored across exec, and Python or nohup ignore several.
            for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
                signal.signal(number, signal.SIG_DFL)
            os.execv(arguments[0], arguments)
        finally:
            os._exit(127)
    os.close(terminal)
    return program


def _reap(program: int, channel: int) -> bool:
    """Collects the children that have ended, and says whether any are left."""
    while True:
        try:
            child, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return False
        if child == 0:
            return True
        if child == program:
            code = os.waitstatus_to_exitcode(status)
            try:
                os.write(channel, bytes([code if code >= 0 else 128 - code]))
            except OSError:
                continue


def _children() -> list[int]:
    """Linux only. Orphans are among them, since this process is a subreaper."""
    children = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    children.append(int(name))
        except OSError, IndexError:
            continue
    return children


def _kill_children(program: int) -> bool:
    """Says whether any could be signalled: one that ran sudo cannot."""
    is_any_hit = False
    for target in _children() if sys.platform == "linux" else [-program]:
        try:
            os.kill(target, signal.SIGKILL)
            is_any_hit = True
        except OSError:
            continue
    return is_any_hit


def main(terminal: int, channel: int, arguments: list[str]) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.set_inheritable(channel, False)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    # A service manager signals every process. soakd decides when the program ends.
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    program = _start(terminal, arguments)

    events = select.poll()
    events.register(woken, select.POLLIN)
    events.register(channel, select.POLLIN)
    while channel not in dict(events.poll()):
        os.read(woken, 4096)
        if not _reap(program, channel):
            return

    events.unregister(channel)
    deadline = os.times().elapsed + GRACE_SECONDS
    while _reap(program, channel):
        if os.times().elapsed > deadline and not _kill_children(program):
            break
        if events.poll(20):
            os.read(woken, 4096)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
    os._exit(0)
