"""Reads a scenario file and checks what no single line shows, so that a bad one never starts."""

from pathlib import Path

from soakd.core.documents import Unreadable, read_text
from soakd.core.options import nearest
from soakd.scenario import directives as d
from soakd.scenario.parser import NAMES, ParseError, parse

FILE_BYTES_MAX = 4 * 1024 * 1024
CAPTURES_MAX = 10_000
MASKS_MAX = 1000


def load(path: Path) -> d.Scenario:
    try:
        text = read_text(path, FILE_BYTES_MAX)
    except Unreadable as error:
        raise ParseError(error.line, str(error)) from None
    return check(parse(text))


def check(steps: list[d.Step]) -> d.Scenario:
    if not steps or not isinstance(size := steps[0].directive, d.Size):
        raise ParseError(
            steps[0].line if steps else 1, "the first directive must be size COLS ROWS"
        )
    state = _State(size)
    checked = []
    for line, directive in steps[1:]:
        try:
            checked.append(d.Step(line, state.admit(directive, line)))
        except ValueError as error:
            raise ParseError(line, str(error)) from None
    if state.timeout_ms is None:
        raise ParseError(steps[0].line, "a timeout is required: add a line like timeout 5000ms")
    if state.unused_env_line is not None:
        raise ParseError(state.unused_env_line, "env must come before the spawn that it is for")
    timed = [step for step in checked if not isinstance(step.directive, d.Timeout)]
    return d.Scenario(size, state.timeout_ms, timed)


class _State:
    """What the lines so far have set up."""

    def __init__(self, size: d.Size) -> None:
        self.timeout_ms: int | None = None
        self.unused_env_line: int | None = None
        self._size = size
        self._captures: dict[str, d.Size] = {}
        # Some file systems ignore case.
        self._folded_labels: set[str] = set()
        self._has_program = False
        self._masks = 0

    def admit(self, directive: d.Directive, line: int) -> d.Directive:
        is_input = isinstance(directive, d.Type | d.Key | d.Click | d.AssertExit)
        if is_input and not self._has_program:
            name = NAMES[type(directive)]
            raise ValueError(f"{name} needs a running program: spawn one first")
        match directive:
            case d.Size():
                raise ValueError("size is given once; use resize to change it")
            case d.Timeout(duration_ms):
                if self.timeout_ms is not None or duration_ms == 0:
                    raise ValueError("a scenario has one timeout, of 1ms or more")
                self.timeout_ms = duration_ms
            case d.Resize(columns, rows):
                self._size = d.Size(columns, rows)
            case d.Capture(label):
                self._add_capture(label)
            case d.AssertCell(row, column, predicate):
                if not self._captures:
                    raise ValueError("assert-cell judges the last capture, and there is none yet")
                label = next(reversed(self._captures))
                return self.admit(d.AssertCellAt(label, row, column, predicate), line)
            case d.AssertCellAt(label, row, column):
                if label not in self._captures:
                    hint = nearest(label, self._captures)
                    raise ValueError(f"no capture before this line is called {label}{hint}")
                _require_inside(row, column, self._captures[label])
            case d.Click((int(row), int(column))):
                _require_inside(row, column, self._size)
            case d.Mask(row, column, rows, columns):
                _require_inside(row + rows - 1, column + columns - 1, self._size)
                self._masks += 1
                if self._masks > MASKS_MAX:
                    raise ValueError(f"{MASKS_MAX} masks may apply at once at most")
            case d.Unmask():
                self._masks = 0
            case d.Env():
                self.unused_env_line = line
            case d.Spawn():
                if self._has_program:
                    raise ValueError("one program runs at a time: put assert-exit before this line")
                self._has_program, self.unused_env_line = True, None
            case d.AssertExit():
                self._has_program = False
        return directive

    def _add_capture(self, label: str) -> None:
        if label.casefold() in self._folded_labels:
            raise ValueError(f"an earlier capture is also called {label}")
        if len(self._captures) == CAPTURES_MAX:
            raise ValueError(f"a scenario may hold {CAPTURES_MAX} captures at most")
        self._folded_labels.add(label.casefold())
        self._captures[label] = self._size


def _require_inside(row: int, column: int, size: d.Size) -> None:
    if row >= size.rows or column >= size.columns:
        raise ValueError(
            f"row {row}, column {column} is off the screen, which has "
            f"rows 0 to {size.rows - 1} and columns 0 to {size.columns - 1}"
        )
