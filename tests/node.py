import shutil
import subprocess
from functools import cache
from pathlib import Path

NEEDED = int((Path(__file__).parents[1] / ".node-version").read_text())


@cache
def has_node():
    if not shutil.which("node"):
        return False
    version = subprocess.check_output(["node", "--version"], text=True)
    return int(version.removeprefix("v").partition(".")[0]) >= NEEDED
