"""Bitmap glyphs, derived from GNU Unifont. No font engine runs, so every machine draws alike."""

import unicodedata
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from soakd.scenario.screen import CELL_HEIGHT, CELL_WIDTH

ATLAS_PATH = Path(__file__).with_name("font") / "glyphs.npz"
PAGE_CODEPOINTS = 4096
# A width of 0 means that the font has no such glyph.
ENTRY = np.dtype([("width", "u1"), ("rows", "u1", (CELL_HEIGHT, 2))])
MARKS_MAX = 8

Bitmap = NDArray[np.bool_]


@cache
def _page(number: int) -> NDArray[np.void]:
    with np.load(ATLAS_PATH) as atlas:
        page: NDArray[np.void] = atlas.get(str(number), np.zeros(PAGE_CODEPOINTS, ENTRY))
        return page


def _lookup(character: str) -> Bitmap | None:
    number, index = divmod(ord(character), PAGE_CODEPOINTS)
    entry = _page(number)[index]
    width = int(entry["width"])
    return np.unpackbits(entry["rows"], axis=1)[:, :width].astype(bool) if width else None


def _stand_in(character: str) -> Bitmap:
    """A box around the code point's bits, so that two unknown characters never look the same."""
    box = np.zeros((CELL_HEIGHT, CELL_WIDTH), bool)
    box[2:15, 1:8] = True
    box[3:14, 2:7] = False
    box[5:12, 3:6] = (ord(character) >> np.arange(21) & 1).reshape(7, 3)
    return box


def _fit(bitmap: Bitmap, width: int) -> Bitmap:
    spare = width - bitmap.shape[1]
    if spare >= 0:
        return np.pad(bitmap, ((0, 0), (spare // 2, spare // 2))) if spare else bitmap
    # Unifont draws many one-cell symbols 16 wide. Most have margins to give up.
    inked = np.flatnonzero(bitmap.any(axis=0))
    if len(inked) and inked[-1] - inked[0] < width:
        left = min(max(0, int(inked[0] + inked[-1] + 1 - width) // 2), -spare)
        return bitmap[:, left : left + width]
    return bitmap[:, 0::2] | bitmap[:, 1::2]


def _is_drawn(mark: str) -> bool:
    """Unifont gives joiners and selectors a labelled box, which no terminal shows."""
    is_selector = "\ufe00" <= mark <= "\ufe0f" or mark >= "\U000e0000"
    return not is_selector and unicodedata.category(mark) != "Cf"


@lru_cache(maxsize=8192)
def bitmap(cluster: str, cells: int) -> Bitmap:
    """A character with its combining marks, fitted to one or two cells. Do not write to it."""
    width = cells * CELL_WIDTH
    ink = np.zeros((CELL_HEIGHT, width), bool)
    composed = unicodedata.normalize("NFC", cluster[: 1 + MARKS_MAX])
    for character in (composed[0], *filter(_is_drawn, composed[1:])):
        found = _lookup(character)
        ink |= _fit(_stand_in(character) if found is None else found, width)
    return ink
