"""The least that counts as a store with a sync of its own: it writes whole tabs, over and over."""

import asyncio
from datetime import datetime

from soakd.sheets import SheetsClient, a1
from soakd.soak.live.projection import tab_title
from soakd.soak.targets.protocol import Query

# More than a short run makes, so that blank rows wipe those that were deleted.
TAB_ROWS = 40


def cell(value):
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if isinstance(value, int) and abs(value) > 2**53:
        return str(value)
    return "" if value is None else value


class WholeTabSync:
    def __init__(self, inner, setup, layout):
        self.fork, self.sheets = inner.fork, layout
        self._inner, self._setup, self._task = inner, setup, None

    async def started(self, settings, transport):
        if self._setup.live:
            client = SheetsClient(settings, transport=transport)
            found = await client.get(fields="sheets.properties.title")
            there = {each["properties"]["title"].lower() for each in found["sheets"]}
            titles = [*map(self._title, self._setup.tables), *self.sheets.other_tabs]
            adds = [{"addSheet": {"properties": {"title": t}}} for t in titles if t not in there]
            await client.batch_update({"requests": adds})
            self._task = asyncio.create_task(self._sync(client))
        return self

    async def close(self):
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        await self._inner.close()

    def _title(self, table):
        return tab_title(self.sheets.system_tab, table)

    async def _sync(self, client):
        while True:
            for table in self._setup.tables:
                names = [field.name for field in table.fields]
                rows = await self.fork().find(table.name, Query())
                grid = [names, *([cell(row[name]) for name in names] for row in rows)]
                grid += [[""] * len(names)] * (TAB_ROWS - len(grid))
                await client.update_values(a1(self._title(table), "A1"), grid)
