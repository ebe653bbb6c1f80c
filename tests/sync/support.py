"""A store, the emulator and a person, in virtual time."""

import functools
import inspect
from datetime import datetime

import anyio
import httpx

from soakd.core.virtual import run_virtual
from soakd.emulator import Emulator, Person
from soakd.sheets import SheetsClient, SheetsSettings
from soakd.store import Entity, open_store
from tests.emulator.discovery import check_call

INPUT, SYSTEM, CONFLICTS = "Task_Input", "Task_System", "Task_Conflicts"
RECEIPTS = "__soakd_receipts"
STATUS, DELETED = "__typed_sheets_status", "__typed_sheets_deleted"


class Task(Entity, table="tasks"):
    id: str
    title: str
    size: int
    ratio: float | None = None
    done: bool = False
    due: datetime | None = None


class Note(Entity, table="notes"):
    id: str
    text: str


class Rig:
    def __init__(self, folder, *, checked=True, **emulator_options):
        """With `checked`, every request is held against Google's discovery document."""
        self.folder = folder
        self.emulator = Emulator(**emulator_options)
        self.person = Person(self.emulator)
        self.calls = []
        self.stores = []
        if checked:
            self.emulator.before.append(check_call)
        self.emulator.after.append(lambda call: self.calls.append((call.name, len(call.body))))

    @property
    def settings(self):
        emulator = self.emulator
        return SheetsSettings.from_url(
            emulator.spreadsheet_url, emulator.key_info, emulator.endpoint
        )

    def client(self):
        return SheetsClient(self.settings, transport=self.emulator.transport())

    async def open(self, name="app.sqlite", entities=(Task, Note), **options):
        options = {"sync": self.settings, "transport": self.emulator.transport(), **options}
        self.store = await open_store(self.folder / name, entities, synchronous="off", **options)
        self.stores.append(self.store)
        self.sync = self.store.sync
        return self.store

    async def start(self, count=3):
        """Opens the store with the tasks t0, t1 and so on, all delivered."""
        await self.open()
        await self.add(*(Task(id=f"t{n}", title=f"title {n}", size=n) for n in range(count)))
        await self.sync.settle()

    async def add(self, *entities):
        manager = self.store.fork()
        for entity in entities:
            manager.persist(entity)
        await manager.flush()

    async def get(self, row_id, kind=Task):
        return await self.store.fork().find_one(kind, {"id": row_id})

    async def change(self, row_id, **values):
        manager = self.store.fork()
        task = await manager.find_one(Task, {"id": row_id})
        for name, value in values.items():
            setattr(task, name, value)
        await manager.flush()

    async def delete(self, row_id):
        manager = self.store.fork()
        manager.remove(await manager.find_one(Task, {"id": row_id}))
        await manager.flush()

    async def conflicts(self):
        found = await self.sync.conflicts()
        return [(each.entity_id, each.field, each.sheet_value, each.store_value) for each in found]

    def type(self, row_id, column, text, tab=INPUT):
        self.person.type(tab, self.person.row_of(tab, row_id), column, text)

    def row(self, row_id, tab=INPUT):
        (found,) = (each for each in self.person.records(tab) if each["id"] == row_id)
        return found

    def titles(self, tab=INPUT):
        """The live rows, in order of id."""
        rows = self.person.records(tab)
        live = (row for row in rows if not row.get(DELETED) and row.get(STATUS) != "deleted")
        return sorted((row["id"], row["title"]) for row in live)

    def once(self, hooks, action, name="batchUpdate"):
        """Runs `action` at the next such call."""

        def hook(call):
            if call.name == name:
                hooks.remove(hook)
                action()

        hooks.append(hook)

    def before_next_write(self, action):
        self.once(self.emulator.before, action)


class Wire(httpx.AsyncBaseTransport):
    """Loses the next batch's reply, or keeps the batch to deliver when the test says."""

    def __init__(self, emulator):
        self.inner = emulator.transport()
        self.fault = self.kept = None

    async def handle_async_request(self, request):
        if self.fault == "down":
            raise httpx.ConnectError("down")
        if not self.fault or ":batchUpdate" not in request.url.path:
            return await self.inner.handle_async_request(request)
        fault, self.fault, self.kept = self.fault, None, request
        if fault == "reply lost":
            await self.deliver()
        return await anyio.sleep_forever()

    async def deliver(self):
        return (await self.inner.handle_async_request(self.kept)).status_code


async def start_on_a_wire(rig):
    await rig.start()
    await rig.store.close()
    wire = Wire(rig.emulator)
    await rig.open(transport=wire)
    await rig.sync.settle()
    return wire


def simulated(test=None, **rig_options):
    """Turns `async def test(rig, ...)` into a test that runs in virtual time."""
    if test is None:
        return functools.partial(simulated, **rig_options)

    def run(tmp_path, **parameters):
        async def main():
            rig = Rig(tmp_path, **rig_options)
            try:
                with anyio.fail_after(2 * 86_400):
                    await test(rig, **parameters)
            finally:
                for store in rig.stores:
                    store.abandon()

        run_virtual(main)

    _, *others = inspect.signature(test).parameters.values()
    first = inspect.Parameter("tmp_path", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    run.__signature__ = inspect.Signature([first, *others])
    run.__name__ = test.__name__
    return run
