"""A history that cannot be proved is refused, with a stable reason and nothing changed."""

import json
import random
import shutil
from contextlib import closing

import pytest

from soakd.cli.main import execute
from soakd.core.errors import Refusal
from soakd.soak import records
from tests.soak.powercut import RecordingDisk
from tests.soak.support import SMALL, contents, intercepting, interrupt, lines, resealed, soak, sql
from tests.soak.test_crash_steps import completed

KINDS = {
    "state.json": records.State,
    "checkpoint.json": records.Checkpoint,
    "cycles.jsonl": records.CycleRecord,
    "operations.jsonl": records.OperationRecord,
    "resources.jsonl": records.ResourceRecord,
}
STATE, CHECKPOINT, CYCLES, OPERATIONS, RESOURCES = KINDS
TURNS = SMALL["actors"] * SMALL["operations_per_actor"]
GONE = object()
FAILED = {"status": "failed", "reason": "runtime-close-failed"}


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    """A finished run of 61 cycles, and what crashes in its last cycle left."""
    root = tmp_path_factory.mktemp("bases")
    finished = root / "finished"
    with closing(RecordingDisk(finished, lambda: completed(finished) >= 60)) as disk:
        soak(finished, hooks=disk.hooks(), cycles=61, **SMALL)

    def last_with(cycles, turns):
        return [
            crash
            for crash in disk.crashes
            if (files := dict(crash.files))
            and json.loads(files[STATE])["lastCompletedCycle"] == 60
            and files[CYCLES].count(b"\n") == cycles
            and files[OPERATIONS].count(b"\n") == turns * TURNS
            and files[OPERATIONS].endswith(b"\n")
            and files[CYCLES].endswith(b"\n")
        ][-1]

    last_with(60, 60).lay_out(root / "unrecorded")
    last_with(60, 61).lay_out(root / "turns-recorded")
    last_with(61, 61).lay_out(root / "recorded")
    return root


def change(name, line=None, /, *, forged=True, **changes):
    """Sets fields, with `a__b` for nested ones."""

    def tamper(path):
        whole = [json.loads((path / name).read_bytes())] if line is None else lines(path / name)
        for dotted, value in changes.items():
            *outer, field = dotted.split("__")
            place = whole[line or 0]
            for step in outer:
                place = place[step]
            if value is GONE:
                del place[field]
            else:
                place[field] = value(place[field]) if callable(value) else value
        encoded = [resealed(f, KINDS[name]) if forged else json.dumps(f).encode() for f in whole]
        (path / name).write_bytes(b"\n".join(encoded) + b"\n")

    return tamper


def rewrite(name, edit):
    return lambda path: (path / name).write_bytes(edit((path / name).read_bytes()))


def reorder(name, edit):
    return rewrite(name, lambda data: b"".join(edit(data.splitlines(keepends=True))))


def remove(name):
    return lambda path: (path / name).unlink()


def link(name):
    def tamper(path):
        outside = path.parent / "outside"
        (path / name).touch()
        (path / name).rename(outside)
        (path / name).symlink_to(outside)

    return tamper


def run_sql(statement):
    return lambda path: sql(path, statement)


def both(*tampers):
    return lambda path: [tamper(path) for tamper in tampers]


def one_more(name):
    return both(reorder(name, lambda rows: [*rows, rows[-1]]), change(name, -1, cycle=62))


def more(count):
    return count + 1


def abort(line, reason, units=1, **changes):
    failures = [{"step": "abort", "reason": reason}] * units
    counts = {"operations__failures": units, "operations__total": TURNS + units}
    return change(CYCLES, line, abort=reason, failures=failures, **counts, **changes)


COPY_ROW = "INSERT INTO soak_tasks (id, title, priority, done) VALUES ('{}', '', 1, 0)"
OLD_ROW, NEW_ROW = "id = 'main0000007'", "id = 'main0000061'"

