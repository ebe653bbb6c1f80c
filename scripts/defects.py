"""Shows what the store soak catches, and that it leaves healthy stores alone.

    python scripts/defects.py table [--seeds 5]  [WORD]   the table of docs/detection.md
    python scripts/defects.py healthy [--runs 50]         counts false drift alarms

Each run is a real one, in a process of its own. Give --jobs more than the machine has cores to
make it busy. The exit code is 1 for a missed defect, a long reduction or a false alarm.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median_high

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from soakd.soak.drift.trends import JUDGED_CYCLES_MIN  # noqa: E402
from tests.defects.drift_defects import DRIFT_CYCLES, DRIFT_DEFECTS  # noqa: E402
from tests.defects.hunt import explained, hunt, without_defect  # noqa: E402
from tests.defects.store_defects import STORE_DEFECTS  # noqa: E402
from tests.defects.sync_defects import SYNC_DEFECTS  # noqa: E402
from tests.node import has_node  # noqa: E402

DEFECTS = STORE_DEFECTS + SYNC_DEFECTS + DRIFT_DEFECTS
OPERATIONS_MAX = 5
# A leak does not depend on the seed, and takes a hundred times as long to find.
DRIFT_SEEDS_MAX = 1

LOCAL = ["--interval-seconds", "0"]
NODE = ["--target", "exec:node examples/stores/node-target.js"]
TINY = ["--actors", "1", "--operations-per-actor", "1"]
# Of each 25 healthy runs, those that are not local ones at the default workload.
VARIANTS = {
    "one actor, one operation": [*LOCAL, *TINY],
    "one table": [*LOCAL, "--tables", "soak_tasks"],
    "16 actors": [*LOCAL, "--actors", "16"],
    "SQLAlchemy": [*LOCAL, "--target", "sqlalchemy:sqlite://"],
    "SQLAlchemy, one actor": [*LOCAL, *TINY, "--target", "sqlalchemy:sqlite://"],
    "plain SQLite": [*LOCAL, "--target", "python:examples.stores.plain_sqlite:Database"],
    "Node": [*LOCAL, *NODE],
    "simulated": ["--simulate", "--interval-seconds", "240"],
    "simulated, all faults": ["--simulate", "--faults", "all", "--interval-seconds", "60"],
}


def catch(task):
    """The cycle, the reason and the operations left by `explain`, or None for a miss."""
    place, seed = task
    defect = DEFECTS[place]
    with tempfile.TemporaryDirectory() as directory:
        caught = hunt(defect, directory, virtual=False, seed=seed)
        if defect in SYNC_DEFECTS and hunt(without_defect(defect), f"{directory}/sound", seed=seed):
            raise AssertionError(f"seed {seed} fails without the defect too: {defect.name}")
        if caught is None or defect not in STORE_DEFECTS:
            return caught and (*caught, None)
        return *caught, len(explained(defect, directory, virtual=False).steps)


def table(arguments) -> bool:
    print("| Defect | Planted in | Usual reason | Cycle: median | worst | Operations |")
    print("|---|---|---|--:|--:|--:|")
    is_good = True
    with multiprocessing.get_context("fork").Pool(arguments.jobs, maxtasksperchild=1) as pool:
        for place, defect in enumerate(DEFECTS):
            if arguments.word not in f"{defect.name} {defect.place}":
                continue
            count = min(arguments.seeds, DRIFT_SEEDS_MAX if defect in DRIFT_DEFECTS else 10**9)
            results = pool.map(catch, [(place, seed) for seed in [None, *range(1, count)]], 1)
            if misses := results.count(None):
                print(f"| {defect.name} | {defect.place} | MISSED {misses} of {count} | | | |")
                is_good = False
                continue
            cycles, reasons, sizes = zip(*results, strict=True)
            size = max(sizes) if defect in STORE_DEFECTS else ""
            is_good &= all(each is None or 0 < each <= OPERATIONS_MAX for each in sizes)
            reason = Counter(reasons).most_common(1)[0][0]
            cells = (
                defect.name,
                defect.place,
                f"`{reason}`",
                median_high(cycles),
                max(cycles),
                size,
            )
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    return is_good


def healthy_run(cycles: int, seed: int) -> str:
    variants = [name for name in VARIANTS if name != "Node" or has_node()]
    name = variants[seed % 25] if seed % 25 < len(variants) else "default"
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "soakd", "run", "--no-report", "--output-dir", directory]
        command += ["--seed", str(seed), "--cycles", str(cycles), *VARIANTS.get(name, LOCAL)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    summary = json.loads(done.stdout or "{}")
    if summary.get("leak"):
        result = "drift alarm"
    elif summary.get("status") == "passed" and summary["cycles"] == cycles:
        is_judged = summary["drift"][0]["result"] == "ok" or cycles < JUDGED_CYCLES_MIN
        result = "passed" if is_judged else "passed, but memory was not judged"
    else:
        result = "failed otherwise"
    print(f"seed {seed}, {name}: {result}", flush=True)
    if result != "passed":
        print(*done.stderr.splitlines()[-4:], sep="\n", flush=True)
    return result


def healthy(arguments) -> bool:
    seeds = arguments.only or range(arguments.runs)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = Counter(pool.map(partial(healthy_run, arguments.cycles), seeds))
    print(
        f"{arguments.cycles} cycles each:", ", ".join(f"{n} {word}" for word, n in results.items())
    )
    return set(results) == {"passed"}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["table", "healthy"])
    parser.add_argument("word", nargs="?", default="", help="only defects with this in their name")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--cycles", type=int, default=DRIFT_CYCLES, help="of each healthy run")
    parser.add_argument("--only", type=int, nargs="+", help="the seeds of the healthy runs to do")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    return 0 if (table if arguments.what == "table" else healthy)(arguments) else 1


if __name__ == "__main__":
    sys.exit(main())
