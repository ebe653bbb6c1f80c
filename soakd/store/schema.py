"""An entity's table: its fields, and the decoding of its rows."""

import annotationlib
import re
import types
import typing
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from soakd.store.errors import StoreError
from soakd.store.fields import COLUMN_TYPES, NO_DEFAULT, Field, quoted

Values = dict[str, Any]
_UNKNOWN_NAMES_KEPT = annotationlib.Format.FORWARDREF
RESERVED_PREFIXES = ("_soakd", "sqlite_")


class Schema:
    """`name` is the entity's, `table` SQLite's. `fields` starts with `id`."""

    def __init__(self, entity: type, table: str, indexes: Iterable[str] = ()) -> None:
        self.name = entity.__name__
        self.table = table
        self.fields = _read_fields(entity)
        names = [indexes] if isinstance(indexes, str) else indexes
        self.indexes = tuple(self.field(name).name for name in names)
        if not re.fullmatch(r"[^\0]+", table) or table.lower().startswith(RESERVED_PREFIXES):
            raise StoreError("invalid-entity", f"{self.name} cannot use the table name {table!r}")
        self.sql_table = quoted(table)
        columns = ", ".join(map(quoted, self.fields))
        marks = ", ".join("?" * len(self.fields))
        # Qualified, or SQLite would take the name for a string if another program renamed it.
        self.columns = {name: f"{self.sql_table}.{quoted(name)}" for name in self.fields}
        self.select_sql = f"SELECT {', '.join(self.columns.values())} FROM {self.sql_table}"
        self.insert_sql = f"INSERT INTO {self.sql_table} ({columns}) VALUES ({marks})"
        self._decode = _compile_decoder(list(self.fields.values()))

    def field(self, name: str) -> Field:
        try:
            return self.fields[name]
        except KeyError:
            raise StoreError("unknown-field", f"{self.name} has no field {name!r}") from None

    def decode(self, rows: Iterable[Sequence[Any]]) -> list[Values]:
        """The rows of `select_sql`, as Python values by field."""
        try:
            return self._decode(rows)
        except KeyError, TypeError, ValueError:
            problem = f"table {self.table} holds a value that does not fit its field"
            raise StoreError("database-damaged", problem) from None


def _read_fields(entity: type) -> dict[str, Field]:
    # A ClassVar may name what does not exist yet, such as the class itself.
    hints = typing.get_type_hints(entity, format=_UNKNOWN_NAMES_KEPT)
    fields = {
        name: _read_field(entity, name, hint)
        for name, hint in hints.items()
        if typing.ClassVar not in (hint, typing.get_origin(hint))
    }
    key = fields.get("id")
    if key is None or key.type is not str or key.nullable:
        raise StoreError("invalid-entity", f"{entity.__name__} needs the field id: str")
    if len({name.lower() for name in fields}) < len(fields):
        raise StoreError("invalid-entity", f"two fields of {entity.__name__} differ only in case")
    return {"id": key, **fields}


def _without_aliases(hint: Any) -> Any:
    seen = set()
    while isinstance(hint, typing.TypeAliasType) and hint not in seen:
        seen.add(hint)
        hint = annotationlib.call_evaluate_function(hint.evaluate_value, _UNKNOWN_NAMES_KEPT)
    return hint


def _read_field(entity: type, name: str, hint: Any) -> Field:
    label = f"{entity.__name__}.{name}"
    hint = _without_aliases(hint)
    is_union = isinstance(hint, types.UnionType)
    kinds = [kind for kind in typing.get_args(hint) if kind is not types.NoneType]
    kind = kinds[0] if is_union and len(kinds) == 1 else hint
    if isinstance(kind, annotationlib.ForwardRef):
        problem = f"names {kind.__forward_arg__}, which is unknown at the top of its module"
        raise StoreError("invalid-entity", f"the type hint of {label} {problem}")
    if kind not in COLUMN_TYPES:
        allowed = "str, int, float, bool or datetime, with or without | None"
        members = {member for base in entity.__mro__ for member in vars(base)}
        if hidden := [each.__name__ for each in COLUMN_TYPES if each.__name__ in members]:
            allowed += f"; the class's own {hidden[0]} hides that type in its hints"
        raise StoreError("invalid-entity", f"{label} must be {allowed}")
    if name.startswith("_"):
        raise StoreError("invalid-entity", f"{label} must not start with an underscore")
    field = Field(entity.__name__, name, kind, nullable=is_union)
    # Not getattr, which would also find the attributes of `type`, such as mro.
    defaults = (vars(base)[name] for base in entity.__mro__ if name in vars(base))
    default = next(defaults, None if is_union else NO_DEFAULT)
    return field if default is NO_DEFAULT else replace(field, default=field.check(default))


def _compile_decoder(fields: list[Field]) -> Callable[[Iterable[Sequence[Any]]], list[Values]]:
    """One generated comprehension, since a loop over the fields would double a scan's cost."""
    templates = {bool: "truth[{0}]", datetime: "None if {0} is None else moment({0})"}
    cells = [f"c{number}" for number in range(len(fields))]
    entries = ", ".join(
        f"{field.name!r}: {templates.get(field.type, '{0}').format(cell)}"
        for field, cell in zip(fields, cells, strict=True)
    )
    names = {"truth": {0: False, 1: True, None: None}, "moment": datetime.fromisoformat}
    source = f"lambda rows: [{{{entries}}} for {', '.join(cells)}, in rows]"
    return eval(source, names)  # type: ignore[no-any-return]
