import numpy
import pytest

from soakd.core.errors import Refusal
from soakd.play.demo import load_demo
from soakd.play.labels import Start, all_labels
from soakd.play.probes import looks_frozen, trusted_mark
from soakd.play.protocol import fingerprint, profile_of
from soakd.play.reach import Reach
from soakd.play.session import Session
from tests.play.games import Line, Misshapen, Recorder
from tests.play.support import run, signatures_after, stage_for


def test_a_run_is_a_function_of_its_seed():
    first, again, other = Recorder(), Recorder(), Recorder()
    for game, seed in ((first, 1), (again, 1), (other, 2)):
        run(game, 2000, seed=seed)
    assert first.log == again.log != other.log


def test_a_game_over_is_no_finding_and_the_run_goes_on_with_new_seeds():
    seeds = []

    class Brief(Line):
        def reset(self, scene, seed):
            super().reset(scene, seed)
            seeds.append(seed)

        def at_three(self):
            return True

    played, hits = run(Brief(), 3000, seed=7)
    assert (hits, played.frames, seeds[0]) == ([], 3000, 7)
    assert len(set(seeds)) > played.game_overs > 5


def test_the_healthy_demo_gives_no_finding_in_any_scene():
    for label in all_labels(profile_of(load_demo("")())):
        assert run(load_demo("")(), 4000, label)[1] == []
    assert run(load_demo("")(), 4000, "house+rt@veteran")[1] == []
    assert run(load_demo("")(), 8000, "town", explore=True)[1] == []


class Locked(Line):
    """It stands still until a key is given."""

    key = None

    def reset(self, scene, seed):
        self.x, self.recent = 0, []

    def step(self, pad):
        self.recent = [*self.recent[-99:], pad]
        self.x += self.key is not None and self.recent[-len(self.key) :] == self.key


@pytest.mark.parametrize("key", [[4] * 100, [1, 0, 4], [5]], ids=["hold", "sequence", "chord"])
def test_a_frozen_game_with_a_way_out_is_no_softlock(key):
    game = Locked()
    game.key = key
    assert signatures_after(game, "10", signature="softlock|") == []


def test_a_last_resort_is_pressed_only_to_escape():
    game = Recorder()
    game.last_resorts = ["confirm"]
    run(game, 1000)
    assert max(game.log[:1000]) == 3
    game = Locked()
    game.key, game.last_resorts = [4], ["confirm"]
    assert run(game, 4000)[1] == []


def test_a_frozen_game_with_no_way_out_is_a_softlock_after_one_window():
    played, [hit] = run(Locked(), 20_000)
    assert hit.signature == "softlock|main|game"
    assert 1800 <= played.frames < 2200


def test_standing_still_is_suspect_only_under_three_different_pads():
    session = Session(stage_for(Locked())[0], Start("main", 0), lambda hit: True)
    session.feed([0, 1] * 1000)
    assert not looks_frozen(session)
    session.feed([2])
    assert looks_frozen(session)


@pytest.mark.parametrize(
    ("holder", "location"),
    [
        ("field", "field:immobile@tile(2,0)"),
        ("script", "script@intro:4"),
        ("battle:drain:hp-bar-absorbing", "battle:drain:hp-bar-absorbing"),
    ],
)
def test_a_softlock_is_located_by_what_holds_the_frame(holder, location):
    game = Locked()
    game.holder, game.position = lambda: holder, lambda: (300, 10)
    game.script = lambda: {"pc": "intro:4", "repolled": True}
    found = signatures_after(game, "1", signature="softlock|", softlock_frames=30)
    assert found == [f"softlock|main|{location}"]


def test_an_error_on_entering_a_scene_is_a_tick_error():
    game = Line()
    game.reset = lambda scene, seed: "map 12 is missing"
    assert [hit.signature for hit in run(game, 10)[1]] == ["tick_error|main|map N is missing"]


class Cutscene(Line):
    """It ignores the pad for a while, and a clock keeps its digest moving."""

    deaf_frames = 0

    def reset(self, scene, seed):
        self.x = self.clock = 0

    def step(self, pad):
        self.clock += 1
        super().step(pad if self.clock > self.deaf_frames else 0)

    def digest(self):
        return self.x, self.clock


