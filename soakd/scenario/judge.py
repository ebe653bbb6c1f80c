"""Encodes, stores and judges captures on a thread of its own, in the order of their lines."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from PIL import Image

from soakd.scenario import imagediff, pictures, predicates
from soakd.scenario.directives import AssertCellAt, Capture, Mask, Step, Tolerance
from soakd.scenario.goldens import Goldens
from soakd.scenario.loop import Frame
from soakd.scenario.renderer import cursor_colour
from soakd.scenario.results import Failure
from soakd.scenario.screen import CELL_HEIGHT, CELL_WIDTH

# With this many frames waiting, the timeline waits too: no capture is dropped.
BACKLOG_MAX = 16
# Being kept off the CPU this long since the last input is enough to shift a program's frames.
STARVED_MS = 100
# Each keeps its frames in memory. More mismatches than this are no accident of timing.
SUSPECTS_MAX = 8


@dataclass
class Terms:
    """The line that asks for a comparison, and what it allows."""

    line: int
    label: str
    masks: tuple[Mask, ...]
    tolerance: Tolerance


@dataclass
class Shot(Terms):
    frame: Frame
    stall_ms: float
    # With a program: the frames between the inputs on either side, which the loop goes on filling.
    neighbours: Sequence[Image.Image] | None = None
    starved_ms: float = 0.0


def _cell_name(check: AssertCellAt) -> str:
    return f"{check.label}.cell-{check.row}-{check.column}"


class Judge:
    def __init__(self, steps: list[Step], goldens: Goldens, is_update: bool) -> None:
        self.is_broken = False
        self.captures: dict[str, str] = {}
        self.updated: list[str] = []
        self._failures: list[Failure] = []
        self._goldens = goldens
        self._is_update = is_update
        self._thread = ThreadPoolExecutor(1)
        self._room = threading.Semaphore(BACKLOG_MAX)
        self._work: list[Future[None]] = []
        self._mistimed: set[str] = set()
        self._suspects: list[tuple[Shot, Failure]] = []
        # Of a capture, only the cells that later lines ask about are kept.
        self._checks: dict[str, list[AssertCellAt]] = defaultdict(list)
        self._cells: dict[str, tuple[predicates.Cell, Tolerance]] = {}
        self._names = [
            step.directive.label for step in steps if isinstance(step.directive, Capture)
        ]
        for _, directive in steps:
            if isinstance(directive, AssertCellAt):
                self._checks[directive.label].append(directive)
                self._names.append(_cell_name(directive))

    def prepare(self) -> None:
        self._goldens.clear_output(self._names)

    def submit(self, shot: Shot) -> None:
        self._queue(shot.line, shot.label, lambda: self._judge_capture(shot))

    def assert_cell(self, line: int, check: AssertCellAt) -> None:
        self._queue(line, check.label, lambda: self._judge_cell(line, check))

    def is_near_miss(self, shot: Shot) -> bool:
        if self._is_update:
            return False
        try:
            found = self._goldens.compare(
                shot.label, shot.frame.picture, None, shot.masks, shot.tolerance
            )
        except OSError, UnicodeEncodeError:
            # Judging the capture meets the same error, and reports it.
            return False
        return found.difference is not None and found.difference.is_near_miss(shot.tolerance)

    def finish(self) -> list[Failure]:
        self._thread.shutdown()
        for work in self._work:
            work.result()
        for shot, failure in self._suspects:
            if any(self._matches(shot, picture) for picture in shot.neighbours or ()):
                self._mistimed.add(shot.label)
                failure.message = (
                    f"capture {shot.label}: mistimed on a busy machine; the program showed the "
                    "golden just before or after, so run it again"
                )
        for failure in self._failures:
            if failure.kind == "mismatch" and failure.label in self._mistimed:
                failure.kind = "late"
        return self._failures

    def _queue(self, line: int, label: str, job: Callable[[], None]) -> None:
        def work() -> None:
            try:
                if not self.is_broken:
                    job()
            except (OSError, UnicodeEncodeError) as error:
                self.is_broken = True
                self._failures.append(Failure("error", line, f"capture {label}: {error}", label))
            finally:
                self._room.release()

        self._room.acquire()
        self._work.append(self._thread.submit(work))

    def _matches(self, shot: Shot, picture: Image.Image) -> bool:
        found = self._goldens.compare(shot.label, picture, None, shot.masks, shot.tolerance)
        return found.problem is None

    def _judge_capture(self, shot: Shot) -> None:
        label, frame = shot.label, shot.frame
        self._keep_cells(shot)
        # Without a program a late picture is still the right one, and is judged as usual.
        has_program = shot.neighbours is not None
        if shot.stall_ms and has_program and not self._matches(shot, frame.picture):
            self._mistimed.add(label)
        failure = self._store_and_compare(shot, label, frame.picture, frame.screen.text)
        self.captures[label] = str(self._goldens.output.path / f"{label}.png")
        if failure and shot.starved_ms > STARVED_MS and len(self._suspects) < SUSPECTS_MAX:
            self._suspects.append((shot, failure))
        if label in self._mistimed or (shot.stall_ms and not has_program):
            message = f"capture {label}: {shot.stall_ms:.0f}ms late on a stalled machine; run again"
            late = Failure("late", shot.line, message, label, actual=self.captures[label])
            self._failures.append(late)

    def _keep_cells(self, shot: Shot) -> None:
        screen, _, picture = shot.frame
        for check in self._checks[shot.label]:
            left, top = check.column * CELL_WIDTH, check.row * CELL_HEIGHT
            pixels = pictures.rgb(picture.crop((left, top, left + CELL_WIDTH, top + CELL_HEIGHT)))
            is_on_screen = left < picture.width and top < picture.height
            colour = cursor_colour(screen, check.row, check.column) if is_on_screen else 0xFFFFFF
            cell = predicates.Cell(pixels, colour, screen.default_background)
            self._cells[_cell_name(check)] = cell, shot.tolerance

    def _judge_cell(self, line: int, check: AssertCellAt) -> None:
        if check.label in self._mistimed:
            return
        name = _cell_name(check)
        cell, tolerance = self._cells[name]
        if check.predicate == "cell-matches-golden":
            terms = Terms(line, check.label, (), tolerance)
            self._store_and_compare(terms, name, Image.fromarray(cell.pixels), None)
        elif objection := predicates.objection(check.predicate, cell):
            claim = f"assert-cell-at {check.label} {check.row} {check.column} {check.predicate}"
            failure = Failure("mismatch", line, f"{claim}: {objection}", check.label)
            failure.actual = self.captures[check.label]
            self._failures.append(failure)

    def _store_and_compare(
        self, terms: Terms, name: str, picture: Image.Image, text: str | None
    ) -> Failure | None:
        tolerance = imagediff.EXACT if self._is_update else terms.tolerance
        found = self._goldens.compare(name, picture, text, terms.masks, tolerance)
        encoded = found.identical_file or pictures.encode(picture, text)
        actual = self._goldens.write_output(f"{name}.png", encoded)
        if found.problem is None or terms.label in self._mistimed:
            return None
        if self._is_update:
            self.updated.append(self._goldens.write_golden(name, encoded))
            return None
        message = f"capture {name}: {found.problem}"
        failure = Failure("mismatch", terms.line, message, terms.label, actual=actual)
        self._failures.append(failure)
        self._goldens.illustrate(failure, name, picture, text, found)
        return failure
