"""Progress on stderr: a live display with the time left on a terminal, plain lines elsewhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

lazy from rich.console import Console, RenderableType
lazy from rich.live import Live
lazy from rich.progress_bar import ProgressBar
lazy from rich.table import Table
lazy from rich.text import Text

from soakd.core.clock import wall_seconds
from soakd.core.progress import Progress


class Lines(Progress):
    def step(self, text: str, fraction: float, seconds_left: float | None = None) -> None:
        self.notice(text)

    def notice(self, text: str) -> None:
        # A closed terminal or a full disk under stderr must not end a day-long run.
        with suppress(OSError):
            print(text, file=sys.stderr, flush=True)


class _Live(Progress):
    def __init__(self) -> None:
        self._text = "starting"
        self._fraction = 0.0
        self._started = wall_seconds()
        self._ends_at: float | None = None
        self.live = Live(
            console=Console(stderr=True),
            get_renderable=self._render,
            refresh_per_second=1,
            transient=True,
            redirect_stdout=False,
        )

    def step(self, text: str, fraction: float, seconds_left: float | None = None) -> None:
        now = wall_seconds()
        if seconds_left is None and fraction > 0:
            seconds_left = (now - self._started) * (1 - fraction) / fraction
        self._text, self._fraction = text, fraction
        self._ends_at = None if seconds_left is None else now + seconds_left

    def notice(self, text: str) -> None:
        self.live.console.print(text, markup=False, highlight=False, emoji=False)

    def _render(self) -> RenderableType:
        left = ""
        if self._ends_at is not None:
            left = f"{timedelta(seconds=round(max(0, self._ends_at - wall_seconds())))} left"
        row = Table.grid(padding=(0, 2))
        row.add_row(ProgressBar(1, self._fraction, width=20), left, Text(self._text))
        return row


@contextmanager
def show_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Lines()
        return
    display = _Live()
    with display.live:
        yield display
