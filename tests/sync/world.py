"""One seeded story: an application, people and a bad network around the real courier and engine.

People act before and after every request. Each value is typed or written once, so wherever it
turns up, the ledger knows whose it is. Nothing here reads the sync's own tables.
"""

import sqlite3
from contextlib import closing, suppress
from types import SimpleNamespace
from unittest import mock
from urllib.parse import urlencode

import orjson

from soakd.core.streams import Stream
from soakd.core.virtual import run_virtual
from soakd.emulator import ApiError, Call, Emulator, Person, Switches, methods
from soakd.emulator.calls import route
from soakd.sheets import SheetsError
from soakd.store import Entity
from soakd.store.changes import Change, apply_changes
from soakd.store.entity import schema_of
from soakd.store.migration import migrate
from soakd.store.sync import edits, journal, tab
from soakd.store.sync.courier import Courier
from soakd.store.sync.lease import Lease


class Item(Entity, table="items"):
    id: str
    name: str
    note: str | None = None
    size: int


SCHEMA = schema_of(Item)
FIELDS = ("name", "note", "size")
INPUT, SYSTEM, RECEIPTS = "Item_Input", "Item_System", "__soakd_receipts"
STATUS = "__typed_sheets_status"
ANY_ROW = "*"

# After these alone, every conflict must hold something that a person typed.
TAME = ("type", "type", "type", "sort", "insert_row", "move_row", "move_column", "insert_column")
WILD = (
    *("delete_row", "add_row", "change_id", "duplicate", "type_rubbish", "type_own_note"),
    *("filter", "spoil_system", "delete_tab", "restore", "rename_header"),
)


class Crash(Exception):
    pass


