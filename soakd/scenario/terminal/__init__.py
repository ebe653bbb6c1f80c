"""The adapter around Ghostty's terminal emulator. Nothing else touches pyghostty."""

from soakd.scenario.terminal.emulator import Terminal
from soakd.scenario.terminal.native import TerminalError

__all__ = ["Terminal", "TerminalError"]
