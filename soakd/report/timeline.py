"""A store soak's records, read once and in bounded memory, as series over its running time."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from soakd.report.charts import Chart, Marks, Series
from soakd.soak.artifacts import CYCLES, RESOURCES, RunDirectory, Unprovable
from soakd.soak.records import CycleRecord, Leak, ResourceRecord, State

# Google's, for each user, and for reads and for writes alike.
QUOTA_PER_MINUTE = 60
FAILED_CYCLES_MAX = 20
MEGABYTE = 1e6


class Timeline:
    def __init__(self, directory: RunDirectory, state: State, leaks: list[Leak]) -> None:
        self.span_seconds = max(state.elapsed_seconds, 0.001)
        self.reopens, self.resumes = Marks("reopen"), Marks("resume")
        self.failures, self.any_fault = Marks("failure"), Marks("fault")
        self.throttled = Marks("throttled by Sheets")
        self.unavailable = Marks("Sheets unreachable")
        self.faults: dict[str, Marks] = {}
        self.failed_cycles: list[CycleRecord] = []
        # Why the records cannot be trusted, if so.
        self.damage: str | None = None
        self.cycles = self.failed_cycle_count = 0
        self.latency = [Series("median"), Series("95th percentile"), Series("slowest")]
        self.memory = [Series("soakd"), Series("target's process")]
        self.database, self.convergence = Series("size"), Series("until the sheet is right")
        self.handles = [Series("open files"), Series("tasks and threads")]
        # What a drift check saw climbing may be too small to show in any other chart.
        self.leaks = [Series(leak.subject) for leak in leaks]
        self.requests = [Series("reads"), Series("writes")]
        self._state = state
        # Running totals of seconds, reads and writes, from a minute ago until now.
        self._window = deque([(0.0, 0, 0)])
        self._life, self._place = 0, 0.0
        self._read(directory)

    def charts(self) -> Iterator[Chart]:
        for series in self.leaks:
            is_cost = series.name not in ResourceRecord.__struct_fields__
            yield Chart("Drift", "µs" if is_cost else "", [series], note="what kept climbing")
        if self.latency[-1].peak().value:
            note = "ms for an operation, logarithmic"
            yield Chart("Latency", "ms", self.latency, note=note, is_logarithmic=True)
        if self.convergence.last:
            note = "seconds"
            yield Chart("Convergence time", "s", [self.convergence], note=note)
        if self.requests[0].last:
            note, limit = "a minute, cycle by cycle", ("quota", QUOTA_PER_MINUTE)
            yield Chart("Sheets requests", "a minute", self.requests, note=note, limit=limit)
        if self.memory[0].last:
            note = "MB resident" + ", with the emulator" * (self._state.mode == "simulated")
            yield Chart("Memory", "MB", self.memory, note=note)
            if self.database.peak().value:
                yield Chart("Database size", "MB", [self.database], note="MB with its journal")
            yield Chart("Files and tasks", "", self.handles, note="of soakd and the target")

    def lanes(self) -> list[Marks]:
        faults = sorted(self.faults.values(), key=lambda marks: (-marks.count, marks.name))
        return [lane for lane in (*faults, self.throttled, self.unavailable) if lane.count]

    def _read(self, directory: RunDirectory) -> None:
        samples = self._records(directory, RESOURCES, ResourceRecord)
        sample = next(samples, None)
        for record in self._records(directory, CYCLES, CycleRecord):
            place = min(1.0, record.elapsed_seconds / self.span_seconds)
            self._add_cycle(place, record)
            while sample and sample.cycle <= record.cycle:
                self._add_sample(place, sample)
                sample = next(samples, None)
            self.cycles, self._place = self.cycles + 1, place
        self.resumes.add(self._place, max(0, self._state.resumes - self._life))
        if (due := self._state.last_completed_cycle) > self.cycles and not self.damage:
            self.damage = f"{CYCLES} has {self.cycles:,} of the {due:,} cycles"

    def _records[RecordT: (CycleRecord, ResourceRecord)](
        self, directory: RunDirectory, name: str, kind: type[RecordT]
    ) -> Iterator[RecordT]:
        """No further than the state: a running soak goes on appending."""
        try:
            with closing(directory.records(name, kind)) as records:
                for record in islice(records, self._state.last_completed_cycle):
                    if not record.is_intact():
                        self.damage = f"cycle {record.cycle} in {name} fails its checksum"
                    yield record
        except Unprovable as error:
            self.damage = error.message

    def _add_cycle(self, place: float, record: CycleRecord) -> None:
        cycle, latency = record.cycle, record.latency_ms
        for series, ms in zip(self.latency, (latency.p50, latency.p95, latency.max), strict=True):
            series.add(place, ms, cycle)
        if record.reopen:
            self.reopens.add(place)
        if record.operations.failures:
            self.failures.add(place, record.operations.failures)
            self.failed_cycle_count += 1
            if len(self.failed_cycles) < FAILED_CYCLES_MAX:
                self.failed_cycles.append(record)
        if record.convergence and record.convergence.seconds is not None:
            self.convergence.add(place, record.convergence.seconds, cycle)
        if record.unavailable_seconds:
            self.unavailable.add(place)
        for name, count in record.faults.items():
            if count:
                self.faults.setdefault(name, Marks(name)).add(place, count)
                self.any_fault.add(place, count)
        if sheets := record.sheets:
            self.throttled.add(place, sheets.throttled)
            self._add_requests(place, record, sheets.reads, sheets.writes)

    def _add_requests(self, place: float, record: CycleRecord, reads: int, writes: int) -> None:
        """Over at least a minute, as the quota is: a short cycle alone would overstate its rate."""
        window, now = self._window, record.elapsed_seconds
        window.append((now, window[-1][1] + reads, window[-1][2] + writes))
        while now - window[1][0] >= 60:
            window.popleft()
        minutes = max(1.0, (now - window[0][0]) / 60)
        for series, total, before in zip(self.requests, window[-1][1:], window[0][1:], strict=True):
            series.add(place, (total - before) / minutes, record.cycle)

    def _add_sample(self, place: float, sample: ResourceRecord) -> None:
        if sample.life > self._life:
            # The earlier process's last cycle ended where this one's time began.
            self.resumes.add(self._place, sample.life - self._life)
            self._life = sample.life
        self.memory[0].add(place, sample.rss_bytes / MEGABYTE, sample.cycle)
        self.memory[1].add(place, sample.external_bytes / MEGABYTE, sample.cycle)
        self.database.add(place, sample.db_bytes / MEGABYTE, sample.cycle)
        self.handles[0].add(place, sample.open_files + sample.external_files, sample.cycle)
        tasks = sample.tasks + sample.threads + sample.external_threads
        self.handles[1].add(place, tasks, sample.cycle)
        for series in self.leaks:
            value = sample.cpu_micros.get(series.name, getattr(sample, series.name, None))
            if isinstance(value, int | float):
                series.add(place, value, sample.cycle)
