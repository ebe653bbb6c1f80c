"""One fork's identity map and unflushed changes. No I/O happens here."""

from collections import defaultdict
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from weakref import ref

from soakd.store.changes import Change
from soakd.store.entity import Entity, schema_of, set_tracker, set_values, tracker_of
from soakd.store.errors import StoreError
from soakd.store.schema import Values

Key = tuple[type[Entity], str]
Flush = list[tuple[Entity, Change]]

# References that an identity map may take in before a sweep, beyond one for each live entity.
SWEEP_SLACK = 64


def _key(entity: Entity) -> Key:
    return type(entity), entity.__dict__["id"]


@dataclass(slots=True)
class _IdentityMap:
    """Swept in bulk: a callback for each reference would cost more than loading its row."""

    references: dict[str, ref[Entity]] = field(default_factory=dict)
    loads_until_sweep: int = SWEEP_SLACK

    def sweep(self) -> None:
        if self.loads_until_sweep < 0:
            self.references = {k: r for k, r in self.references.items() if r() is not None}
            self.loads_until_sweep = len(self.references) + SWEEP_SLACK

    def opened_for(self, count: int) -> dict[str, ref[Entity]]:
        """The references, for a caller that will add up to `count`."""
        self.sweep()
        self.loads_until_sweep -= count
        return self.references

    def get(self, row_id: str) -> Entity | None:
        reference = self.references.get(row_id)
        return reference() if reference else None


@dataclass(slots=True)
class _Pending:
    """These hold their entities, so that a change outlives the caller's reference."""

    new: dict[Key, Entity] = field(default_factory=dict)
    removed: dict[Key, Entity] = field(default_factory=dict)
    # With the stored value of each field that was assigned.
    assigned: dict[Key, tuple[Entity, Values]] = field(default_factory=dict)

    def copy(self) -> _Pending:
        assigned = {key: (entity, dict(old)) for key, (entity, old) in self.assigned.items()}
        return _Pending(dict(self.new), dict(self.removed), assigned)


@dataclass(eq=False)
class _Mark:
    """What a rollback restores: each touched entity's values, tracker and place in the map."""

    pending: _Pending
    touched: dict[int, tuple[Entity, Values, Tracker | None, bool]] = field(default_factory=dict)


# The transactions that the running code is inside. A task inherits those of its starter.
_ENTERED: ContextVar[tuple[ref[_Mark], ...]] = ContextVar("entered", default=())


