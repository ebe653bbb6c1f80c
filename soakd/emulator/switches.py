"""What nobody has verified about Google. A client must be right with each set either way."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

from soakd.core.errors import Refusal
from soakd.core.options import nearest
from soakd.core.streams import Stream


@dataclass(frozen=True)
class Switches:
    """All off is the likeliest reading. docs/emulator.md describes each."""

    formats_count_as_data: bool = False
    self_signed_jwt_accepted: bool = False
    edits_inside_batch: bool = False
    edits_before_snapshot: bool = False
    missing_named_range_ignored: bool = False
    paste_keeps_references: bool = False
    paste_past_grid_refused: bool = False
    bad_response_range_commits: bool = False
    restore_keeps_markers: bool = False
    restore_keeps_hidden_tabs: bool = False
    duplicate_refused_under_filter: bool = False
    duplicate_copies_metadata: bool = False
    filter_matches_reversed: bool = False

    @classmethod
    def names(cls) -> list[str]:
        return [field.name.replace("_", "-") for field in fields(cls)]

    @classmethod
    def random(cls, seed: int) -> Switches:
        chosen = [name for name in cls.names() if Stream(seed, "switch", name).chance(0.5)]
        return cls._with(chosen)

    @classmethod
    def parse(cls, text: str, seed: int = 0) -> Switches:
        """Reads names with commas between them, or `none`, `all` or `random`."""
        words = [word.strip().lower().replace("_", "-") for word in text.split(",")]
        words = [word for word in words if word not in ("", "none")]
        if words == ["random"]:
            return cls.random(seed)
        if words == ["all"]:
            return cls._with(cls.names())
        for word in words:
            if word not in cls.names():
                hint = nearest(word, cls.names()) or f"; choose from {', '.join(cls.names())}"
                raise Refusal("bad-option", f"there is no emulator switch {word}{hint}")
        return cls._with(words)

    @classmethod
    def _with(cls, names: Iterable[str]) -> Switches:
        return replace(cls(), **{name.replace("-", "_"): True for name in names})

    def __str__(self) -> str:
        """The form that `parse` reads."""
        on = [name for name in self.names() if getattr(self, name.replace("-", "_"))]
        return ",".join(on) or "none"
