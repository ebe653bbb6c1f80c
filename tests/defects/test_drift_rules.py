"""The rules on made-up samples, where a week takes a moment and the noise is seeded."""

import random
from types import SimpleNamespace

import pytest

from soakd.soak.drift.watch import DriftWatch, describe
from soakd.soak.options import DEFAULTS
from soakd.soak.records import Params, ResourceRecord

MB = 10**6


def rows_at(cycle):
    return min(21 * cycle, 6000) + 6 * cycle


def healthy(cycle):
    """About what soakd's own store shows."""
    rows = rows_at(cycle)
    return {
        "cycle": cycle,
        "ts": "",
        "life": 0,
        "uptime_seconds": 0.0,
        "rows": rows,
        "rss_bytes": 46 * MB + 2000 * rows,
        "heap_blocks": 180_000 + 7 * rows,
        "heap_bytes": 10 * MB + 500 * rows,
        "db_bytes": 90 * rows + min(4_200_000, 200_000 * (cycle % 60)),
        "open_files": 15,
        "tasks": 2,
        "threads": 3,
        "external_bytes": 0,
        "cpu_micros": {"create": 130.0, "filtered": 60 + rows / 8},
        "yardstick_micros": 44.0,
    }


def judged(cycles, change=lambda cycle, sample: {}, *, target="builtin", mode="local"):
    params = Params(**DEFAULTS, target=target, lacks=[])
    watch = DriftWatch(SimpleNamespace(params=params, mode=mode, repetition=None))
    for cycle in range(1, cycles + 1):
        sample = healthy(cycle)
        watch.observe(ResourceRecord(**sample | change(cycle, sample)))
    return {check.name: check for check in watch.checks()}


def adding(field, amount):
    return lambda cycle, sample: {field: sample.get(field, 0) + int(amount(cycle))}


def slowing(factor, kinds=("create",)):
    def change(cycle, sample):
        costs = sample["cpu_micros"]
        return {"cpu_micros": costs | {kind: costs[kind] * factor(cycle) for kind in kinds}}

    return change


def leaks(checks):
    return [
        (name, check.leak.subject, check.leak.view, check.leak.cycle)
        for name, check in checks.items()
        if check.result == "failed"
    ]


def results(checks):
    return [check.result for check in checks.values()]


def test_a_check_is_not_run_until_the_cycle_that_it_names():
    short = judged(68)
    assert results(short) == ["not run"] * 5
    assert all("69 cycles" in describe(check, "local") for check in short.values())
    assert results(judged(69)) == ["ok"] * 5
    assert "269 cycles" in describe(judged(268)["memory"], "local")
    assert all(each.views == ["between-reopens", "across-reopens"] for each in judged(269).values())


def test_what_is_not_measured_is_not_run():
    checks = judged(300, lambda cycle, _: {"db_bytes": 0, "cpu_micros": {}}, mode="simulated")
    assert results(checks) == ["ok", "ok", "ok", "not run", "not run"]


