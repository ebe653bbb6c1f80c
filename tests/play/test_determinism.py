"""The processes that are compared differ in all that a game must not depend on."""

from soakd.play.determinism import _trails_of
from soakd.play.driver import Life
from soakd.play.labels import Setup, Start
from soakd.play.worker import Worker

TARGET = "python:tests.play.games:OrderedByAddress"


def test_each_comparison_gives_objects_other_addresses():
    lives = [Life(Start("main", 0), [])]
    with Worker(TARGET) as worker:
        trails = [worker.call(Setup(TARGET), _trails_of, lives) for _ in range(4)]
    assert len({digest for [[(_, digest)]] in trails}) == 4