FINISHED = {
    "no state": (remove(STATE), "state-missing"),
    "half a state": (rewrite(STATE, lambda data: data[:200]), "state-invalid"),
    "a state that is a list": (rewrite(STATE, lambda _: b"[]"), "state-invalid"),
    "a linked state": (link(STATE), "state-invalid"),
    "a later version": (change(STATE, version=2), "state-version"),
    "an unknown field in the state": (change(STATE, extra=1), "state-invalid"),
    "a state without its seed": (change(STATE, seed=GONE), "state-invalid"),
    "a seed out of range": (change(STATE, seed=2**32), "state-invalid"),
    "another seed": (change(STATE, seed=5), "history-gap"),
    "an unknown mode": (change(STATE, mode="remote"), "state-invalid"),
    "no actors": (change(STATE, params__actors=0), "state-invalid"),
    "an unknown table": (change(STATE, params__tables=["users"]), "state-invalid"),
    "a table twice": (change(STATE, params__tables=["soak_tasks"] * 2), "state-invalid"),
    "a negative counter": (change(STATE, probes__ok=-1), "state-invalid"),
    "a fractional cycle": (change(STATE, lastCompletedCycle=1.5), "state-invalid"),
    "an uppercase run id": (change(STATE, runId="soak-ABCDEF"), "run-id-invalid"),
    "a short run id": (change(STATE, runId="soak-abc"), "run-id-invalid"),
    "a long run id": (change(STATE, runId="soak-" + "a" * 33), "run-id-invalid"),
    "a URL as run id": (change(CHECKPOINT, runId="https://x.invalid/d/1"), "run-id-invalid"),
    "another run's marker": (change(CHECKPOINT, runId="soak-abcdef"), "run-id-mismatch"),
    "no marker": (remove(CHECKPOINT), "checkpoint-missing"),
    "half a marker": (rewrite(CHECKPOINT, lambda data: data[:30]), "checkpoint-invalid"),
    "a marker's version": (change(CHECKPOINT, version=0), "checkpoint-version"),
    "a marker's status": (change(CHECKPOINT, status="done"), "checkpoint-invalid"),
    "an old in-flight marker": (
        change(CHECKPOINT, cycle=3, status="in-flight"),
        "checkpoint-stale",
    ),
    "an old completed marker": (change(CHECKPOINT, cycle=60), "checkpoint-stale"),
    "a marker from the future": (change(CHECKPOINT, cycle=62), "checkpoint-ahead"),
    "a failed close": (change(STATE, cleanup=FAILED), "run-failed"),
    "a failed replacement close": (change(STATE, replacementCleanup=FAILED), "run-failed"),
    "a failed finalization": (change(STATE, finalization=FAILED), "run-failed"),
    "operation counters": (change(STATE, operations__ok=more), "counter-mismatch"),
    "probe counters": (change(STATE, probes__ok=more), "counter-mismatch"),
    "convergence counters": (change(STATE, convergence__skipped=more), "counter-mismatch"),
    "row counts": (change(STATE, tableRows__soak_tasks=more), "row-count-mismatch"),
    "time used": (change(STATE, elapsedSeconds=86_000, forged=False), "checksum-mismatch"),
    "no database": (remove("soak.sqlite"), "database-missing"),
    "an empty database": (rewrite("soak.sqlite", lambda _: b""), "database-missing"),
    "a folder for a database": (
        both(remove("soak.sqlite"), lambda path: (path / "soak.sqlite").mkdir()),
        "database-not-regular",
    ),
    "a database of junk": (rewrite("soak.sqlite", lambda _: b"x" * 5000), "database-unreadable"),
    **{
        f"a linked soak.sqlite{suffix}": (link(f"soak.sqlite{suffix}"), "database-not-regular")
        for suffix in ("", "-wal", "-journal", "-shm")
    },
    "a dropped table": (run_sql("DROP TABLE soak_tasks"), "schema-drift"),
    "a dropped column": (run_sql("ALTER TABLE soak_tasks DROP COLUMN tag"), "schema-drift"),
    "a missing row": (run_sql(f"DELETE FROM soak_tasks WHERE {OLD_ROW}"), "row-missing"),
    "a foreign row": (run_sql(COPY_ROW.format("zz")), "row-foreign"),
    "a changed row": (run_sql(f"UPDATE soak_tasks SET title = '!' WHERE {OLD_ROW}"), "row-changed"),
    "an edit that no probe made": (
        run_sql("UPDATE soak_orders SET status = 'human-edit-c10' WHERE id = 'main0000010'"),
        "row-changed",
    ),
    **{
        case: expected
        for name in (CYCLES, OPERATIONS, RESOURCES)
        for case, expected in {
            f"no {name}": (remove(name), "history-missing"),
            f"a linked {name}": (link(name), "history-missing"),
            f"a cut line in {name}": (rewrite(name, lambda d: d[:-9]), "history-invalid"),
            f"junk after {name}": (rewrite(name, lambda d: d + b'{"cy'), "history-invalid"),
            f"junk in {name}": (reorder(name, lambda r: [r[0], b"{\n", *r[1:]]), "history-invalid"),
            f"a gap in {name}": (reorder(name, lambda r: r[:9] + r[10:]), "history-gap"),
            f"a short {name}": (reorder(name, lambda r: r[:-1]), "history-gap"),
            f"a repeat in {name}": (reorder(name, lambda r: r[:10] + r[9:]), "history-duplicate"),
            f"an unknown field in {name}": (change(name, 4, note="x"), "history-invalid"),
            f"a late record in {name}": (one_more(name), "history-out-of-window"),
        }.items()
    },
    "a forged kind": (change(OPERATIONS, 5, kind="scan"), "operation-forged"),
    "a forged table": (change(OPERATIONS, 5, table="soak_customers"), "operation-forged"),
    "an actor too many": (change(OPERATIONS, 5, actor=2), "operation-forged"),
    "a turn too many": (change(OPERATIONS, 5, index=4), "operation-forged"),
    "a failure without a reason": (change(OPERATIONS, 5, status="failed"), "operation-forged"),
    "an uncounted failure": (
        change(OPERATIONS, 5, status="failed", reason="x"),
        "counter-mismatch",
    ),
    "a cycle's counts": (change(CYCLES, 5, operations__total=more), "counter-mismatch"),
    "a cycle's digest": (change(CYCLES, 5, digest="0" * 64), "counter-mismatch"),
    "tables touched": (change(CYCLES, 5, tablesTouched=[]), "tables-forged"),
    "another cycle's convergence": (change(CYCLES, 5, convergence__cycle=1), "convergence-forged"),
    "local convergence": (change(CYCLES, 5, convergence__status="ok"), "convergence-forged"),
    "a local probe that ran": (change(CYCLES, 9, probe={"status": "ok"}), "probe-forged"),
    "a probe left out": (change(CYCLES, 9, probe=GONE), "probe-forged"),
    "a probe out of turn": (change(CYCLES, 8, probe={"status": "skipped"}), "probe-forged"),
    "a reopen left out": (change(CYCLES, 59, reopen=GONE), "reopen-forged"),
    "an ok reopen's counts": (change(CYCLES, 59, reopen__counts__soak_tasks=more), "reopen-forged"),
    "a table's count left out": (
        change(CYCLES, 59, reopen__counts__soak_tasks=GONE),
        "reopen-forged",
    ),
    "an ok reopen's scan": (change(CYCLES, 59, reopen__scan="failed"), "reopen-forged"),
    "a failed reopen without cause": (change(CYCLES, 59, reopen__status="failed"), "reopen-forged"),
    "an abort of unknown extent": (abort(5, "target-lost"), "abort-unprovable"),
    "a reopen abort out of turn": (abort(5, "reopen-cleanup-failed"), "abort-forged"),
    "an abort of two units": (abort(59, "deadline_expired", 2, reopen=GONE), "abort-forged"),
    "a provable abort with turns cut off": (
        both(
            abort(59, "deadline_expired", reopen=GONE),
            reorder(OPERATIONS, lambda rows: rows[: 60 * TURNS - 1] + rows[60 * TURNS :]),
        ),
        "history-gap",
    ),
}
CASES = {
    **{name: ("finished", *case) for name, case in FINISHED.items()},
    "a foreign row in flight": ("unrecorded", run_sql(COPY_ROW.format("zz")), "row-foreign"),
    "a changed row in flight": (
        "unrecorded",
        run_sql(f"UPDATE soak_tasks SET title = '!' WHERE {NEW_ROW}"),
        "row-changed",
    ),
    "later commits without an earlier one": (
        "unrecorded",
        run_sql(f"DELETE FROM soak_orders WHERE {NEW_ROW}"),
        "row-missing",
    ),
    "an old row lost in flight": (
        "unrecorded",
        run_sql(f"DELETE FROM soak_tasks WHERE {OLD_ROW}"),
        "row-missing",
    ),
    "recorded turns without their rows": (
        "turns-recorded",
        lambda path: [
            (path / "soak.sqlite-wal").unlink(),
            soak(path.parent / "sixty", cycles=60, **SMALL),
            shutil.copy(path.parent / "sixty/soak.sqlite", path),
        ],
        "row-missing",
    ),
    "turns in flight that are no prefix": (
        "turns-recorded",
        reorder(OPERATIONS, lambda rows: rows[:-3] + rows[-2:]),
        "history-gap",
    ),
    "a recorded cycle with a row missing": (
        "recorded",
        run_sql("DELETE FROM soak_tasks WHERE id LIKE 'a%c0000061%'"),
        "row-missing",
    ),
    "a recorded cycle with a turn missing": (
        "recorded",
        reorder(OPERATIONS, lambda rows: rows[:-1]),
        "history-gap",
    ),
    "a recorded cycle that was aborted": (
        "recorded",
        abort(-1, "deadline_expired"),
        "abort-unprovable",
    ),
    "a record without its in-flight marker": (
        "recorded",
        change(CHECKPOINT, cycle=60, status="completed"),
        "history-out-of-window",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_tampering_is_refused(bases, tmp_path, capsys, case):
    base, tamper, reason = CASES[case]
    path = shutil.copytree(bases / base, tmp_path / "run")
    tamper(path)
    before = contents(shutil.copytree(path, tmp_path / "copy", symlinks=True))

    assert execute(["run", "--resume", "--output-dir", str(path), "--no-report"]) == 2

    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(f"({reason})")
    assert contents(path) == before


@pytest.mark.parametrize("base", ["finished", "unrecorded", "turns-recorded", "recorded"])
def test_each_base_resumes_when_left_alone(bases, tmp_path, base):
    assert soak(shutil.copytree(bases / base, tmp_path / "run"), resume=True).status == "passed"


def test_a_state_before_its_first_cycle_may_count_no_rows(tmp_path):
    soak(tmp_path, hooks=intercepting("flush", lambda *_: interrupt()), **SMALL)
    change(STATE, tableRows={"soak_tasks": 1})(tmp_path)
    with pytest.raises(Refusal, match="row-count-mismatch"):
        soak(tmp_path, resume=True)


def damaged(data, chance):
    at = chance.randrange(len(data))
    return chance.choice(
        [
            data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :],
            data[:at] + chance.choice(b"0123456789").to_bytes() + data[at + 1 :],
            data[:at] + data[at + chance.randint(1, 300) :],
            data[:at] + chance.randbytes(chance.randint(1, 20)) + data[at:],
            data[:at],
        ]
    )


def meaning(path, name):
    if name == "soak.sqlite":
        return [sql(path, f"SELECT * FROM {t} ORDER BY id") for t in SMALL["tables"].split(",")]
    return lines(path / name) if name.endswith("l") else json.loads((path / name).read_bytes())


@pytest.mark.parametrize("name", [*KINDS, "soak.sqlite"])
def test_random_damage_is_refused_or_harmless(tmp_path, name):
    whole = tmp_path / "whole"
    digest = soak(whole, cycles=3, **SMALL).digest
    chance, refused = random.Random(name), 0
    for attempt in range(40):
        path = shutil.copytree(whole, tmp_path / str(attempt))
        rewrite(name, lambda data: damaged(data, chance))(path)
        as_damaged = shutil.copytree(path, tmp_path / f"{attempt}-damaged")
        try:
            summary = soak(path, resume=True)
        except Refusal:
            refused += 1
        else:
            assert meaning(as_damaged, name) == meaning(whole, name)
            assert (summary.status, summary.digest) == ("passed", digest)
    assert refused >= 10
