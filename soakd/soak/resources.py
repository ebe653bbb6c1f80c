"""What the process and its target use, sampled after each cycle."""

import asyncio
import ctypes
import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from soakd.core.clock import cpu_seconds, monotonic_seconds, timestamp
from soakd.soak.artifacts import DATABASE_FILES
from soakd.soak.drift.trends import STRETCH_CYCLES
from soakd.soak.plan import CyclePlan
from soakd.soak.processes import Usage
from soakd.soak.records import ResourceRecord, State
from soakd.soak.runtime import Runtime

YARDSTICK_ITEMS = 500
YARDSTICK_ROUNDS = 3


class _MallocInfo(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = (
        ("_before", ctypes.c_size_t * 4),
        ("mapped_bytes", ctypes.c_size_t),
        ("_between", ctypes.c_size_t * 2),
        ("used_bytes", ctypes.c_size_t),
        ("_after", ctypes.c_size_t * 2),
    )


def _heap_bytes() -> int:
    """Unlike resident memory, this falls when memory is freed. 0 where libc does not tell."""
    if mallinfo := getattr(ctypes.pythonapi, "mallinfo2", None):
        mallinfo.restype = _MallocInfo
        info = mallinfo()
        return int(info.used_bytes + info.mapped_bytes)
    return 0


def _yardstick_micros() -> float:
    """The cost of work that never changes, which tells a slower machine from a slower store."""
    costs = []
    for _ in range(YARDSTICK_ROUNDS):
        started = cpu_seconds()
        sorted({str(number): number for number in range(YARDSTICK_ITEMS)})
        costs.append(cpu_seconds() - started)
    return round(min(costs) * 1e6, 1)


def own_usage() -> dict[str, int]:
    """The fields of a ResourceRecord that count what this process holds."""
    process = psutil.Process()
    return {
        "heap_blocks": sys.getallocatedblocks(),
        "heap_bytes": _heap_bytes(),
        "open_files": process.num_fds(),
        "tasks": len(asyncio.all_tasks()),
        "threads": process.num_threads(),
    }


def database_bytes(path: Path) -> int:
    """Of a file with SQLite's sidecars, or of a folder."""
    total = 0
    inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    for file in (*map(path.with_name, DATABASE_FILES), *inside):
        with suppress(OSError):
            total += file.lstat().st_size
    return total


class Sampler:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._process = psutil.Process()
        self._started = monotonic_seconds()
        self._deleted_rows = 0

    def count_deletes(self, plan: CyclePlan) -> None:
        writes = (write for operation in plan.operations() for write in operation.committed_writes)
        self._deleted_rows += sum(write.verb == "delete" for write in writes)

    def sample(self, state: State, cpu_micros: dict[str, float]) -> ResourceRecord:
        stretch, place = divmod(state.last_completed_cycle, STRETCH_CYCLES)
        if stretch and place == STRETCH_CYCLES - 1:
            # Garbage in reference cycles piles up as steadily as a leak.
            gc.collect()
        runtime = self._runtime
        external = runtime.judge.family.usage() if runtime.is_open else Usage()
        # A simulated person's action, which counts as a fault, may leave a row too.
        kept_rows = self._deleted_rows + sum(state.faults.values())
        return ResourceRecord(
            cycle=state.last_completed_cycle,
            ts=timestamp(),
            life=state.resumes,
            uptime_seconds=round(monotonic_seconds() - self._started, 3),
            rss_bytes=self._process.memory_info().rss,
            db_bytes=database_bytes(runtime.setup.database_path),
            rows=sum(state.table_rows.values()),
            kept_rows=0 if state.mode == "local" else kept_rows,
            external_bytes=external.memory_bytes,
            external_files=external.open_files,
            external_threads=external.threads,
            cpu_micros=cpu_micros,
            yardstick_micros=_yardstick_micros() if cpu_micros else 0.0,
            **own_usage(),
        )
