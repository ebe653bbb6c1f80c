"""Finding the code that a `python:module:factory` or `exec:COMMAND` target names."""

import importlib
import os
import re
import shlex
import sys
from collections.abc import Callable
from typing import Any

from soakd.core.errors import Refusal
from soakd.core.redaction import REDACTED

_ASSIGNMENT = re.compile(r"\w+=")


def load_factory(reference: str) -> Callable[..., Any]:
    """Imports `module:name`, looking in the working directory too."""
    module_name, _, name = reference.partition(":")
    if not module_name or not name:
        raise Refusal("bad-target", "write a Python target as python:module:factory")
    if module_name.endswith(".py") or "/" in module_name:
        module = os.path.basename(module_name).removesuffix(".py")
        hint = f"write python:{module}:{name}, and start in its folder or put that in PYTHONPATH"
        raise Refusal("bad-target", f"a Python target names a module, not a file: {hint}")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        factory = getattr(importlib.import_module(module_name), name)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise Refusal("bad-target", f"cannot load {reference}: {cause}") from None
    if not callable(factory):
        raise Refusal("bad-target", f"{reference} is not a function or a class")
    return factory  # type: ignore[no-any-return]


def split_command(command: str) -> tuple[list[str], dict[str, str]]:
    """The arguments as a shell would split them, and the variables of a leading `env`.

    Those are set without running env, since every user can read a command line. No error repeats
    the command.
    """
    if REDACTED in command:
        problem = f"soakd stored this command with {REDACTED} in place of a secret"
        raise Refusal("bad-target", f"{problem}; give the whole command as the target")
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise Refusal("bad-target", f"cannot split the command: {str(error).lower()}") from None
    if _ASSIGNMENT.match(words[0]):
        raise Refusal("bad-target", "no shell runs the command: write exec:env NAME=value ...")
    # The shell leaves a ~ alone after exec: or inside quotes.
    words = [os.path.expanduser(word) if word.startswith("~/") else word for word in words]
    if words[0] in ("env", "/usr/bin/env"):
        for place, word in enumerate(words[1:], 1):
            if word.startswith("-"):
                break
            if not _ASSIGNMENT.match(word):
                return words[place:], dict(each.split("=", 1) for each in words[1:place])
    return words, {}
