import json

import numpy as np
import pytest
from PIL import Image

from soakd.scenario import imagediff
from soakd.scenario.directives import Mask
from soakd.scenario.terminal import Terminal, native
from soakd.scenario.timeline import Timeline
from tests.scenario.desk import pixels, text_of


def test_the_difference_is_a_root_mean_square_over_what_is_not_masked():
    golden = np.zeros((16, 32, 3), np.uint8)
    actual = golden.copy()
    actual[:, :8] = 51
    assert imagediff.compare(golden, actual)[:2] == pytest.approx((0.1, 0.2))
    assert imagediff.compare(actual, golden, [Mask(0, 1, 1, 3)])[:2] == pytest.approx((0.2, 0.2))
    assert imagediff.compare(golden, actual, [Mask(0, 0, 1, 4)])[:2] == (0, 0)


def test_a_missing_golden_fails_says_how_to_make_it_and_is_not_written(desk):
    result = desk.play("capture a")
    assert result.exit_code == 4
    assert "--update" in result.failures[0].message
    assert desk.output("a.png").exists() and not (desk.folder / "golden").exists()
    assert (desk.folder / "out/.gitignore").read_text() == "*\n"


def test_a_mismatch_is_shown_and_the_scenario_goes_on(desk):
    desk.passes('bytes "cat"\ncapture a\ncapture b')
    before = desk.golden("a").read_bytes()
    result = desk.play('bytes "cut"\ncapture a\nassert-text "dog"\ncapture b')
    assert (result.exit_code, [failure.line for failure in result.failures]) == (4, [4, 5, 6])
    failure = result.failures[0]
    assert "-cat\n+cut" in failure.text_diff
    assert (text_of(failure.golden), text_of(failure.actual)) == ("cat", "cut")
    differs = (pixels(failure.golden) != pixels(failure.actual)).any(axis=2)
    assert ((pixels(failure.diff)[..., 0] == 255) == differs).all()
    assert desk.golden("a").read_bytes() == before


def test_a_pass_clears_the_last_failures_pictures(desk):
    desk.passes("capture a")
    desk.play('bytes "x"\ncapture a')
    assert desk.output("a.diff.png").exists()
    assert desk.play("capture a").exit_code == 0
    assert {path.name for path in desk.output("").iterdir()} == {"a.png", "bench.json"}


def test_an_update_rewrites_only_what_differs_and_excuses_no_assertion(desk):
    desk.passes('capture a\nbytes "1"\ncapture b')
    result = desk.play('capture a\nbytes "2"\ncapture b\nassert-text "3"', update=True)
    assert result.updated == [str(desk.golden("b"))]
    assert [failure.line for failure in result.failures] == [6]


def test_only_pixels_decide_and_one_is_enough(desk):
    desk.passes('bytes "a"\ncapture a')
    stripped = pixels(desk.golden("a"))
    Image.fromarray(stripped).convert("RGBA").save(desk.golden("a"))
    assert desk.play('bytes "a"\ncapture a').exit_code == 0
    stripped[40, 100, 2] += 1
    Image.fromarray(stripped).save(desk.golden("a"))
    assert desk.play('bytes "a"\ncapture a').exit_code == 4


def test_a_change_of_colour_alone_fails_and_says_so(desk):
    desk.passes('bytes "\\e[31ma"\ncapture a')
    [failure] = desk.play('bytes "\\e[32ma"\ncapture a').failures
    assert "the text is the same" in failure.message


def test_another_size_is_a_mismatch_with_a_heat_map(desk):
    desk.passes("capture a")
    [failure] = desk.play("tolerance 1\ncapture a", size="10 5").failures
    assert "10x5" in failure.message and "20x4" in failure.message
    assert pixels(failure.diff).shape == (80, 160, 3)


@pytest.mark.parametrize("length", [0, 20, 120])
def test_a_damaged_golden_is_named_and_an_update_mends_it(desk, length):
    desk.passes("capture a")
    desk.golden("a").write_bytes(desk.golden("a").read_bytes()[:length])
    assert "is damaged" in desk.play("capture a").failures[0].message
    assert desk.passes("capture a").updated


def test_a_cell_golden_pins_its_cell_alone(desk):
    body = 'bytes "{}"\nmask 0 0 1 20\ncapture a\nassert-cell 0 1 cell-matches-golden'
    desk.passes(body.format("ab"))
    assert pixels(desk.golden("a.cell-0-1")).shape == (16, 8, 3)
    assert desk.play(body.format("xb")).exit_code == 0
    assert desk.play(body.format("ax")).exit_code == 4


