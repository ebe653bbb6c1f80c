"""Unmodified pygame programs as games."""

import textwrap

import pytest

from soakd.play.replays import Replay
from tests.play.support import play, read, soakd

BRIEF = "--seeds", 1, "--frames", 200, "--softlock-frames", 120


def pygame_target(folder, body, notes=None):
    head = "import os, pathlib, random, time, pygame\npygame.display.init()\n"
    head += "screen = pygame.display.set_mode((100, 100))\n"
    (folder / "game.py").write_text(head + textwrap.dedent(body))
    if notes:
        (folder / "game.soakd.toml").write_text(textwrap.dedent(notes))
    return f"pygame:{folder / 'game.py'}"


def test_a_pygame_program_gets_virtual_time_seeded_chance_and_a_new_home(tmp_path):
    body = """
        record = pathlib.Path.home() / "record"
        assert not record.exists()
        record.touch()
        random.seed()
        pygame.time.set_timer(pygame.USEREVENT, 60_000)
        began = time.time()
        for minute in range(20):
            time.sleep(60)
            assert len(pygame.event.get(pygame.USEREVENT)) == 1
            screen.fill((random.Random().randrange(256), random.randrange(256), 0))
            pygame.event.clear()
            pygame.display.update()
        assert round(time.time() - began) * 1000 == pygame.time.get_ticks() == 1_200_000
    """
    play(pygame_target(tmp_path, body), tmp_path / "out", *BRIEF, "--frames", 50, "--strict")


def test_a_game_s_own_module_wins_over_one_that_soakd_has_loaded(tmp_path):
    (tmp_path / "compression.py").write_text("def pack(): ...\n")
    body = """
        from compression import pack
        for frame in range(100):
            screen.fill((frame, 0, 0))
            pygame.display.flip()
    """
    play(pygame_target(tmp_path, body), tmp_path / "out", *BRIEF, "--frames", 50, "--strict")


def test_a_click_reaches_a_pygame_program_that_only_waits_for_events(tmp_path):
    body = """
        def main():
            while True:
                event = pygame.event.wait()
                if event.type == pygame.MOUSEBUTTONDOWN and min(event.pos) > 50:
                    assert pygame.mouse.get_pos() != event.pos
        main()
    """
    flags = *BRIEF, "--frames", 2000, "--softlock-frames", 1800, "--minimize", 12
    [finding] = play(pygame_target(tmp_path, body), tmp_path / "out", *flags)["findings"]
    assert finding["signature"] == "panic|main|AssertionError@game.py:main"
    assert finding["confirmed"]


def test_the_file_beside_a_pygame_program_gives_keys_start_up_progress_and_game_over(tmp_path):
    body = """
        while not pygame.key.get_pressed()[pygame.K_F5]:
            pygame.display.flip()
        def main():
            score = 0
            while True:
                assert not any(event.type == pygame.MOUSEMOTION for event in pygame.event.get())
                score += pygame.key.get_pressed()[pygame.K_j] and score < 3
                pygame.display.flip()
        main()
    """
    notes = """
        keys = ["j", "f5"]
        mouse = false
        startup = "1 f5"
        progress = " score"
    """
    target = pygame_target(tmp_path, body, notes)
    [finding] = play(target, tmp_path / "out", *BRIEF, "--frames", 600)["findings"]
    assert (finding["detector"], finding["frames"]) == ("softlock", 3)
    target = pygame_target(tmp_path, body, notes + 'game_over = "score == 3"')
    play(target, tmp_path / "out", *BRIEF, "--strict")


def test_a_mistyped_expression_is_refused_however_short_the_soak(tmp_path, capsys):
    body = """
        for hp in range(500):
            pygame.display.flip()
    """
    target = pygame_target(tmp_path, body, 'values = "dict(hp=(hpp, 0, 5))"')
    play(target, tmp_path / "out", *BRIEF, "--frames", 20, exit_code=2)
    assert "name 'hpp' is not defined" in capsys.readouterr().err
    assert read(tmp_path / "out", "summary.json")["status"] == "failed"
    target = pygame_target(tmp_path, body, 'progress = "1 / (hp - 3)"')
    play(target, tmp_path / "out", *BRIEF, "--frames", 9, "--no-confirm", "--fail-on", "panic")