class Tracker:
    """An entity points here exactly while it is in the identity map or among the new."""

    def __init__(self) -> None:
        self._maps: defaultdict[type[Entity], _IdentityMap] = defaultdict(_IdentityMap)
        self._pending = _Pending()
        self._mark: _Mark | None = None

    def sweep(self, kind: type[Entity]) -> None:
        """Call it before a query, whose rows would make the collector walk the dead references."""
        self._maps[kind].sweep()

    def load[E: Entity](self, kind: type[E], rows: Sequence[Values]) -> list[E]:
        references = self._maps[kind].opened_for(len(rows))
        known, create = references.get, object.__new__
        assigned = self._pending.assigned
        entities = []
        for values in rows:
            row_id = values["id"]
            reference = known(row_id)
            entity = reference() if reference else None
            if entity is None:
                entity = create(kind)
                set_tracker(entity, self)
                references[row_id] = ref(entity)
            elif assigned and (entry := assigned.get((kind, row_id))):
                stored = entry[1]
                for name in stored:
                    stored[name], values[name] = values[name], entity.__dict__[name]
            set_values(entity, values)
            entities.append(entity)
        return entities  # type: ignore[return-value]

    def unflushed[E: Entity](self, kind: type[E], row_id: str) -> tuple[bool, E | None]:
        """Whether a persist or a remove decides what this id means, and the entity if any."""
        new = self._pending.new.get((kind, row_id))
        decided = new is not None or (kind, row_id) in self._pending.removed
        return decided, new  # type: ignore[return-value]

    def assigning(self, entity: Entity, name: str) -> None:
        self._refuse_outsider()
        self._touch(entity)
        key = _key(entity)
        if self._pending.new.get(key) is not entity:
            stored = self._pending.assigned.setdefault(key, (entity, {}))[1]
            stored.setdefault(name, entity.__dict__[name])

    def persist(self, entity: Entity) -> None:
        self._refuse_outsider()
        key, pending, tracker = _key(entity), self._pending, tracker_of(entity)
        if tracker not in (None, self):
            raise StoreError("wrong-fork", f"this {key[0].__name__} belongs to another fork")
        if pending.new.get(key, entity) is not entity:
            raise StoreError("duplicate-id", f"{key[0].__name__} {key[1]!r} is already persisted")
        self._touch(entity)
        if tracker is None:
            set_tracker(entity, self)
            pending.new[key] = entity
        elif pending.removed.get(key) is entity:
            del pending.removed[key]

    def remove(self, entity: Entity) -> None:
        self._refuse_outsider()
        key = _key(entity)
        if tracker_of(entity) is not self:
            raise StoreError("wrong-fork", f"this fork does not hold this {key[0].__name__}")
        if self._pending.new.get(key) is entity:
            self.detach(entity)
        else:
            self._touch(entity)
            self._pending.removed[key] = entity

    def detach(self, entity: Entity) -> None:
        if tracker_of(entity) is not self:
            return
        self._touch(entity)
        set_tracker(entity, None)
        key, pending = _key(entity), self._pending
        if pending.new.get(key) is entity:
            del pending.new[key]
        else:
            del self._maps[key[0]].references[key[1]]
            pending.assigned.pop(key, None)
            pending.removed.pop(key, None)

    def clear(self) -> None:
        loaded = [each() for table in self._maps.values() for each in table.references.values()]
        for entity in [*self._pending.new.values(), *loaded]:
            if entity is not None:
                self.detach(entity)

    def has_changes(self) -> bool:
        pending = self._pending
        return bool(pending.new or pending.assigned or pending.removed)

    def plan(self) -> Flush:
        """Deletes come first, so that one flush can replace a row."""
        pending = self._pending
        flush = [
            (entity, Change(schema_of(kind), row_id, "delete", {}))
            for (kind, row_id), entity in pending.removed.items()
        ]
        for key, (entity, stored) in list(pending.assigned.items()):
            values = entity.__dict__
            changed = {name: values[name] for name, old in stored.items() if values[name] != old}
            for name in stored.keys() - changed.keys():
                del stored[name]
            if not changed:
                del pending.assigned[key]
            elif key not in pending.removed:
                flush.append((entity, Change(schema_of(key[0]), key[1], "update", changed)))
        for (kind, row_id), entity in pending.new.items():
            flush.append((entity, Change(schema_of(kind), row_id, "insert", dict(entity.__dict__))))
        return flush

    def written(self, flush: Flush) -> None:
        """What another task did to these entities during the write stays pending."""
        pending = self._pending
        for entity, (_, row_id, kind, values) in flush:
            key = (type(entity), row_id)
            if kind == "insert":
                self._inserted(entity, key, values)
            elif tracker_of(entity) is not self:
                continue
            elif kind == "update":
                self._note_differences(entity, key, values)
            else:
                persisted_again = key not in pending.removed
                self.detach(entity)
                if persisted_again:
                    self.persist(entity)

    def _inserted(self, entity: Entity, key: Key, values: Values) -> None:
        if tracker_of(entity) not in (None, self):
            return
        table = self._maps[key[0]]
        if (stale := table.get(key[1])) is not None:
            self.detach(stale)
        if self._pending.new.get(key) is entity:
            del self._pending.new[key]
        else:
            set_tracker(entity, self)
            self._pending.removed[key] = entity
        table.opened_for(1)[key[1]] = ref(entity)
        if entity.__dict__ != values:
            self._note_differences(entity, key, values)

    def _note_differences(self, entity: Entity, key: Key, values: Values) -> None:
        stored = self._pending.assigned.pop(key, (entity, {}))[1] | values
        if differing := {k: old for k, old in stored.items() if entity.__dict__[k] != old}:
            self._pending.assigned[key] = (entity, differing)

    def mark(self) -> None:
        pending = self._pending
        self._mark = _Mark(pending.copy())
        _ENTERED.set((*(each for each in _ENTERED.get() if each()), ref(self._mark)))
        assigned = (entity for entity, _ in pending.assigned.values())
        for entity in (*pending.new.values(), *pending.removed.values(), *assigned):
            self._touch(entity)

    def is_outsider(self) -> bool:
        """Whether this fork is in a transaction that the running task is not inside."""
        return self._mark is not None and ref(self._mark) not in _ENTERED.get()

    def _refuse_outsider(self) -> None:
        # A rollback would drop the change, and the task that made it would never know.
        if self.is_outsider():
            problem = "another task has a transaction open on this fork; give each task its own"
            raise StoreError("transaction-open", problem)

    def forget_mark(self) -> None:
        self._mark = None

    def return_to_mark(self) -> None:
        mark, self._mark = self._mark, None
        if mark is None:
            return
        for entity, *_ in mark.touched.values():
            self.detach(entity)
        for entity, values, tracker, was_mapped in mark.touched.values():
            if tracker is self and tracker_of(entity) is None:
                set_tracker(entity, self)
                set_values(entity, values)
            if was_mapped:
                table = self._maps[type(entity)]
                if (loaded_since := table.get(values["id"])) is not None:
                    self.detach(loaded_since)
                table.references[values["id"]] = ref(entity)
        self._pending = mark.pending

    def _touch(self, entity: Entity) -> None:
        if self._mark and id(entity) not in self._mark.touched:
            kind, row_id = _key(entity)
            is_mapped = self._maps[kind].get(row_id) is entity
            state = (entity, dict(entity.__dict__), tracker_of(entity), is_mapped)
            self._mark.touched[id(entity)] = state
