"""The scripts that make an environment delete nothing."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "scripts/environment.sh"


def make_environment(python, folder):
    code = 'source "$0"; make_environment "$@"'
    return subprocess.run(["bash", "-c", code, SCRIPT, python, folder], capture_output=True)


def test_an_environment_without_a_recent_python_is_refused_and_kept(tmp_path):
    for name in ("pyvenv.cfg", "my_target.py"):
        (tmp_path / name).touch()
    done = make_environment(sys.executable, tmp_path)
    assert (done.returncode, b"move it away" in done.stderr) == (2, True)
    assert sorted(os.listdir(tmp_path)) == ["my_target.py", "pyvenv.cfg"]


def test_a_folder_keeps_its_other_files(tmp_path):
    (tmp_path / "mine").touch()
    assert make_environment(sys.executable, tmp_path).returncode == 0
    assert {"mine", "pyvenv.cfg"} <= set(os.listdir(tmp_path))
