"""What is stored about a batch so that it can be settled, also by the next process."""

import msgspec

from soakd.store.sync.cells import Cell


class CellWrite(msgspec.Struct, array_like=True):
    """`field` is set where the write delivers SQLite's value; `seen` is the cell as last read.

    A write that `yields` only shows a default, and must not win against a person's value.
    """

    column: int
    value: Cell
    field: str | None = None
    seen: Cell = ""
    yields: bool = False


class RowWrite(msgspec.Struct, array_like=True):
    """Cells of one Input row. `receipt` is the row of its pre-image; a new row has none."""

    id: str
    cells: list[CellWrite]
    tag: int = 0
    receipt: int | None = None


class InputPlan(msgspec.Struct):
    """`receipt` is the row of the header's pre-image."""

    header: list[str]
    receipt: int
    rows: list[RowWrite] = []


class Plan(msgspec.Struct):
    """`receipts` are those that came with the reply. `inputs` is by entity."""

    number: int
    nonce: str
    inputs: dict[str, InputPlan] = {}
    receipts: list[list[Cell]] | None = None
    stamp_receipt: int | None = None
    stamp_tab: str = ""

    @property
    def void_nonce(self) -> str:
        """Marks the empty batch that spends this one's number."""
        return f"{self.nonce}-void"


class Stray(msgspec.Struct, array_like=True):
    """A value of ours in a cell that it was not meant for.

    `column` is the header above it and `index` its place then; `id` is the row's then.
    """

    tag: int
    id: str
    column: str
    index: int
    value: Cell
    replaced: Cell
    replaced_is_merged: bool
