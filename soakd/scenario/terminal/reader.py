"""Copies the emulator's grid out a row at a time, and each style once for each run of cells."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soakd.scenario import screen as s
from soakd.scenario.terminal.native import check, ffi, lib, new, owned, sized

# Lowest bit and width of a packed cell's fields, as `ghostty_type_json` describes them.
CELL_FIELDS = {"content_tag": (0, 2), "content": (2, 24), "style_id": (26, 16), "wide": (42, 2)}

_SHAPES: dict[int, s.Shape] = {
    lib.GHOSTTY_RENDER_STATE_CURSOR_VISUAL_STYLE_BAR: "bar",
    lib.GHOSTTY_RENDER_STATE_CURSOR_VISUAL_STYLE_UNDERLINE: "underline",
}
_LOOKS = {
    "bold": s.BOLD,
    "italic": s.ITALIC,
    "strikethrough": s.STRIKE,
    "overline": s.OVERLINE,
}
_COLOUR = np.dtype(
    {
        "names": ["tag", "value"],
        "formats": ["u4", "<u4"],
        "offsets": [0, ffi.offsetof("GhosttyStyleColor", "value")],
    }
)
_STYLE_FIELDS = {
    "size": np.uintp,
    "underline": "u4",
    **dict.fromkeys(("fg_color", "bg_color", "underline_color"), _COLOUR),
    **dict.fromkeys((*_LOOKS, "faint", "inverse", "invisible"), "?"),
}
_STYLE = np.dtype(
    {
        "names": list(_STYLE_FIELDS),
        "formats": list(_STYLE_FIELDS.values()),
        "offsets": [ffi.offsetof("GhosttyStyle", name) for name in _STYLE_FIELDS],
        "itemsize": ffi.sizeof("GhosttyStyle"),
    }
)


def _field(cells: NDArray[np.uint64], name: str) -> s.Grid:
    lowest, width = CELL_FIELDS[name]
    return (cells >> lowest).astype(np.uint32) & np.uint32((1 << width) - 1)


def _packed(colour: Any) -> int:
    return int(colour.r << 16 | colour.g << 8 | colour.b)


def _from_bytes(red_first: s.Grid) -> s.Grid:
    return red_first.byteswap() >> np.uint32(8)


def _resolve(colours: NDArray[np.void], palette: s.Grid, default: int | s.Grid) -> s.Grid:
    tag, value = colours["tag"], colours["value"]
    direct = np.where(tag == lib.GHOSTTY_STYLE_COLOR_RGB, _from_bytes(value), default)
    return np.where(tag == lib.GHOSTTY_STYLE_COLOR_PALETTE, palette[value & 0xFF], direct)


class Reader:
    def __init__(self, terminal: Any, resources: ExitStack) -> None:
        self._terminal = terminal
        self._state = resources.enter_context(owned("GhosttyRenderState", "render_state"))[0]
        self._row = resources.enter_context(
            owned("GhosttyRenderStateRowIterator", "render_state_row_iterator")
        )
        self._cells = resources.enter_context(
            owned("GhosttyRenderStateRowCells", "render_state_row_cells")
        )

    def update(self) -> None:
        """What is read afterwards is the terminal as it is now."""
        check(lib.ghostty_render_state_update(self._state, self._terminal))

    def cursor(self) -> s.Cursor:
        cursor = self._get(lib.GHOSTTY_RENDER_STATE_DATA_CURSOR, sized("GhosttyRenderStateCursor"))
        if not cursor.viewport_has_value:
            return s.Cursor(0, 0, "block", is_blinking=False, is_visible=False)
        column = cursor.viewport_x - cursor.wide_tail
        shape = _SHAPES.get(cursor.visual_style, "block")
        return s.Cursor(cursor.viewport_y, column, shape, cursor.blinking, cursor.visible)

    def screen(self) -> s.Screen:
        cursor = self.cursor()
        cells, is_wrapped = self._read_cells()
        tag, content, wide = (_field(cells, name) for name in ("content_tag", "content", "wide"))
        styles, style_of_cell = self._read_styles(_field(cells, "style_id"))
        colours = self._get(lib.GHOSTTY_RENDER_STATE_DATA_COLORS, sized("GhosttyRenderStateColors"))
        channels = np.frombuffer(ffi.buffer(colours.palette), np.uint8).reshape(256, 3)
        palette = channels.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)

        ink = _resolve(styles["fg_color"], palette, _packed(colours.foreground))
        paper = _resolve(styles["bg_color"], palette, _packed(colours.background))
        ink, paper = np.where(styles["inverse"], (paper, ink), (ink, paper))
        ink = np.where(styles["faint"], (ink >> 1 & 0x7F7F7F) + (paper >> 1 & 0x7F7F7F), ink)
        style_looks = styles["underline"] << s.UNDERLINE_SHIFT
        for name, bit in _LOOKS.items():
            style_looks[styles[name]] |= bit

        background = paper[style_of_cell]
        # An erased cell has no style, and holds its colour in place of a character.
        is_erased = tag >= lib.GHOSTTY_CELL_CONTENT_BG_COLOR_PALETTE
        if is_erased.any():
            held = content[is_erased]
            is_direct = tag[is_erased] == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_RGB
            background[is_erased] = np.where(is_direct, _from_bytes(held), palette[held & 0xFF])
        codepoints = content & np.uint32(0x1FFFFF)
        is_concealed = styles["invisible"][style_of_cell]
        codepoints[is_erased | is_concealed | (codepoints == 0)] = ord(" ")
        looks = style_looks[style_of_cell]
        looks[wide == lib.GHOSTTY_CELL_WIDE_WIDE] |= s.LEFT_HALF
        looks[wide == lib.GHOSTTY_CELL_WIDE_SPACER_TAIL] |= s.RIGHT_HALF
        looks[is_concealed] = 0
        has_cluster = (tag == lib.GHOSTTY_CELL_CONTENT_CODEPOINT_GRAPHEME) & ~is_concealed
        return s.Screen(
            codepoints,
            looks,
            ink[style_of_cell],
            background,
            _resolve(styles["underline_color"], palette, ink)[style_of_cell],
            self._read_clusters(has_cluster),
            is_wrapped,
            (wide[:, -1] == lib.GHOSTTY_CELL_WIDE_SPACER_HEAD).tolist(),
            cursor,
            _packed(colours.cursor if colours.cursor_has_value else colours.foreground),
            _packed(colours.background),
        )

    def _get(self, key: int, destination: Any) -> Any:
        check(lib.ghostty_render_state_get(self._state, key, destination))
        return destination

    def _rows(self) -> Iterator[Any]:
        row = self._get(lib.GHOSTTY_RENDER_STATE_DATA_ROW_ITERATOR, self._row)[0]
        while lib.ghostty_render_state_row_iterator_next(row):
            yield row

    def _visit(self, wanted: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
        """Points `self._cells` at each wanted cell in turn."""
        if not wanted.any():
            return
        select, cells = lib.ghostty_render_state_row_cells_select, self._cells
        for number, row in enumerate(self._rows()):
            if columns := wanted[number].nonzero()[0].tolist():
                key = lib.GHOSTTY_RENDER_STATE_ROW_DATA_CELLS
                check(lib.ghostty_render_state_row_get(row, key, cells))
                for column in columns:
                    check(select(cells[0], column))
                    yield number, column

    def _read_cells(self) -> tuple[NDArray[np.uint64], list[bool]]:
        view, header, flag = new("GhosttyCellsView"), new("GhosttyRow"), new("bool")
        get = lib.ghostty_render_state_row_get
        rows, is_wrapped = [], []
        for row in self._rows():
            check(get(row, lib.GHOSTTY_RENDER_STATE_ROW_DATA_CELLS_RAW, view))
            rows.append(ffi.buffer(view.ptr, view.len * 8))
            check(get(row, lib.GHOSTTY_RENDER_STATE_ROW_DATA_RAW, header))
            check(lib.ghostty_row_get(header[0], lib.GHOSTTY_ROW_DATA_WRAP, flag))
            is_wrapped.append(flag[0])
        return np.frombuffer(b"".join(rows), np.uint64).reshape(len(rows), -1), is_wrapped

    def _read_styles(self, ids: s.Grid) -> tuple[NDArray[np.void], NDArray[np.intp]]:
        """The styles, with the default one first, and each cell's index into them."""
        # An id means something only within one of the emulator's pages, so runs end with the row.
        starts_run = ids != 0
        starts_run[:, 1:] &= ids[:, 1:] != ids[:, :-1]
        styles = np.zeros(1 + np.count_nonzero(starts_run), _STYLE)
        styles["size"] = _STYLE.itemsize
        first = ffi.cast("GhosttyStyle*", styles.ctypes.data)
        get, cells = lib.ghostty_render_state_row_cells_get, self._cells[0]
        key = lib.GHOSTTY_RENDER_STATE_ROW_CELLS_DATA_STYLE
        for index, _ in enumerate(self._visit(starts_run), start=1):
            check(get(cells, key, first + index))
        return styles, np.where(ids, starts_run.cumsum().reshape(ids.shape), 0)

    def _read_clusters(self, has_cluster: NDArray[np.bool_]) -> dict[tuple[int, int], str]:
        get, cells = lib.ghostty_render_state_row_cells_get, self._cells[0]
        length = new("uint32_t")
        clusters = {}
        for place in self._visit(has_cluster):
            check(get(cells, lib.GHOSTTY_RENDER_STATE_ROW_CELLS_DATA_GRAPHEMES_LEN, length))
            codepoints = ffi.new("uint32_t[]", length[0])
            check(get(cells, lib.GHOSTTY_RENDER_STATE_ROW_CELLS_DATA_GRAPHEMES_BUF, codepoints))
            clusters[place] = "".join(map(chr, codepoints))
        return clusters
