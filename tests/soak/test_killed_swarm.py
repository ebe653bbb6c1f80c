import os
import subprocess
import sys
from contextlib import suppress

import psutil

from tests.daemon.waiting import is_gone, wait_until


def test_a_killed_swarm_leaves_no_worker(tmp_path):
    command = [sys.executable, "-m", "soakd", "swarm", "--seeds=999", "--jobs=1", "--faults=none"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}) as it:
        try:
            wait_until(lambda: any(tmp_path.glob("soakd-swarm-*/*")))
            family = psutil.Process(it.pid).children(recursive=True)
        finally:
            it.kill()
    try:
        assert family
        wait_until(lambda: all(is_gone(process.pid) for process in family), 60)
    finally:
        for process in family:
            with suppress(psutil.Error):
                process.kill()