def test_a_mistyped_expression_ends_a_long_soak_early(tmp_path, monkeypatch):
    monkeypatch.setattr("soakd.play.campaign.UNSEEN_FRAMES_MAX", 30)
    target = pygame_target(tmp_path, "while True: pygame.display.flip()", 'game_over = "lifes"')
    flags = *BRIEF, "--seeds", 50, "--frames", 20, "--no-confirm", "--compare-frames", 0
    assert play(target, tmp_path / "out", *flags, exit_code=2)["runs"] == 2


def test_an_expression_needs_a_value_in_only_one_run(tmp_path):
    body = """
        if random.random() < 0.5:
            hp = 3
        pygame.display.flip()
        pygame.display.flip()
        pygame.display.flip()
    """
    # Python's generator starts with 0.84 for seed 0, and with 0.13 for seed 1.
    target = pygame_target(tmp_path, body, 'values = "dict(hp=(hp, 0, 5))"')
    flags = *BRIEF, "--frames", 2, "--compare-frames", 0, "--strict"
    play(target, tmp_path / "one", *flags, exit_code=2)
    play(target, tmp_path / "two", *flags, "--seeds", 2)


def test_a_replay_whose_expression_has_lost_its_variable_is_stale(tmp_path, capsys):
    replay = Replay(seed=0, signature="value|main|hp", input="9\n")
    (path := tmp_path / "a.toml").write_bytes(replay.encode())
    for name, verdict in (("hp", "fired"), ("health", "stale")):
        body = f"for {name} in range(50): pygame.display.flip()"
        target = pygame_target(tmp_path, body, 'values = "dict(hp=(hp, 0, 5))"')
        assert soakd("replay", path, "--target", target) == 1
        assert capsys.readouterr().out.startswith(verdict)


def test_a_lock_is_not_fixed_by_renaming_what_progress_is_read_from(tmp_path, capsys):
    replay = Replay(seed=0, signature="softlock|main|game", input="9\n")
    (path := tmp_path / "a.toml").write_bytes(replay.encode())
    for name, verdict in (("room", "fired"), ("level", "stale")):
        body = f"""
            {name} = 1
            while True:
                screen.fill((99 * pygame.key.get_pressed()[pygame.K_RIGHT], 0, 0))
                pygame.display.flip()
        """
        target = pygame_target(tmp_path, body, 'progress = "room"\nmouse = false')
        exit_code = soakd("replay", path, "--target", target)
        assert (capsys.readouterr().out.partition(":")[0], exit_code) == (verdict, 1)


def test_a_lock_that_came_before_the_variables_can_be_fixed(tmp_path):
    body = """
        while {is_locked}:
            pygame.display.flip()
        while True:
            screen.fill((99 * pygame.key.get_pressed()[pygame.K_RIGHT], 0, 0))
            pygame.display.flip()
    """
    notes = 'progress = "room"\nmouse = false'
    replay = Replay(seed=0, signature="softlock|main|game", input="1\n")
    (path := tmp_path / "a.toml").write_bytes(replay.encode())
    locked = pygame_target(tmp_path, body.format(is_locked=True), notes)
    assert soakd("reduce", path, "--target", locked, "--output", path) == 0
    mended = pygame_target(tmp_path, body.format(is_locked=False), notes)
    assert soakd("replay", path, "--target", mended) == 0


MENU = """
    from controls import BACK
    is_in_menu, x = False, 0
    while True:
        for event in pygame.event.get(pygame.KEYDOWN):
            if event.key == pygame.K_q:
                raise SystemExit
            is_in_menu = event.key == pygame.K_i or (is_in_menu and event.key != BACK)
        x += not is_in_menu and pygame.key.get_pressed()[pygame.K_RIGHT]
        screen.fill((x % 256, is_in_menu, 0))
        pygame.display.flip()
"""


@pytest.mark.parametrize(("back", "found"), [("K_F2", []), ("KMOD_NONE", ["softlock"])])
def test_keys_come_from_the_source_and_quitting_is_no_way_out(back, found, tmp_path):
    (tmp_path / "controls.py").write_text(f"from pygame import {back} as BACK")
    flags = *BRIEF, "--frames", 1000, "--no-confirm"
    results = play(pygame_target(tmp_path, MENU), tmp_path / "out", *flags)
    assert [finding["detector"] for finding in results["findings"]] == found


