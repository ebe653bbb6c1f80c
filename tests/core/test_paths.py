"""What soakd may not read is an error that says so, and is never taken to be absent."""

import os
import shutil
import subprocess
import sys

import pytest

from soakd.core.paths import exists, files_below, is_folder

# Root reads everything, unless it gives that up.
UNPRIVILEGED = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]


def test_what_is_absent(tmp_path):
    (file := tmp_path / "file").touch()
    assert [exists(path) for path in (file, file / "below", tmp_path / "no")] == [
        True,
        False,
        False,
    ]
    assert [is_folder(path) for path in (tmp_path, file, tmp_path / "no")] == [True, False, False]


def test_a_search_is_ordered_and_leaves_out_what_is_hidden(tmp_path):
    for name in ("b/a.x", "z.X", "a.x", "._a.x", ".git/a.x", "a.y"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = [str(path.relative_to(tmp_path)) for path in files_below(tmp_path, ".x")]
    assert found == ["a.x", "z.X", "b/a.x"]


@pytest.mark.skipif(not (os.geteuid() or shutil.which("setpriv")), reason="needs setpriv")
@pytest.mark.parametrize(
    "arguments",
    [
        "status locked/run",
        "report locked/run",
        "run --resume --output-dir locked/run",
        "play demo --resume --output-dir locked/run",
        "regress .",
        "scenario . --update",
    ],
)
def test_a_locked_folder_is_named(tmp_path, arguments):
    (tmp_path / "locked/run").mkdir(parents=True)
    (tmp_path / "open.scenario").write_text("capture a\n")
    (tmp_path / "locked").chmod(0)
    command = [*UNPRIVILEGED, sys.executable, "-m", "soakd", *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    (tmp_path / "locked").chmod(0o700)
    assert done.returncode != 0
    assert "locked" in done.stderr
    assert "Permission denied" in done.stderr