@pytest.mark.parametrize(
    ("field", "amount", "check", "view", "cycle"),
    [
        ("heap_bytes", lambda c: 50 * MB * c, "memory", "runaway", 19),
        ("heap_bytes", lambda c: 300_000 * (c % 60), "memory", "between-reopens", 69),
        ("heap_bytes", lambda c: 300_000 * c, "memory", "between-reopens", 69),
        ("heap_bytes", lambda c: 300_000 * (c % 60) * (c > 70), "memory", "between-reopens", 179),
        ("heap_bytes", lambda c: 100_000 * c, "memory", "across-reopens", 269),
        ("heap_blocks", lambda c: 2000 * (c % 60), "memory", "between-reopens", 69),
        ("rss_bytes", lambda c: 300_000 * c, "memory", "across-reopens", 269),
        ("external_bytes", lambda c: 4 * MB * (c % 60), "memory", "between-reopens", 69),
        ("open_files", lambda c: 70 * c, "files", "runaway", 9),
        ("open_files", lambda c: 4 * c, "files", "runaway", 59),
        ("open_files", lambda c: c // 60, "files", "across-reopens", 269),
        ("external_files", lambda c: c % 60, "files", "between-reopens", 69),
        ("tasks", lambda c: c % 60 // 5, "tasks", "between-reopens", 69),
        ("threads", lambda c: c // 60, "tasks", "across-reopens", 269),
        ("external_threads", lambda c: c % 60, "tasks", "between-reopens", 69),
        ("db_bytes", lambda c: 50_000 * c, "database", "across-reopens", 269),
    ],
)
def test_a_leak_is_named_with_the_trend_that_shows_it(field, amount, check, view, cycle):
    assert leaks(judged(300, adding(field, amount))) == [(check, field, view, cycle)]


def test_a_leak_too_slow_for_a_day_shows_in_a_longer_run():
    leak = adding("heap_bytes", lambda cycle: 20_000 * cycle)
    assert leaks(judged(300, leak)) == []
    assert [found[:3] for found in leaks(judged(3000, leak))] == [
        ("memory", "heap_bytes", "across-reopens")
    ]


def test_the_growth_that_is_reported_is_the_leak_s():
    check = judged(120, adding("open_files", lambda cycle: 2 * (cycle % 60)))["files"]
    assert describe(check, "local").startswith("2.00 more open files each cycle")


@pytest.mark.parametrize(
    "amount",
    [
        pytest.param(lambda c: 500 * MB * (c > 95), id="one jump"),
        pytest.param(lambda c: 500 * MB * (c % 60 > 33), id="a jump in every opening"),
        pytest.param(lambda c: 500 * MB * (1 - 0.9 ** (c % 60)), id="a cache that fills"),
        pytest.param(lambda c: 30 * MB * (c % 7), id="garbage between collections"),
        pytest.param(lambda c: 500 * MB * (c % 10 == 9), id="peaks"),
        pytest.param(lambda c: MB * min(c, 60), id="a climb in the first opening only"),
    ],
)
def test_memory_that_does_not_keep_climbing_is_no_leak(amount):
    assert leaks(judged(600, adding("heap_bytes", amount))) == []


def test_a_climb_that_the_reopen_does_not_bear_out_is_not_called_ok_either():
    warm_up = adding("heap_bytes", lambda cycle: MB * min(cycle, 60))
    assert [judged(n, warm_up)["memory"].result for n in (72, 119)] == ["not run", "ok"]


def test_the_caches_and_log_of_an_outside_target_are_allowed_for():
    def change(cycle, sample):
        return {
            "heap_blocks": sample["heap_blocks"] + 4000 * (cycle % 60),
            "db_bytes": sample["db_bytes"] + 20_000 * cycle,
        }

    assert leaks(judged(2000, change, target="sqlalchemy")) == []
    assert [found[0] for found in leaks(judged(2000, change))] == ["memory", "database"]


def test_tombstones_count_as_data_in_a_syncing_run():
    def keeping(rows_per_cycle):
        return lambda cycle, sample: {
            "heap_bytes": sample["heap_bytes"] + 150_000 * cycle,
            "kept_rows": rows_per_cycle * cycle,
        }

    assert leaks(judged(2000, keeping(30), mode="live")) == []
    assert leaks(judged(2000, keeping(0), mode="live")) != []


def test_trends_do_not_reach_from_one_process_to_the_next():
    def change(cycle, sample):
        return {"life": cycle // 65, "open_files": 15 + cycle // 60}

    assert results(judged(600, change)) == ["not run"] * 5


def test_a_slowdown_that_a_reopen_clears_is_caught():
    checks = judged(300, slowing(lambda cycle: 1 + cycle % 60 / 30))
    assert leaks(checks) == [("cpu", "create", "between-reopens", 129)]


@pytest.mark.parametrize(("slowed", "result"), [(3, "failed"), (20, "not run")])
def test_one_opening_convicts_only_where_other_kinds_vouch_for_the_machine(slowed, result):
    def change(cycle, _):
        factors = [1 + cycle % 60 / 30] * slowed + [1] * (20 - slowed)
        return {"cpu_micros": {f"kind{n}": 100 * factor for n, factor in enumerate(factors)}}

    assert judged(72, change)["cpu"].result == result


def test_a_slowdown_that_outruns_the_data_is_caught():
    checks = judged(300, slowing(lambda cycle: 1 + (cycle / 20) ** 2))
    assert leaks(checks) == [("cpu", "create", "across-reopens", 269)]


def test_a_store_that_scans_its_table_for_each_write_is_slow_but_steady():
    assert leaks(judged(3000, slowing(rows_at))) == []


def test_a_machine_that_slows_in_step_with_the_reopens_is_not_the_store():
    def factor(cycle):
        return 1 + cycle % 60 / 10

    def change(cycle, sample):
        return slowing(factor)(cycle, sample) | {"yardstick_micros": 44 * factor(cycle)}

    assert leaks(judged(600, change)) == []


@pytest.mark.parametrize("life_cycles", [10_000, 120], ids=["one process", "many first openings"])
def test_a_noisy_month_raises_no_alarm(life_cycles):
    draw = random.Random(1)
    busy = 1.0

    def change(cycle, sample):
        nonlocal busy
        if draw.random() < 0.05:
            busy = draw.choice((1, 1, 1.5, 2, 3))
        costs = [*sample["cpu_micros"].items(), *((f"kind{n}", 100) for n in range(4))]
        return {
            "life": cycle // life_cycles,
            # The yardstick is left blind to it, as it is to a neighbour that spoils the caches.
            "cpu_micros": {kind: c * busy * draw.lognormvariate(0, 0.5) for kind, c in costs},
            "heap_blocks": sample["heap_blocks"] + draw.randrange(50_000),
            "rss_bytes": sample["rss_bytes"] + int(20 * MB * busy),
            "open_files": 15 + draw.randrange(6),
            "threads": 3 + int(busy),
        }

    assert results(judged(10_000, change)) == ["ok"] * 5
