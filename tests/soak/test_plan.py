"""The workload is what it claims to be."""

from collections import Counter
from itertools import product

from soakd.soak.operations import KINDS
from soakd.soak.plan import TABLE_ROWS_PLATEAU, Planner
from soakd.soak.tables import TABLES


def planner(seed=1, tables=None, actors=4, operations=20):
    return Planner(seed, tables or list(TABLES.values()), actors, operations)


def test_twenty_kinds_are_equally_likely():
    plans = planner()
    kinds = Counter(turn.kind for _ in range(100) for turn in plans.next_cycle().turns)
    assert len(KINDS) == len(kinds) == 20
    assert 320 < min(kinds.values()) <= max(kinds.values()) < 480


def test_actors_change_only_their_own_rows_and_old_ones_too():
    plans, made, ages = planner(), {}, set()
    for cycle in range(30):
        for operation in plans.next_cycle().operations():
            for write in operation.writes:
                key = (operation.table, write.row_id)
                if write.verb == "insert":
                    made[key] = (operation.actor, cycle)
                else:
                    assert made[key][0] == operation.actor
                    ages.add(cycle - made[key][1])
    assert 0 in ages and max(ages) > 15


def test_the_prologue_keeps_one_row_churns_another_and_updates_the_first():
    prologue = planner().next_cycle().prologue
    for table in TABLES:
        writes = [write for each in prologue if each.table == table for write in each.writes]
        main, churn = writes[0].row_id, writes[1].row_id
        assert main != churn
        assert [write[:2] for write in writes] == [
            ("insert", main),
            ("insert", churn),
            ("delete", churn),
            ("update", main),
        ]


def test_each_cycle_scans_and_samples_every_table_and_probes_go_round():
    plans = planner(actors=1, operations=1)
    cycles = [plans.next_cycle() for _ in range(70)]
    kinds = ("scan", "paged", "find_and_count")
    assert {(each.table, each.kind) for each in cycles[0].checks} == set(product(TABLES, kinds))
    probed = {plan.number: plan.edit.table.name for plan in cycles if plan.edit}
    assert probed == dict(zip(range(10, 71, 10), [*TABLES, "soak_customers"], strict=True))


def test_leaving_out_queries_changes_no_write():
    full, replay = planner(), planner()
    for _ in range(12):
        turns = zip(
            full.next_cycle().turns, replay.next_cycle(with_queries=False).turns, strict=True
        )
        assert all((a.kind, a.table, a.writes) == (b.kind, b.table, b.writes) for a, b in turns)
    assert full.rows == replay.rows


def test_queries_use_every_operator():
    plans, operators = planner(), set()
    for _ in range(20):
        for turn in plans.next_cycle().turns:
            for condition in turn.query.where.values() if turn.query else ():
                operators |= condition.keys() if isinstance(condition, dict) else set()
    assert operators == {"eq", "ne", "gt", "gte", "lt", "lte", "in", "nin", "like"}


def test_a_table_stops_growing():
    plans = planner(tables=[TABLES["soak_tasks"]], operations=200)
    for _ in range(30):
        plans.next_cycle(with_queries=False)
    assert 0.8 < len(plans.rows["soak_tasks"]) / TABLE_ROWS_PLATEAU < 1.2