class WithSnapshots(Cutscene):
    def snapshot(self):
        return self.x, self.clock

    def restore(self, snapshot):
        self.x, self.clock = snapshot


class Forgetful(WithSnapshots):
    def restore(self, snapshot):
        self.x = snapshot[0]


class Aliased(Cutscene):
    def snapshot(self):
        return vars(self).copy()

    def restore(self, snapshot):
        self.__dict__ = snapshot


@pytest.mark.parametrize("kind", [Cutscene, WithSnapshots, Forgetful])
@pytest.mark.parametrize(("deaf_frames", "found"), [(1700, []), (10**6, ["unresponsive"])])
def test_only_a_game_that_stays_deaf_is_unresponsive(kind, deaf_frames, found):
    game = kind()
    game.deaf_frames = deaf_frames
    assert [hit.detector for hit in run(game, 100)[1]] == found


@pytest.mark.parametrize("kind", [Cutscene, WithSnapshots])
def test_a_time_limit_does_not_hide_a_game_that_was_long_stuck(kind):
    class Timed(kind):
        def reset(self, scene, seed):
            super().reset(scene, seed)
            self.deaf_frames = 10**6 * (seed != 0)

        def step(self, pad):
            super().step(pad)
            return self.clock == 6000

    assert run(Timed(), 6000)[1] == []
    assert [hit.detector for hit in run(Timed(), 12_000)[1]] == ["unresponsive"]


@pytest.mark.parametrize(
    ("kind", "is_trusted"), [(WithSnapshots, True), (Forgetful, False), (Aliased, False)]
)
def test_snapshots_are_tested_before_they_are_trusted(kind, is_trusted):
    session = Session(stage_for(kind())[0], Start("main", 0), lambda hit: True)
    session.feed([2] * 5)
    assert (trusted_mark(session).snapshot is not None) == is_trusted
    assert session.game.digest() == (5, 5)


def test_exploring_reaches_what_plain_play_does_not():
    def found(explore):
        return run(load_demo("vault")(), 120_000, "vault", explore=explore)[1]

    [hit] = found(explore=True)
    assert found(explore=False) == []
    text = stage_for(load_demo("")())[0].layout.write_spans(hit.pads)
    assert signatures_after(load_demo("vault")(), text, "vault") == [hit.signature]


def test_a_part_of_the_wrong_shape_is_refused_and_not_blamed_on_the_game():
    with pytest.raises(Refusal, match="values"):
        run(Misshapen(), 10)


def test_fingerprints_ignore_the_order_of_sets_and_dicts_and_refuse_addresses():
    assert fingerprint({"a": {8, 0}, "b": 1}) == fingerprint({"b": 1, "a": {0, 8}})
    assert fingerprint({(1, 2): 2**80}) != fingerprint({(1, 2): 2**81})
    with pytest.raises(Refusal, match="plain data"):
        fingerprint(object())


def test_fingerprints_see_into_dicts_whose_keys_are_not_strings():
    assert fingerprint({(1, 2): {8, 0}, 3: 4}) == fingerprint({3: 4, (1, 2): {0, 8}})
    assert fingerprint({8, 0, None}) == fingerprint({None, 0, 8})
    # The repr of a large array leaves out its middle.
    tiles = numpy.zeros(5000)
    before = fingerprint({(0, 0): tiles})
    tiles[2500] = 1
    assert fingerprint({(0, 0): tiles}) != before


def test_a_check_that_is_a_property_is_refused_and_not_passed_over():
    class Game(Line):
        values = property(lambda self: {"x": (self.x, 0, 1)})

    with pytest.raises(Refusal, match="values must be a method"):
        run(Game(), 10)


def test_a_lone_violation_is_one_finding():
    class Game(Line):
        def violations(self):
            return "bag: too full"

    assert [hit.signature for hit in run(Game(), 10)[1]] == ["value|main|bag"]


def test_distinct_states_are_counted_once_across_runs():
    def reach(numbers):
        return Reach.of(1, {fingerprint(number) for number in numbers})

    assert (reach(range(300)) + reach(range(200, 500))).distinct_states == 500
    many = reach(range(30_000)) + reach(range(20_000, 50_000))
    assert many.distinct_states == pytest.approx(50_000, rel=0.1)
