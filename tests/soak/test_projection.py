"""The convergence check sees every way in which a projection can be wrong."""

from datetime import UTC, datetime

import orjson
import pytest
from msgspec.structs import astuple

from soakd.soak.live.projection import Projection, shows
from soakd.soak.tables import define_table
from soakd.soak.targets.protocol import SheetLayout

TABLE = define_table("Thing", "things", probe_field="name", name=(str, None))
HEADER = ["id", "name", "__typed_sheets_deleted"]
ROWS = {"a": {"id": "a", "name": "x"}, "b": {"id": "b", "name": None}}
A, B = ["a", "x", False], ["b", "", False]


def compared(projection, grid, rows=ROWS):
    return astuple(projection.compare(list(map(orjson.dumps, grid)), rows))


@pytest.mark.parametrize(
    ("grid", "missing_duplicate_extra_stale"),
    [
        ([B, [], A], (0, 0, 0, 0)),
        ([A, B, ["c", "old", True], ["a", "old", True]], (0, 0, 0, 0)),
        ([A], (1, 0, 0, 0)),
        ([A, ["b", "", True]], (1, 0, 0, 0)),
        ([A, B, A], (0, 1, 0, 0)),
        ([A, B, ["c", "old", False]], (0, 0, 1, 0)),
        ([A, B, ["", "", True]], (0, 0, 1, 0)),
        ([["a", "y", False], B], (0, 0, 0, 1)),
    ],
)
def test_differences(grid, missing_duplicate_extra_stale):
    projection = Projection(TABLE, SheetLayout())
    assert compared(projection, [HEADER, A, B]) == (0, 0, 0, 0)
    assert compared(projection, [HEADER, *grid]) == missing_duplicate_extra_stale


def test_a_row_that_agreed_is_judged_again_when_the_oracle_or_the_header_changes():
    projection = Projection(TABLE, SheetLayout())
    renamed = ROWS | {"a": {"id": "a", "name": "y"}}
    for header, rows, expected in [
        (HEADER, renamed, (0, 0, 0, 1)),
        (HEADER, {"b": ROWS["b"]}, (0, 0, 1, 0)),
        (["id", "other", HEADER[2]], ROWS, (0, 0, 0, 1)),
    ]:
        assert compared(projection, [HEADER, A, B]) == (0, 0, 0, 0)
        assert compared(projection, [header, A, B], rows) == expected
        assert compared(projection, [header, A, B], rows) == expected


def test_a_tick_that_becomes_the_number_one_is_stale():
    projection, rows = Projection(TABLE, SheetLayout()), {"a": {"id": "a", "name": True}}
    assert compared(projection, [HEADER, ["a", True]], rows) == (0, 0, 0, 0)
    assert compared(projection, [HEADER, ["a", 1]], rows) == (0, 0, 0, 1)


def test_a_target_names_its_own_tabs_and_columns():
    projection = Projection(TABLE, SheetLayout("db {table}", "", "gone", {"name": "Name"}))
    grid = [["Name", "gone", "id"], ["x", "", "a"], ["", "", "b"], ["", "TRUE", "c"]]
    assert (projection.title, compared(projection, grid)) == ("db things", (0,) * 4)


@pytest.mark.parametrize(
    ("value", "right", "wrong"),
    [
        (True, True, 1),
        (1, 1.0, True),
        ("42", "42", 42),
        (0.1 + 0.2, 0.30000000000000004, 0.3),
        (2**53 + 1, "9007199254740993", 2.0**53),
        (datetime(2020, 1, 1, 12, tzinfo=UTC), 43831.5, 43831.5 - 1 / 86_400_000),
    ],
)
def test_cells_are_compared_exactly(value, right, wrong):
    assert shows(right, value) and not shows(wrong, value)
