"""The base class of what the store holds."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, dataclass_transform

from soakd.store.errors import StoreError
from soakd.store.fields import NO_DEFAULT
from soakd.store.schema import Schema, Values
lazy from soakd.store.tracking import Tracker


@dataclass_transform(kw_only_default=True, eq_default=False)
class Entity:
    """Subclass it with `table="name"`, or without to share fields among subclasses.

    It has no public attribute, so any name may be a field. `vars(entity)` holds the values.
    """

    __slots__ = ("__dict__", "__weakref__", "_tracker")
    _schema: ClassVar[Schema | None] = None

    def __init_subclass__(cls, table: str | None = None, indexes: Iterable[str] = ()) -> None:
        super().__init_subclass__()
        cls._schema = None if table is None else Schema(cls, table, indexes)

    def __init__(self, /, **given: Any) -> None:
        schema = schema_of(type(self))
        if not given.keys() <= schema.fields.keys():
            for name in given:
                schema.field(name)
        values = {}
        for name, field in schema.fields.items():
            value = given.get(name, field.default)
            if value is NO_DEFAULT:
                raise StoreError("invalid-value", f"{schema.name} needs a value for {name}")
            values[name] = field.check(value)
        if not values["id"]:
            raise StoreError("invalid-value", f"{schema.name}.id must not be empty")
        set_values(self, values)
        set_tracker(self, None)

    if not TYPE_CHECKING:  # A type checker that saw this would let any attribute be assigned.

        def __setattr__(self, name, value):
            if isinstance(getattr(type(self), name, None), property):
                object.__setattr__(self, name, value)
            else:
                _assign(self, name, value)

    def __delattr__(self, name: str) -> None:
        raise StoreError("invalid-value", f"{type(self).__name__}.{name} cannot be deleted")

    def __getstate__(self) -> Values:
        return dict(self.__dict__)

    def __setstate__(self, values: Values) -> None:
        """A copy belongs to no fork."""
        set_values(self, values)
        set_tracker(self, None)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.__dict__.items())
        return f"{type(self).__name__}({fields})"


# These go around `__setattr__`.
set_values = vars(Entity)["__dict__"].__set__
set_tracker = vars(Entity)["_tracker"].__set__


def tracker_of(entity: Entity) -> Tracker | None:
    return entity._tracker  # type: ignore[attr-defined,no-any-return]


def schema_of(kind: object) -> Schema:
    if isinstance(kind, type) and issubclass(kind, Entity) and kind._schema:
        return kind._schema
    name = getattr(kind, "__name__", type(kind).__name__)
    raise StoreError("invalid-entity", f"{name} is not a subclass of Entity with table=")


def _assign(entity: Entity, name: str, value: object) -> None:
    field = schema_of(type(entity)).field(name)
    value = field.check(value)
    if "id" not in entity.__dict__:
        problem = "must be made by Entity.__init__: call that first, and use no @dataclass"
        raise StoreError("invalid-entity", f"{field.entity} {problem}")
    if name == "id" and value != entity.__dict__["id"]:
        raise StoreError("invalid-value", f"{field.entity}.id cannot change")
    if tracker := tracker_of(entity):
        tracker.assigning(entity, name)
    # A new dict, so that a caller can keep `vars(entity)` without paying for a copy.
    set_values(entity, entity.__dict__ | {name: value})
