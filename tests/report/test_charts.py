import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soakd.core import words
from soakd.report import charts
from soakd.report.charts import Chart, Series
from soakd.soak.records import Latency, RequestCounts
from tests.report import support
from tests.report.support import CYCLE_SECONDS, lengthen, report

amounts = st.one_of(st.just(0.0), st.floats(1e-3, 1e12))


def marks(page, name):
    """Where the first chart has them, from 0 to 1000."""
    path = re.search(rf'<path class="{name}" d="([^"]*)"', page)[1]
    return [int(x) for x in re.findall(r"M(\d+)", path)]


def test_a_week_is_small_and_keeps_a_spike_of_one_cycle(originals, tmp_path):
    def spike(record, sample):
        if record.cycle == 504:
            record.latency_ms = Latency(0.2, 2.0, 9000.0)

    page = report(lengthen(originals / "store", tmp_path / "week", 2016, spike))
    assert len(page) < 100_000
    assert "peak 9,000 ms in cycle 504" in support.words(page)
    line = re.search(r'class="series s3" d="M([^"]*)"', page)[1]
    points = [tuple(map(int, point.split(","))) for point in line.split()]
    # A quarter of the way along, and nearly at the top of five decades that end at 10,000.
    assert min(points, key=lambda point: point[1]) == (250, 9)


def test_reopens_resumes_and_faults_are_marked_where_they_happened(originals, tmp_path):
    def events(record, sample):
        sample.life = int(record.cycle > 30)
        record.faults = {"lost-reply": 2 * (record.cycle == 90), "outage": 0}

    page = report(lengthen(originals / "store", tmp_path / "run", 200, events))
    assert marks(page, "reopen") == [300, 600, 900]
    assert marks(page, "resume") == [150]
    assert marks(page, "fault") == [450]
    text = support.words(page)
    for part in ("Latency", "Memory", "Database size", "Convergence time", "Sheets requests"):
        assert part in text
    assert "lost-reply 2" in text
    assert "Faults that never fired: outage" in text


@pytest.mark.parametrize(("seconds", "per_minute"), [(300, 2), (5, 120), (0.001, 300)])
def test_requests_are_counted_by_the_minute_as_the_quota_is(
    originals, tmp_path, seconds, per_minute
):
    def paced(record, sample):
        record.elapsed_seconds *= seconds / CYCLE_SECONDS
        record.sheets = RequestCounts(10, 0, 0)

    page = report(lengthen(originals / "store", tmp_path / "run", 30, paced))
    assert f"reads peak {per_minute} a minute" in support.words(page)


def test_a_leak_is_the_reason_and_has_its_own_chart(originals, tmp_path):
    def leak(record, sample):
        sample.heap_blocks += 20_000 * record.cycle

    path = lengthen(originals / "store", tmp_path / "run", 130, leak)
    text = support.words(report(path))
    assert "The memory check found drift: 20,000 more Python objects each cycle" in text[:250]
    assert "heap_blocks peak" in text


@given(st.lists(amounts, min_size=1, max_size=30), st.integers(1, 60), st.booleans())
def test_every_value_is_inside_the_chart_and_the_extremes_are_kept(values, times, is_logarithmic):
    series, values = Series("any"), values * times
    for cycle, value in enumerate(values):
        series.add(cycle / len(values), value, cycle)
    kept = [sample.value for sample in series.samples]
    assert (min(kept), max(kept), kept[-1]) == (min(values), max(values), values[-1])
    assert len(kept) <= 2 * charts.COLUMNS + 1
    chart = Chart("Any", "", [series], is_logarithmic=is_logarithmic)
    assert all(0 <= chart.percent(value) <= 100 for value in values)


@given(st.floats(1e-3, 1e9))
def test_the_time_axis_has_a_few_different_labels(seconds):
    ticks = charts.time_ticks(seconds)
    assert 1 <= len({tick.label for tick in ticks}) == len(ticks) <= charts.TICKS_MAX + 1
    assert all(0 <= tick.percent <= 100 for tick in ticks)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0 s"), (59.99, "1 min"), (3599.9, "1 h"), (86_460, "24 h 1 min"), (2_592_000, "30 d")],
)
def test_durations_round_into_the_next_unit(seconds, text):
    assert words.duration(seconds) == text
