"""Builds a command's flags from its `Options`."""

import argparse
import inspect
import os
import re
from collections.abc import Callable
from typing import Any, NoReturn

import msgspec

from soakd.core.errors import Refusal
from soakd.core.options import Options, describe, flag_of, nearest, parse_options

# Takes the command's name and its arguments, and gives the exit code.
Command = Callable[[str, list[str]], int]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal("bad-option", message.removeprefix("argument "))


def _whole_number(text: str) -> int:
    if not re.fullmatch(r"-?([0-9]{1,30}|0[xX][0-9a-fA-F]{1,30})", text := text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, in decimal or 0x hex")
    return int(text, 16 if "x" in text.lower() else 10)


def _declare(parser: argparse.ArgumentParser, field: msgspec.structs.FieldInfo) -> None:
    info, description, extra = describe(field.type)
    if field.default and field.default is not msgspec.NODEFAULT:
        description += f" Default: {field.default}."
    text = description.replace("%", "%%")
    if isinstance(info, msgspec.inspect.BoolType):
        parser.add_argument(flag_of(field.name), action="store_true", help=text)
        return
    number_types = {msgspec.inspect.IntType: _whole_number, msgspec.inspect.FloatType: float}
    number: Any = number_types.get(type(info))
    is_list = isinstance(info, msgspec.inspect.ListType)
    metavar = (extra["metavar"] or ("N" if number else "TEXT")).removesuffix("...")
    settings: dict[str, Any] = {"help": text, "metavar": metavar, "type": number}
    if extra["positional"]:
        required, optional = ("+", "*") if is_list else (None, "?")
        parser.add_argument(field.name, nargs=required if field.required else optional, **settings)
    else:
        action = "append" if is_list else "store"
        parser.add_argument(flag_of(field.name), action=action, required=field.required, **settings)


def flags_from[OptionsT: Options](
    kind: type[OptionsT],
) -> Callable[[Callable[[OptionsT], int]], Command]:
    """Turns `def command(options) -> exit code` into a `Command`. Its docstring is the help."""

    def decorate(handler: Callable[[OptionsT], int]) -> Command:
        def command(name: str, arguments: list[str]) -> int:
            parser = _Parser(
                f"soakd {name}", description=inspect.getdoc(handler), allow_abbrev=False
            )
            for field in msgspec.structs.fields(kind):
                _declare(parser, field)
            try:
                values, unknown = parser.parse_known_intermixed_args(arguments)
            except SystemExit:
                # The help was printed.
                return 0
            if unknown := [argument for argument in unknown if argument != "--"]:
                _refuse(unknown[0], list(map(flag_of, kind.__struct_fields__)))
            given = {
                name: value
                for name, value in vars(values).items()
                if value is not None and value is not False and value != []
            }
            for name in ("target", "before"):
                if given.get(name, "").startswith("env:"):
                    given[name] = _from_environment(given[name].removeprefix("env:"))
            return handler(parse_options(kind, given, flags=True))

        return command

    return decorate


def _from_environment(name: str) -> str:
    """A target may hold a secret, and every user can read a command line."""
    if not (target := os.environ.get(name)):
        raise Refusal("bad-target", "write env:NAME, with the name of a variable that is set")
    return target


def _refuse(argument: str, flags: list[str]) -> NoReturn:
    # A value is never repeated: it may be a URL with a password.
    if not argument.startswith("-"):
        raise Refusal("bad-option", "there is an argument too many; --help lists what fits")
    flag = argument.partition("=")[0]
    raise Refusal("bad-option", f"there is no option {flag}{nearest(flag, flags)}")
