"""The note that a run of an outside target leaves in its spreadsheet: whose tabs those are.

soakd's own store claims a spreadsheet by itself, and its tabs have fixed names.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from soakd.core.errors import Refusal
from soakd.soak.live.projection import tab_title
from soakd.soak.tables import Table
from soakd.soak.targets.protocol import SheetLayout

# Of two runs that claim at once, the fixed id lets one through.
CLAIM_ID = 0x534F4B52
CLAIM_KEY = "soakd-run"
CLAIM_VERSION = 1
FIELDS = "sheets.properties.title,developerMetadata(metadataId,metadataValue)"
REMOVAL = {
    "deleteDeveloperMetadata": {"dataFilter": {"developerMetadataLookup": {"metadataId": CLAIM_ID}}}
}


class Claim(msgspec.Struct, rename="camel"):
    version: int
    run_id: str
    # The tables that use each tab. A tab that was there before the run is not the run's to delete.
    tabs: dict[str, list[str]]

    @classmethod
    def of(
        cls, run_id: str, layout: SheetLayout, tables: Iterable[Table], before: Collection[str]
    ) -> Claim:
        tabs: dict[str, list[str]] = {}
        for table in tables:
            for template in dict.fromkeys(
                [layout.system_tab, layout.input_tab, *layout.other_tabs]
            ):
                if (title := tab_title(template, table)).casefold() not in before:
                    tabs.setdefault(title, []).append(table.name)
        return cls(CLAIM_VERSION, run_id, tabs)

    def tabs_of(self, tables: Collection[str]) -> list[str]:
        """Those that no other table needs."""
        return [title for title, users in self.tabs.items() if set(users) <= set(tables)]

    def request(self) -> dict[str, Any]:
        metadata = {
            "metadataId": CLAIM_ID,
            "metadataKey": CLAIM_KEY,
            "metadataValue": msgspec.json.encode(self).decode(),
            "location": {"spreadsheet": True},
            "visibility": "DOCUMENT",
        }
        return {"createDeveloperMetadata": {"developerMetadata": metadata}}


class Contents(NamedTuple):
    """What `FIELDS` tells of a spreadsheet."""

    folded_titles: frozenset[str]
    claim: Claim | None

    @classmethod
    def from_reply(cls, reply: Mapping[str, Any]) -> Contents:
        titles = (sheet["properties"]["title"].casefold() for sheet in reply.get("sheets", ()))
        notes = (n for n in reply.get("developerMetadata", ()) if n.get("metadataId") == CLAIM_ID)
        note = next(notes, None)
        return cls(frozenset(titles), _decoded(note.get("metadataValue", "")) if note else None)


def _decoded(text: str) -> Claim:
    try:
        claim = msgspec.json.decode(text, type=Claim)
        if claim.version == CLAIM_VERSION:
            return claim
    except msgspec.DecodeError:
        pass
    raise Refusal("unsupported-version", "another release of soakd has claimed the spreadsheet")