def replayed(folder, capsys, body, text, notes='keys = ["a", "lshift", "1"]'):
    """What a replay of this input prints. The program asserts what it sees, and then exits."""
    (path := folder / "a.toml").write_bytes(Replay(seed=0, input=text).encode())
    soakd("replay", path, "--target", pygame_target(folder, body, notes))
    return "".join(capsys.readouterr())


def test_key_events_have_their_scancodes_shifted_text_and_repeats(tmp_path, capsys):
    body = """
        def seen(frames, kind):
            events = []
            for _ in range(frames):
                pygame.display.flip()
                pygame.time.wait(10)
                events += [event for event in pygame.event.get() if event.type == kind]
            return events
        downs = seen(5, pygame.KEYDOWN)
        assert [event.unicode for event in downs] == ["", "A", "!"]
        assert downs[1].scancode == pygame.KSCAN_A
        pygame.key.set_repeat(100, 50)
        # At 0, 100, 150 and 200 ms.
        assert len(seen(22, pygame.KEYDOWN)) == 4
        pygame.key.stop_text_input()
        assert not seen(2, pygame.TEXTINPUT)
        pygame.key.start_text_input()
        assert [event.text for event in seen(2, pygame.TEXTINPUT)] == ["1"]
    """
    text = "1 lshift a\n1 lshift 1\n3\n22 a\n1\n1 1\n1\n1 1\n9\n"
    assert "quiet: nothing fires in 31 frames" in replayed(tmp_path, capsys, body, text)


def test_sound_ends_with_the_frame_and_says_so(tmp_path, capsys):
    body = """
        import io, wave
        pygame.mixer.init()
        with wave.open(minute := io.BytesIO(), "w") as file:
            file.setparams((1, 1, 8000, 0, "NONE", ""))
            file.writeframes(bytes(60 * 8000))
        pygame.mixer.music.load(io.BytesIO(minute.getvalue()))
        pygame.mixer.music.set_endevent(pygame.USEREVENT)
        pygame.mixer.music.play()
        channel = pygame.mixer.Sound(buffer=bytes(10**7)).play()
        channel.set_endevent(pygame.USEREVENT + 1)
        pygame.display.flip()
        assert not channel.get_busy()
        assert len(pygame.event.get([pygame.USEREVENT, pygame.USEREVENT + 1])) == 2
        pygame.mixer.music.play(-1)
        pygame.display.flip()
        assert not pygame.event.get(pygame.USEREVENT)
    """
    assert "quiet: nothing fires in 2 frames" in replayed(tmp_path, capsys, body, "9")


def test_the_clock_and_numpy_behave_as_documented(tmp_path, capsys):
    body = """
        import numpy
        clock = pygame.time.Clock()
        pygame.time.wait(7)
        assert (clock.tick(20), clock.get_rawtime(), time.sleep(0)) == (50, 7, None)
        numpy.random.seed()
        pathlib.Path(__file__).with_name(f"drew-{numpy.random.random()}").touch()
        pygame.display.flip()
    """
    for _ in range(2):
        assert "quiet" in replayed(tmp_path, capsys, body, "9")
    assert len(list(tmp_path.glob("drew-*"))) == 1


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("pygame.quit(); pygame.display.flip()", "fired: panic|main|error@game.py"),
        ("any(pygame.key.get_pressed())", "fired: panic|main|TypeError@game.py"),
        ("pygame.display.set_mode((9, 9), pygame.OPENGL)", "(bad-target)"),
    ],
)
def test_what_pygame_turns_down_is_turned_down(line, words, tmp_path, capsys):
    assert words in replayed(tmp_path, capsys, f"pygame.display.flip(); {line}", "9")


def test_a_renderer_shows_frames_too(tmp_path, capsys):
    body = """
        from pygame._sdl2.video import Renderer, Window
        renderer = Renderer(Window(size=(9, 9)))
        while True:
            renderer.draw_color = "red" if pygame.key.get_pressed()[pygame.K_a] else "blue"
            renderer.clear()
            renderer.present()
    """
    assert "quiet: nothing fires in 9 frames" in replayed(tmp_path, capsys, body, "9")
