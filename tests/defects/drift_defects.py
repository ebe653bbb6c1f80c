"""Stores that give every right answer, and use more and more to do it."""

import asyncio
import os
import sqlite3
import weakref

from soakd.store import EntityManager
from tests.defects.planting import Defect, in_connection, in_manager, in_target

# Long enough for five openings to be compared, which the slowest leaks need.
DRIFT_CYCLES = 270
# Six hours at the default interval.
PREFLIGHT_CYCLES = 72


class OpenFile:
    """Closed when the defect that kept it is dropped."""

    def __init__(self):
        weakref.finalize(self, os.close, os.open(os.devnull, os.O_RDONLY))


class KeepsBuffers(EntityManager):
    async def flush(self):
        self.kept.append(bytearray(4096))
        await super().flush()


class KeepsHistory(EntityManager):
    def _write(self, flush, connection):
        self.kept.append([(entity, change, dict(vars(entity))) for entity, change in flush])
        super()._write(flush, connection)


class KeepsAnswers(EntityManager):
    async def find(self, kind, where=None, **page):
        found = await super().find(kind, where, **page)
        if where:
            self.shared.setdefault("answers", []).append([dict(vars(each)) for each in found])
        return found


class KeepsANote(EntityManager):
    async def count(self, kind, where=None):
        self.kept.append({"counted": kind.__name__})
        return await super().count(kind, where)


class LeavesFilesOpen(EntityManager):
    def transaction(self):
        self.kept.append(OpenFile())
        return super().transaction()


class LeavesTasks(EntityManager):
    async def find_one(self, kind, where=None, **page):
        self.kept.append(asyncio.create_task(asyncio.Event().wait()))
        return await super().find_one(kind, where, **page)


class NeverCheckpoints(sqlite3.Connection):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.execute("PRAGMA wal_autocheckpoint = 0")


class ScansWhatItWrote(EntityManager):
    """Each flush looks through every id written since the store was opened."""

    def _write(self, flush, connection):
        written = self.shared.setdefault("written", [])
        for _, change in flush:
            self.is_rewrite = sum(row_id == change.id for row_id in written) > 0
            written.append(change.id)
        super()._write(flush, connection)


def drift(name, place, plant, cycles=PREFLIGHT_CYCLES):
    return Defect(name, place, plant, cycles)


def fork(name, kind):
    return drift(name, "entity manager", in_manager(kind))


MEMORY_LEAK = fork("each flush keeps 4 KB", KeepsBuffers)
SMALL_LEAK = fork("each count keeps one small dict", KeepsANote)
FILE_LEAK = fork("each transaction leaves a file open", LeavesFilesOpen)
DRIFT_DEFECTS = [
    MEMORY_LEAK,
    SMALL_LEAK,
    fork("every change is kept in a history", KeepsHistory),
    fork("answers are cached without bound, until a reopen", KeepsAnswers),
    FILE_LEAK,
    drift(
        "each reopen leaves a file open",
        "opening",
        in_target(lambda _, kept: kept.append(OpenFile())),
        DRIFT_CYCLES,
    ),
    fork("each `find_one` leaves a task", LeavesTasks),
    drift(
        "the write-ahead log is never checkpointed", "connection", in_connection(NeverCheckpoints)
    ),
    fork("flushes slow with use, until a reopen", ScansWhatItWrote),
]