class World:
    def __init__(self, seed, db):
        self.random = Stream(seed, "sync-world")
        self.db = db
        self.emulator = Emulator(switches=Switches.random(seed), seed=seed)
        self.person = Person(self.emulator)
        self.settings = SimpleNamespace(spreadsheet_id=self.emulator.spreadsheet_id)
        wild = [name for name in WILD if self.random.chance(0.35)] * self.random.chance(0.75)
        self.actions, self.is_tame = [*TAME, *wild], not wild
        self.busyness = self.random.uniform(0.1, 0.6)
        self.fault_chance = self.random.choice((0, 0.1, 0.25))
        self.is_awaited = seed % 3 == 0
        self.is_calm = True
        self.gaps_left = 60
        self.clock = 100
        # Batches that landed, copies under way, and those of them that a restore has let loose.
        self.batches, self.late, self.unfenced = [], [], set()
        self.version = None
        self.reply_is_kept = True
        self.ids_are_unsure = False
        # By value: when it was typed, and into which id and field.
        self.typed = {}
        self.excused, self.seen_in_store = set(), set()
        # By id and field: the application's last value and its time; what people copied there.
        self.written, self.copied = {}, {}
        self.live, self.ancestors, self.people_ids = set(), {}, set()

    def tick(self):
        self.clock += 1
        return self.clock

    def rows(self):
        return {row["id"]: row for row in SCHEMA.decode(self.db.execute(SCHEMA.select_sql))}

    # The application.

    def flush(self):
        rows, draw = self.rows(), self.random.fraction()
        row_id = f"id{self.random.below(7)}"
        if rows and draw < 0.5:
            row_id = self.random.choice(sorted(rows))
        if row_id not in rows:
            kind, names = "insert", FIELDS
        elif draw > 0.8:
            kind, names = "delete", ()
        else:
            kind, names = "update", self.random.sample(FIELDS, self.random.between(1, 2))
        values = {name: self.tick() if name == "size" else f"app{self.tick()}" for name in names}
        if "note" in values and self.random.chance(0.2):
            values["note"] = None
        for name, value in values.items():
            self.written[row_id, name] = (value, self.clock)
        (self.live.discard if kind == "delete" else self.live.add)(row_id)
        change = Change(
            SCHEMA, row_id, kind, values | {"id": row_id} if kind == "insert" else values
        )
        with self.db:
            journal.enqueue(self.db, apply_changes(self.db, [change]), 0)

    # The people.

    def present(self):
        titles = [INPUT] if self.reply_is_kept else [INPUT, RECEIPTS]
        there = self.person.tabs()
        sheets = {title: self.person.read(title) for title in titles if title in there}
        return {
            (title, cell)
            for title, rows in sheets.items()
            for row in rows
            for cell in row
            if cell in self.typed
        }

    def gap(self):
        self.gaps_left -= not self.is_calm
        while not self.is_calm and self.gaps_left > 0 and self.random.chance(self.busyness):
            if self.random.chance(0.3):
                self.flush()
            elif INPUT in self.person.tabs():
                self.act(self.random.choice(self.actions))

    def act(self, name):
        sheet = self.person.read(INPUT)
        if not sheet:
            return
        row = self.random.between(1, max(1, len(sheet) - 1))
        cells = dict(zip(sheet[0], sheet[row], strict=True)) if row < len(sheet) else {}
        harmless = name in ("sort", "insert_row", "move_row", "move_column", "insert_column")
        before = set() if harmless else self.present()
        with suppress(ApiError):
            getattr(self, f"do_{name}")(sheet, row, cells)
        if before:
            # What people destroy themselves, no sync can save.
            self.excused.update(cell for _, cell in before - self.present())

    def put(self, row, row_id, field, value):
        self.person.type(INPUT, row, field, str(value))
        self.adopt(row_id)
        is_sure = str(row_id).startswith("id") and not self.ids_are_unsure
        self.typed[value] = (self.clock, row_id if is_sure else ANY_ROW, field)

    def adopt(self, row_id):
        """Whoever copies or completes a row with a misplaced value for its id adds that row."""
        if row_id not in ("", None) and not str(row_id).startswith("id"):
            self.people_ids.add(str(row_id))
            self.ancestors[str(row_id)] = self.clock + 1

    def fresh(self, field):
        return self.tick() if field == "size" else f"typed{self.tick()}"

    def do_type(self, sheet, row, cells):
        field = self.random.choice(FIELDS)
        self.put(row, cells.get("id"), field, self.fresh(field))

    def do_type_rubbish(self, sheet, row, cells):
        self.put(row, cells.get("id"), "size", self.fresh("name"))

    def do_type_own_note(self, sheet, row, cells):
        if "mine" not in sheet[0]:
            column = self.random.below(len(sheet[0]))
            self.person.insert_columns(INPUT, column)
            self.person.type(INPUT, 0, column, "mine")
        self.put(row, cells.get("id"), "mine", self.fresh("mine"))

    def do_sort(self, sheet, row, cells):
        column = self.random.choice(("id", *FIELDS))
        self.person.sort(INPUT, column, descending=self.random.chance(0.5))

    def do_insert_row(self, sheet, row, cells):
        self.person.insert_rows(INPUT, row)

    def do_move_row(self, sheet, row, cells):
        self.person.move_rows(INPUT, row, self.random.between(1, len(sheet)))

    def do_move_column(self, sheet, row, cells):
        width = len(sheet[0])
        self.person.move_columns(INPUT, self.random.below(width), self.random.below(width))

    def do_insert_column(self, sheet, row, cells):
        if len(sheet[0]) < 8:
            self.person.insert_columns(INPUT, self.random.below(len(sheet[0])))

    def do_delete_row(self, sheet, row, cells):
        self.person.delete_rows(INPUT, row)

    def new_id(self):
        row_id = f"id-person{self.tick()}"
        self.people_ids.add(row_id)
        return row_id

    def do_add_row(self, sheet, row, cells):
        row_id = self.new_id()
        self.person.type(INPUT, len(sheet), "id", row_id)
        for field in self.random.sample(FIELDS, self.random.between(1, 3)):
            self.put(len(sheet), row_id, field, self.fresh(field))

    def do_change_id(self, sheet, row, cells):
        row_id = self.new_id()
        self.person.type(INPUT, row, "id", row_id)
        # The new row starts from whatever the old one held, or showed by our mistake.
        self.ancestors[row_id] = self.clock

    def do_duplicate(self, sheet, row, cells):
        self.person.duplicate_row(INPUT, row)
        self.adopt(cells.get("id"))
        if self.random.chance(0.5):
            self.person.move_rows(INPUT, row + 1, row)
        for field in FIELDS:
            self.copied.setdefault((cells.get("id"), field), set()).add(str(cells.get(field)))

    def do_filter(self, sheet, row, cells):
        if self.person.has_filter(INPUT):
            self.person.clear_filter(INPUT)
        else:
            self.person.set_filter(INPUT, "id", [str(cells.get("id"))])

    def do_rename_header(self, sheet, row, cells):
        if "Note?" in sheet[0]:
            self.person.type(INPUT, 0, "Note?", "note")
        else:
            self.person.type(INPUT, 0, "note", "Note?")

    def do_spoil_system(self, sheet, row, cells):
        self.random.choice(
            (
                lambda: self.person.type(SYSTEM, row - 1, self.random.below(5), "spoilt"),
                lambda: self.person.duplicate_row(SYSTEM, row),
                lambda: self.person.delete_rows(SYSTEM, row),
                lambda: self.person.sort(SYSTEM, 1, descending=self.random.chance(0.5)),
                lambda: self.person.move_columns(SYSTEM, self.random.below(5), 0),
            )
        )()

    def do_delete_tab(self, sheet, row, cells):
        self.person.delete_tab(self.random.choice((INPUT, SYSTEM, RECEIPTS, "Item_Conflicts")))

    def do_restore(self, sheet, row, cells):
        if self.version is None:
            self.version = (self.person.take_version(), len(self.batches))
        elif self.version[1] != len(self.batches):
            self.person.restore(self.version[0])
            # Nothing tells the next batch of that version from a second copy of it: a stated limit.
            following = self.batches[self.version[1]]
            self.late = [each for each in self.late if each[2] != following]
            self.unfenced.update(body for _, _, body in self.late)
            self.version = None

    # The network, in the place of the client.

    def answer(self, method, target, body=b""):
        target = f"/v4/spreadsheets/{self.emulator.spreadsheet_id}{target}"
        call = Call(method, target, body, "service", route(method, target))
        try:
            reply = methods.answer(self.emulator.book, call, None, lambda: None)
        except ApiError as error:
            assert error.status == 400, error
            message = error.body()["error"]["message"]
            raise SheetsError("sheets-rejected", status=400, google_message=message) from None
        if b"__typed_sheets_batch " in body:
            self.batches.append(body)
            self.reply_is_kept = False
            # Putting an id back can hit another row, which then shows people the wrong id.
            self.ids_are_unsure |= b'"stringValue":"id' in body.partition(b'"~s","loc')[2]
        return reply

    def land(self, method, target, body):
        before = self.present() if body in self.unfenced else set()
        with suppress(SheetsError):
            self.answer(method, target, body)
        if before:
            # What such a copy overwrites is lost, which is a stated limit. It may do no other harm.
            self.excused.update(cell for _, cell in before - self.present())

    def exchange(self, method, target, body=b""):
        self.gap()
        if self.late and self.random.chance(0.3):
            self.land(*self.late.pop(self.random.below(len(self.late))))
            self.gap()
        fault = None
        if not self.is_calm and self.random.chance(self.fault_chance):
            fault = self.random.choice(("dropped", "late", "repeated", "reply-lost"))
        if fault in ("late", "repeated") and b"includeSpreadsheet" in body:
            self.late.append((method, target, body))
        if fault not in ("dropped", "late"):
            reply = self.answer(method, target, body)
            self.gap()
        if fault in (None, "repeated"):
            return reply
        raise SheetsError("sheets-timeout", transient=True, uncertain=True)

    async def wait_for_slot(self, timeline):
        pass

    async def get(self, *, fields, retry):
        return orjson.loads(self.exchange("GET", "?" + urlencode({"fields": fields})))

    async def batch_get_raw(self, ranges, **_):
        query = urlencode({"ranges": ranges, "valueRenderOption": "UNFORMATTED_VALUE"}, True)
        return self.exchange("GET", f"/values:batchGet?{query}")

    async def batch_get_by_filter_raw(self, filters, **_):
        body = orjson.dumps({"dataFilters": filters, "valueRenderOption": "UNFORMATTED_VALUE"})
        return self.exchange("POST", "/values:batchGetByDataFilter", body)

    async def batch_update(self, body, *, fields):
        body = body if isinstance(body, bytes) else orjson.dumps(body)
        return orjson.loads(
            self.exchange("POST", f":batchUpdate?{urlencode({'fields': fields})}", body)
        )

    # The database, which may crash on either side of a commit.

    async def read(self, unit):
        return unit(self.db)

    async def write(self, unit):
        crashes = not self.is_calm and self.random.chance(self.fault_chance / 3)
        with self.db:
            result = unit(self.db)
            if crashes and self.random.chance(0.5):
                raise Crash
        self.reply_is_kept |= unit.__repr__().count("take_reply") > 0
        self.check_store()
        if crashes:
            raise Crash
        return result

    # The checks.

    def check_store(self):
        rows = self.rows()
        assert self.live <= rows.keys(), "a row has vanished"
        for row_id, row in rows.items():
            was_deleted = (row_id, "name") in self.written and row_id not in self.live
            assert not was_deleted or not self.is_tame, f"{row_id} came back from the dead"
            assert row_id in self.people_ids or (row_id, "name") in self.written, "an invented id"
            for field in FIELDS:
                self.seen_in_store.add(row[field])
                assert was_deleted or self.belongs(row_id, field, row[field]), (
                    f"misplaced: {row_id}.{field} = {row[field]}"
                )

    def belongs(self, row_id, field, value):
        latest, written_at = self.written.get((row_id, field), (None, 0))
        if value == latest or (field == "name" and str(latest) == value):
            return True
        if str(value or "") in self.copied.get((row_id, field), ()):
            return True
        if not written_at and row_id in self.ancestors and value not in self.typed:
            return True
        at, typed_id, typed_field = self.typed.get(value, (0, None, None))
        if not written_at and at < self.ancestors.get(row_id, 0):
            return True
        return at > written_at and typed_field == field and typed_id in (row_id, ANY_ROW)

    def check_end(self):
        rows = self.rows()
        cells = {
            key: {n: "" if v is None else v for n, v in row.items()} for key, row in rows.items()
        }
        system = [r for r in self.person.records(SYSTEM) if r["__typed_sheets_deleted"] is False]
        assert sorted(r["id"] for r in system) == sorted(rows), (
            f"the projection has other rows than {sorted(rows)}"
        )
        assert all(r[n] == cells[r["id"]][n] for r in system for n in FIELDS), "a stale projection"
        shown = [row | {"id": str(row["id"])} for row in self.person.records(INPUT)]
        assert sorted(r["id"] for r in shown if r["id"] in rows) == sorted(rows), "Input's rows"
        for row in shown:
            if row["id"] not in rows:
                assert row[STATUS] or not any(row[n] for n in FIELDS), "an unexplained row"
                continue
            for name in FIELDS:
                agrees = str(row[name]) == str(cells[row["id"]][name])
                assert agrees or f"{name}: " in row[STATUS], f"Input differs: {row}"
        noted = edits.list_edits(self.db, {"Item": SCHEMA})
        recorded = {edit.value for edit in noted if edit.outcome != "accepted"}
        own = {row.get("mine") for row in shown}
        lost = self.typed.keys() - self.seen_in_store - recorded - self.excused - own
        assert not lost, f"lost: {lost}"
        if self.is_tame:
            invented = {e.value for e in noted if e.outcome == "conflict"} - self.typed.keys()
            assert not invented, f"conflicts over values that nobody typed: {invented}"

    # The story.

    def open(self):
        with self.db:
            self.courier = Courier(self, [SCHEMA], Lease.take(self.db), self)

    async def round(self):
        try:
            await self.courier.catch_up(lambda: self.is_awaited and not self.is_calm)
        except SheetsError as error:
            if error.code == "sheets-rejected":
                self.courier.suspect_layout()
        except Crash:
            self.open()
        else:
            return True
        return False

    async def settle(self):
        for _ in range(10):
            self.courier.holds.release_all()
            if await self.round():
                return
        raise AssertionError("it does not settle")

    def tidy_up(self):
        """Undoes what only a person can: a filter, a broken header and ids in use twice."""
        with suppress(ApiError):
            self.person.clear_filter(INPUT)
        with suppress(ApiError, IndexError):
            self.person.type(INPUT, 0, "Note?", "note")

    def remove_duplicates(self):
        before = self.present()
        sheet = self.person.read(INPUT)
        ids = [row[sheet[0].index("id")] for row in sheet]
        for row in reversed(range(1, len(ids))):
            if ids[row] != "" and ids[row] in ids[:row]:
                assert "another row" in sheet[row][sheet[0].index(STATUS)], "not flagged"
                self.person.delete_rows(INPUT, row)
        self.excused.update(cell for _, cell in before - self.present())

    async def run(self, rounds):
        migrate(self.db, [SCHEMA])
        self.open()
        for _ in range(5):
            self.flush()
        await self.settle()
        self.is_calm = False
        for _ in range(rounds):
            self.flush()
            await self.round()
        self.is_calm = True
        self.tidy_up()
        await self.settle()
        self.remove_duplicates()
        await self.settle()
        self.check_end()


def play(seed, rounds=5):
    """Returns how many values were typed, and how many of them people destroyed unseen."""

    async def story():
        with closing(sqlite3.connect(":memory:")) as db:
            world = World(seed, db)
            # Small batches bring the ways of a bulk load within reach.
            rows_max = world.random.choice((2, 5000, 5000))
            with mock.patch.object(tab, "ROWS_PER_BATCH_MAX", rows_max):
                await world.run(rounds)
            return len(world.typed), len(world.excused - world.seen_in_store)

    return run_virtual(story, seed=seed)
