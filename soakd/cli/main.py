"""The entry point. It imports only the command that was asked for, to start quickly."""

import importlib
import signal
import sys
import traceback
lazy from importlib.metadata import version

from soakd.core.errors import Refusal, SoakdError, first_leaf
lazy from soakd.core.options import nearest

EXIT_INTERNAL = 70

# Each names the module `soakd.cli.<name>`, whose `command` returns the exit code.
COMMANDS = {
    "run": "Soak a store, locally, against Google Sheets or in simulation.",
    "verify": "Check a finished run against the acceptance criteria.",
    "explain": "Repeat a run's failure and reduce it to what matters.",
    "swarm": "Run many short simulations, each with its own faults.",
    "check-target": "Check a store adapter against the target contract.",
    "doctor": "Check the key, the sharing and the API behaviour that sync relies on.",
    "emulator": "Serve a Google Sheets emulator on loopback.",
    "play": "Soak a game with random play.",
    "replay": "Play a replay file and say whether its finding fires.",
    "reduce": "Shorten a replay file.",
    "regress": "Check a folder of open and fixed replays.",
    "merge": "Join the findings of several frame soaks.",
    "scenario": "Run terminal scenarios against their goldens.",
    "serve": "Run the jobs of a config file, unattended.",
    "status": "Show the progress of a run or a daemon.",
    "report": "Write report.html for an output directory.",
}


def _usage() -> str:
    lines = "".join(f"  {name:<14}{summary}\n" for name, summary in COMMANDS.items())
    return f"Usage: soakd COMMAND [OPTIONS]\n\n{lines}\nsoakd COMMAND --help lists its options."


def _dispatch(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(_usage())
        return 0 if arguments else Refusal.exit_code
    name = arguments[0]
    if name == "--version":
        print("soakd", version("soakd"))
        return 0
    if name not in COMMANDS:
        raise Refusal("bad-option", f"there is no command {name}{nearest(name, COMMANDS)}")
    module = importlib.import_module(f"soakd.cli.{name.replace('-', '_')}")
    return int(module.command(name, arguments[1:]))


def execute(arguments: list[str]) -> int:
    """Runs one command line and gives its exit code."""
    try:
        return _dispatch(arguments)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as caught:
        error = first_leaf(caught)
        if isinstance(error, SoakdError):
            print(f"soakd: {error}", file=sys.stderr)
            return error.exit_code
        if isinstance(error, OSError) and error.strerror:
            place = f"{error.filename}: " if error.filename else ""
            print(f"soakd: {place}{error.strerror} (io-error)", file=sys.stderr)
            return 1
        traceback.print_exc()
        print("soakd: this is a fault in soakd itself (internal-error)", file=sys.stderr)
        return EXIT_INTERNAL


def main() -> None:
    sys.exit(execute(sys.argv[1:]))