def test_a_mask_hides_its_cells_until_unmask(desk):
    body = 'bytes "{}"\nmask 0 1 1 2\ncapture a\nunmask\ncapture b'
    desk.passes(body.format("[12]"))
    assert [failure.label for failure in desk.play(body.format("[34]")).failures] == ["b"]
    assert [failure.label for failure in desk.play(body.format("[12)")).failures] == ["a", "b"]


@pytest.mark.parametrize(
    ("tolerance", "exit_code", "shots"),
    [("0", 4, 1), ("0.004", 4, 1), ("0.008", 4, 2), ("0.011", 0, 1), ("0.011 0.05", 4, 2)],
)
def test_a_near_miss_is_captured_once_more(desk, monkeypatch, tolerance, exit_code, shots):
    # One cell in a hundred is off by 10%: an RMSE of 0.01.
    body = 'bytes "\\e[48;2;{0};{0};{0}m "\ntolerance {1}\ncapture a'
    desk.passes(body.format(0, 0), size="20 5")
    taken, shoot = [], Timeline._shoot
    monkeypatch.setattr(Timeline, "_shoot", lambda *given: taken.append(1) or shoot(*given))
    result = desk.play(body.format(26, tolerance), size="20 5")
    assert (result.exit_code, len(taken)) == (exit_code, shots)


def test_a_frame_that_cannot_be_written_is_an_io_error(desk, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("soakd.core.files.Disk.write", fail)
    result = desk.play("capture a\ncapture b")
    assert result.exit_code == 6
    assert "scenario: case: capture a: [Errno 28] No space" in result.headline(result.failures[-1])


def test_a_failure_of_the_terminal_is_a_render_error(desk, monkeypatch):
    monkeypatch.setattr(Terminal, "screen", lambda _: native.check(-1))
    result = desk.play("capture a")
    assert result.exit_code == 6
    assert result.headline(result.failures[0]).startswith("scenario: case: render error: ")


def test_a_link_in_the_output_is_replaced_and_not_followed(desk):
    desk.passes("capture a")
    before = desk.golden("a").read_bytes()
    desk.output("a.png").unlink()
    desk.output("a.png").symlink_to(desk.golden("a"))
    desk.play('bytes "x"\ncapture a')
    assert desk.golden("a").read_bytes() == before


def test_a_burst_of_captures_loses_none(desk):
    desk.passes("\n".join(f'bytes "\\r{n}"\ncapture c{n}' for n in range(100)))
    assert [text_of(desk.golden(f"c{n}")) for n in range(100)] == [str(n) for n in range(100)]


def test_frame_timings_and_the_film_follow_the_blink(desk):
    result = desk.passes('bytes "\\e[1 q"\nsleep 1700', gif=True)
    bench = json.loads(desk.output("bench.json").read_text())
    assert bench["frames"] == len(bench["timings"]) == 4
    assert 0 < bench["frameMs"]["p50"] <= bench["frameMs"]["p99"]
    with Image.open(result.gif) as film:
        lit = [film.seek(n) or np.any(film.convert("RGB")) for n in range(film.n_frames)]
    assert lit == [True, False, True, False]


def test_the_film_holds_every_capture_at_the_largest_size(desk):
    body = 'bytes "\\e[41ma"\ncapture a\nresize 30 2\nbytes "b"\ncapture b\nbytes "c"\ncapture c'
    with Image.open(desk.passes(body, gif=True).gif) as film:
        assert (film.size, film.n_frames) == ((240, 64), 3)
        film.seek(2)
        assert (np.array(film.convert("RGB"))[:32] == pixels(desk.golden("c"))).all()


def test_assert_cell_judges_the_latest_capture_and_a_failure_still_leaves_the_timings(desk):
    body = 'capture a\nbytes "x"\ncapture b\nassert-cell 0 1 cursor-block-at\n'
    result = desk.play(body + "assert-cell 0 0 cursor-block-at", update=True)
    assert [(failure.line, failure.label) for failure in result.failures] == [(7, "b")]
    assert json.loads(desk.output("bench.json").read_text())["frameMs"]["mean"] > 0


@pytest.mark.parametrize(("red", "exit_code"), [(4, 0), (5, 4)])
def test_an_empty_cell_may_be_a_shade_off_the_background(desk, red, exit_code):
    body = f'bytes "\\e[48;2;{red};0;0m "\ncapture a\nassert-cell 0 0 cell-empty'
    assert desk.play(body, update=True).exit_code == exit_code


def test_running_out_of_memory_is_a_render_error(desk, monkeypatch):
    monkeypatch.setattr("soakd.scenario.loop.render", lambda *_: bytearray(2**62))
    assert desk.play("capture a").exit_code == 6
