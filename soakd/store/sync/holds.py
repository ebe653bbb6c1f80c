"""Tabs that Google will not let us write. They wait, so that the others need not."""

from dataclasses import dataclass, field
from typing import Any

from soakd.core.clock import monotonic_seconds
from soakd.store.sync.engine import Engine

FILTERED = "tab-filtered"
REJECTED = "tab-rejected"

# A person who deletes rows just before a write can get one rejected, or two.
REJECTIONS_MAX = 3
REJECTED_RETRY_SECONDS = 60
FILTER_LOOK_SECONDS = 15
# An unchanged filter may have stopped hiding the row.
FILTERED_RETRY_SECONDS = 300


@dataclass
class _Hold:
    code: str
    since_seconds: float = field(default_factory=monotonic_seconds)
    filter: Any = None


class Holds:
    def __init__(self) -> None:
        self._holds: dict[str, _Hold] = {}
        self._rejections: dict[str, int] = {}
        self._looked_seconds = 0.0
        # The codes under which the last batch was planned. A filter may have gone since.
        self.applied: dict[str, str] = {}

    def codes(self) -> dict[str, str]:
        return {name: hold.code for name, hold in self._holds.items()}

    def rejected(self, name: str, *, filtered: bool) -> None:
        """Each call brings the tab nearer to a hold under which it is not written at all."""
        for hold in self._holds.values():
            if hold.code == REJECTED:
                # Or with many such tabs, the first would be free again before the last is held.
                hold.since_seconds = monotonic_seconds()
        if filtered and name not in self._holds:
            self._holds[name] = _Hold(FILTERED)
            return
        self._rejections[name] = self._rejections.get(name, 0) + 1
        if self._rejections[name] >= REJECTIONS_MAX:
            self._holds[name] = _Hold(REJECTED)

    def written(self, name: str) -> None:
        self._rejections.pop(name, None)

    def release_all(self) -> None:
        self._holds.clear()

    def wants_layout(self) -> bool:
        is_due = monotonic_seconds() - self._looked_seconds >= FILTER_LOOK_SECONDS
        return is_due and FILTERED in self.codes().values()

    def saw_layout(self, engine: Engine) -> None:
        self._looked_seconds = monotonic_seconds()
        for name, hold in list(self._holds.items()):
            if hold.code == FILTERED:
                current = engine.tabs[name].sheet.filter
                if current is None or hold.filter not in (None, current):
                    del self._holds[name]
                if current is None and hold.filter is None:
                    # Should Google keep refusing with no filter in sight, this ends the retrying.
                    self.rejected(name, filtered=False)
                hold.filter = current

    def apply(self, engine: Engine) -> None:
        for name, hold in list(self._holds.items()):
            limit = FILTERED_RETRY_SECONDS if hold.code == FILTERED else REJECTED_RETRY_SECONDS
            if monotonic_seconds() - hold.since_seconds >= limit:
                del self._holds[name]
        codes = self.applied = self.codes()
        engine.held = {name for name, code in codes.items() if code == REJECTED}
        for tab in engine.inputs.values():
            tab.filtered = codes.get(tab.name) == FILTERED
