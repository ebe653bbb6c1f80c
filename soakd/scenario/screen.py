"""What the terminal shows at one moment, in a form that does not depend on the emulator."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soakd.scenario.directives import Mask

CELL_WIDTH = 8
CELL_HEIGHT = 16

# The bits of `Screen.looks`. The underline's style is a number from 0 to 5 above them.
BOLD, ITALIC, STRIKE, OVERLINE, LEFT_HALF, RIGHT_HALF = (1 << bit for bit in range(6))
UNDERLINE_SHIFT = 6

Shape = Literal["block", "bar", "underline"]
Grid = NDArray[np.uint32]


class Cursor(NamedTuple):
    row: int
    column: int
    shape: Shape
    is_blinking: bool
    is_visible: bool


@dataclass(frozen=True, eq=False)
class Screen:
    """Each grid has a value per cell. Colours are 0xRRGGBB, with inverse and faint applied.
    A concealed cell is a space."""

    codepoints: Grid
    looks: Grid
    foreground: Grid
    background: Grid
    underline_colour: Grid
    # The cells that hold more than one code point.
    clusters: dict[tuple[int, int], str]
    is_wrapped: list[bool]
    # The rows whose last cell is blank because a wide character did not fit there.
    is_padded: list[bool]
    cursor: Cursor
    cursor_colour: int
    default_background: int

    @cached_property
    def lines(self) -> list[str]:
        """Every row at its full width."""
        columns = self.codepoints.shape[1]
        # A NUL stands for the right half of a wide character until the row is cut out.
        codes = np.where(self.looks & RIGHT_HALF, 0, self.codepoints).astype("<u4")
        flat: str | list[str] = codes.tobytes().decode("utf-32-le", "replace")
        if self.clusters:
            flat = list(flat)
            for (row, column), cluster in self.clusters.items():
                flat[row * columns + column] = cluster
        rows = (flat[start : start + columns] for start in range(0, len(flat), columns))
        return [(row if isinstance(row, str) else "".join(row)).replace("\0", "") for row in rows]

    @cached_property
    def text(self) -> str:
        return "\n".join(line.rstrip(" ") for line in self.lines).rstrip("\n")

    def contains(self, text: str) -> bool:
        """Also finds text that wraps over the right edge, or that ends in blank cells."""
        rows = zip(self.lines, self.is_wrapped, self.is_padded, strict=True)
        flowing = "".join(
            line[: len(line) - is_padded] if is_wrapped else line + "\n"
            for line, is_wrapped, is_padded in rows
        )
        return any(_composed(text) in _composed(view) for view in (flowing, self.text))

    def locate(self, text: str) -> tuple[int, int] | None:
        """The row and column of the middle of the first place where one row holds `text`."""
        text = _composed(text)
        for row, line in enumerate(self.lines):
            if (start := _composed(line).find(text)) < 0:
                continue
            remaining = start + len(text) // 2
            for column in np.flatnonzero(self.looks[row] & RIGHT_HALF == 0).tolist():
                remaining -= len(_composed(self.clusters.get((row, column), " ")))
                if remaining < 0:
                    return row, column
        return None

    def looks_like(self, other: Screen, masks: Iterable[Mask]) -> bool:
        if self.codepoints.shape != other.codepoints.shape:
            return False
        changed = (
            (self.codepoints != other.codepoints)
            | (self.looks != other.looks)
            | (self.foreground != other.foreground)
            | (self.background != other.background)
            | (self.underline_colour != other.underline_colour)
        )
        for place, _ in self.clusters.items() ^ other.clusters.items():
            changed[place] = True
        if self.cursor != other.cursor:
            for cursor in (self.cursor, other.cursor):
                changed[cursor.row, cursor.column] |= cursor.is_visible
        for mask in masks:
            changed[mask.region()] = False
        return not changed.any()


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
