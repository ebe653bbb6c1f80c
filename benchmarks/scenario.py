"""Terminal scenarios against tui-test, which takes the same screenshots and compares nothing.

Both sides run as a new process, and drive one shell program that draws a different full screen of
coloured text at each Enter. Each waits for the screen's last line and saves a PNG; soakd also
compares it with a golden (and, where every pixel is equal, saves the golden's bytes instead of
encoding them again). CPU is user plus system time of the whole process tree, start-up
included, and the figure is the median of interleaved rounds. The two draw with different fonts, so
the PNG sizes are printed too. soakd keeps the emulator's parsed declarations in a cache folder;
"first" is a run that finds it empty, as on a new machine. The last table times one frame
inside the process.

    scripts/bench scenario [--rounds N]
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from PIL import Image

from soakd.core.streams import Stream
from soakd.scenario import pictures
from soakd.scenario.renderer import render
from soakd.scenario.terminal import Terminal

CAPTURES = 10
WORDS = ["open", "close", "buffer", "│", "0x7f3a", "return", "─────", "WARNING", "naïve", "42"]
PROGRAM = 'for n in 0 1 2 3 4 5 6 7 8 9; do cat "$1-$n.vt"; read line; done\n'
PEER = """
import asyncio, sys
from tui_test import TuiTest

async def main(count, columns, rows):
    for number in range(count):
        async with TuiTest.ephemeral() as terminal:
            await terminal.run("sh", "show.sh", f"s{number}", cols=columns, rows=rows)
            for page in range(10):
                await terminal.get_by_text(f"page {page} ends").expect()
                await terminal.screenshot(f"peer-{number}-{page}.png")
                await terminal.press("Enter")

asyncio.run(main(*map(int, sys.argv[1:])))
"""


def page(stream, columns, rows, number):
    lines = []
    for _ in range(rows - 2):
        line, width = "", 0
        while width + len(word := stream.choice(WORDS)) + 1 < columns:
            style = stream.choice(["", "", "", "1", "31", "32", "1;34", "7", "4;36"])
            line, width = f"{line}\x1b[{style}m{word}\x1b[m ", width + len(word) + 1
        lines.append(line)
    return "\x1b[H\x1b[2J" + "\r\n".join([*lines, f"page {number} ends"])


def gradient(columns, rows):
    """The worst case: every cell has its own two colours."""
    cells = (
        f"\x1b[{row + 1};{column + 1}H"
        f"\x1b[38;2;{row};{column % 256};9;48;2;9;{row};{column % 256}m▀"
        for row in range(rows)
        for column in range(columns)
    )
    return "".join(cells)


def prepare(folder, count, columns, rows):
    (folder / "show.sh").write_text(PROGRAM)
    for number in range(count):
        lines = [f"size {columns} {rows}", "timeout 60s", f"spawn sh show.sh s{number}"]
        for index in range(CAPTURES):
            content = page(Stream(1, number, index), columns, rows, index)
            (folder / f"s{number}-{index}.vt").write_text(content, encoding="utf-8")
            lines += [f'wait-for "page {index} ends"', f"capture page-{index}", "key enter"]
        (folder / f"s{number}.scenario").write_text("\n".join(lines))


def measure(command, folder):
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    # Both sides run from compiled bytecode, as installed packages do.
    cache = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / ".bytecode")}
    cache["XDG_CACHE_HOME"] = str(folder / ".cache")
    done = subprocess.run(
        command, cwd=folder, env=os.environ | cache, capture_output=True, text=True
    )
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(done.stderr)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall


def race(count, columns, rows, rounds):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prepare(folder, count, columns, rows)
        commands = {
            "soakd": [sys.executable, "-m", "soakd", "scenario", "."],
            "tui-test": [sys.executable, "-c", PEER, str(count), str(columns), str(rows)],
        }
        measure([*commands["soakd"], "--update"], folder)
        measure([sys.executable, "-c", PEER, "0", "0", "0"], folder)
        samples = {side: [] for side in ("first", *commands)}
        for _ in range(rounds):
            if count == 1:
                shutil.rmtree(folder / ".cache" / "soakd")
                samples["first"].append(measure(commands["soakd"], folder))
            for side, command in commands.items():
                samples[side].append(measure(command, folder))
        print(f"{count} x {CAPTURES} captures at {columns}x{rows}")
        cpu = {}
        for side, png in (("soakd", "out/s0/page-0.png"), ("tui-test", "peer-0-0.png")):
            cpu[side], wall = map(statistics.median, zip(*samples[side], strict=True))
            with Image.open(folder / png) as picture:
                size = f"{picture.width}x{picture.height} px"
            print(f"  {side:<9}{cpu[side]:7.2f} s CPU {wall:7.2f} s wall   {size}")
        if samples["first"]:
            first, wall = map(statistics.median, zip(*samples["first"], strict=True))
            print(f"  {'first':<9}{first:7.2f} s CPU {wall:7.2f} s wall")
        print(f"  soakd takes {cpu['soakd'] / cpu['tui-test']:.2f} of tui-test's CPU")


def time_frames():
    print("one frame, CPU ms        read  render  encode")
    for columns, rows in ((80, 24), (200, 60), (500, 200)):
        for kind in ("text", "gradient"):
            content = (
                page(Stream(2), columns, rows, 0) if kind == "text" else gradient(columns, rows)
            )
            with closing(Terminal(columns, rows)) as terminal:
                samples = []
                for _ in range(9):
                    terminal.feed(content.encode())
                    marks = [time.process_time()]
                    screen = terminal.screen()
                    marks.append(time.process_time())
                    picture = render(screen)
                    marks.append(time.process_time())
                    pictures.encode(picture, screen.text)
                    marks.append(time.process_time())
                    samples.append([(marks[i + 1] - marks[i]) * 1000 for i in range(3)])
            medians = map(statistics.median, zip(*samples, strict=True))
            print(f"  {f'{columns}x{rows} {kind}':<19}" + "".join(f"{m:8.2f}" for m in medians))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    race(20, 80, 24, rounds)
    race(1, 80, 24, rounds)
    race(3, 200, 60, rounds)
    time_frames()


if __name__ == "__main__":
    main()
