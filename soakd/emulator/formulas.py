"""Formulas: operators, references and a few functions. Any other function is `#NAME?`."""

import math
import operator
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from soakd.emulator import a1, grid
from soakd.emulator.book import Book
from soakd.emulator.display import SERIAL_ZERO, shown
from soakd.emulator.entry import numeric
from soakd.emulator.grid import Formula, Plain, Tab
from soakd.emulator.locales import LOCALES, Locale
from soakd.emulator.references import TOKEN

ERROR_TYPES = {
    "#ERROR!": "ERROR",
    "#DIV/0!": "DIVIDE_BY_ZERO",
    "#VALUE!": "VALUE",
    "#REF!": "REF",
    "#NAME?": "NAME",
    "#NUM!": "NUM",
    "#N/A": "N_A",
}
# Loosest first.
_LEVELS = (("=", "<>", "<", ">", "<=", ">="), ("&",), ("+", "-"), ("*", "/"), ("^",))
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": math.pow,
}


class CellError(Exception):
    """A formula's failed result."""

    def __init__(self, sign: str, message: str) -> None:
        self.sign = sign
        self.message = message


type Result = Plain | CellError
type _Operand = Result | list[Result]
_IN_PROGRESS = CellError("#REF!", "Circular dependency detected.")


def locale_of(book: Book) -> Locale:
    return LOCALES[book.properties.locale]


def result(book: Book, tab: Tab, row: int, column: int) -> Result:
    """The cell's effective value."""
    value = tab.rows[row].value(column)
    if not isinstance(value, Formula):
        return value
    key = (tab.id, row, column)
    if key not in book.results:
        book.results[key] = _IN_PROGRESS
        try:
            book.results[key] = _Evaluation(book, tab, row, value.text).run()
        except RecursionError:
            book.results[key] = CellError("#ERROR!", "The formula is too deep for the emulator.")
    found: Result = book.results[key]
    return found


def displayed(book: Book, tab: Tab, row: int, column: int) -> str:
    value = result(book, tab, row, column)
    if isinstance(value, CellError):
        return value.sign
    return shown(value, grid.number_format(tab.rows[row].style(column)), locale_of(book))


def rank(value: Result) -> tuple[int, Any]:
    """The order of sorts and comparisons: numbers, text without its case, booleans, errors."""
    if isinstance(value, CellError):
        return 3, 0
    if isinstance(value, str):
        return 1, value.lower()
    return (2 if isinstance(value, bool) else 0), value


@contextmanager
def _arithmetic() -> Iterator[None]:
    try:
        yield
    except ZeroDivisionError:
        raise CellError("#DIV/0!", "Function DIVIDE parameter 2 cannot be zero.") from None
    except OverflowError, ValueError:
        raise CellError("#NUM!", "The result is not a valid number.") from None


class _Evaluation:
    """Recursive descent that computes as it reads. Errors are values, so that IF can drop one."""

    def __init__(self, book: Book, tab: Tab, row: int, text: str) -> None:
        self.book, self.tab, self.row = book, tab, row
        self.locale = locale_of(book)
        if self.locale.decimal == ",":
            text = re.sub(
                r'"[^"]*"|(?<=[0-9]),(?=[0-9])', lambda m: "." if m[0] == "," else m[0], text
            )
        self.separator = ";" if self.locale.decimal == "," else ","
        self.tokens = [(found.lastgroup, found[0]) for found in TOKEN.finditer(text, 1)][::-1]

    def run(self) -> Result:
        try:
            value = self.expression()
            if self.tokens:
                raise SyntaxError
        except SyntaxError:
            return CellError("#ERROR!", "Formula parse error.")
        return self.attempt(self.single, value)

    def take(self, *marks: str) -> str | None:
        return self.tokens.pop()[1] if self.tokens and self.tokens[-1][1] in marks else None

    def expression(self, level: int = 0) -> _Operand:
        if level == len(_LEVELS):
            return self.signed()
        value = self.expression(level + 1)
        while mark := self.take(*_LEVELS[level]):
            value = self.attempt(self.operate, mark, value, self.expression(level + 1))
        return value

    def signed(self) -> _Operand:
        if mark := self.take("-", "+"):
            value = self.signed()
            return value if mark == "+" else self.attempt(self.operate, "-", 0, value)
        value = self.atom()
        return self.attempt(self.operate, "/", value, 100) if self.take("%") else value

    def atom(self) -> _Operand:
        kind, token = self.tokens.pop() if self.tokens else (None, "")
        if kind == "number":
            return self.attempt(float, token)
        if kind == "text":
            return token[1:-1].replace('""', '"')
        if kind == "error":
            return CellError(token, "Reference does not exist." if token == "#REF!" else "")
        if kind == "name" and self.take("("):
            return self.attempt(self.call, token.upper(), self.arguments())
        if kind == "name" and token.upper() in ("TRUE", "FALSE"):
            return token.upper() == "TRUE"
        if kind in ("name", "reference"):
            return self.cells(token, "#NAME?" if kind == "name" else "#REF!")
        if token == "(" and len(inner := self.arguments()) == 1:
            return inner[0]
        raise SyntaxError

    def arguments(self) -> list[_Operand]:
        if self.take(")"):
            return []
        values = [self.expression()]
        while self.take(self.separator, ";"):
            values.append(self.expression())
        if not self.take(")"):
            raise SyntaxError
        return values

    def cells(self, reference: str, sign: str) -> _Operand:
        if (area := a1.find(self.book, reference, self.tab)) is None:
            return CellError(sign, f"Unknown range name: '{reference}'.")
        tab, box = area.tab, area.tab.clip(area.box)
        rows, columns = range(box.top, box.bottom), range(box.left, box.right)
        return [result(self.book, tab, row, column) for row in rows for column in columns] or [""]

    def attempt(self, compute: Callable[..., Plain], *operands: Any) -> Result:
        try:
            with _arithmetic():
                value = compute(*operands)
                if isinstance(value, float) and not math.isfinite(value):
                    raise OverflowError
        except CellError as error:
            return error.with_traceback(None)
        if isinstance(value, str) and len(value) > grid.CELL_UNITS_MAX:
            return CellError("#VALUE!", "The text result is longer than the limit.")
        return grid.number(value) if isinstance(value, float) else value

    def single(self, operand: _Operand) -> Plain:
        if isinstance(operand, list):
            if len(operand) > 1:
                raise CellError("#VALUE!", "An array value could not be found.")
            operand = operand[0]
        if isinstance(operand, CellError):
            raise operand
        return operand

    def number(self, operand: _Operand) -> float:
        value = self.single(operand) or 0
        if not isinstance(value, str):
            return float(value)
        if parsed := numeric(value.strip(), self.locale):
            return parsed[0]
        raise CellError("#VALUE!", f"'{value}' is a text and cannot be coerced to a number.")

    def text(self, operand: _Operand) -> str:
        return shown(self.single(operand), None, self.locale)

    def operate(self, mark: str, left: _Operand, right: _Operand) -> Any:
        if mark == "&":
            return self.text(left) + self.text(right)
        if mark in _LEVELS[0]:
            return _OPERATORS[mark](rank(self.single(left)), rank(self.single(right)))
        return _OPERATORS[mark](self.number(left), self.number(right))

    def call(self, name: str, arguments: list[_Operand]) -> Plain:
        flat = [each for item in arguments for each in (item if isinstance(item, list) else [item])]
        match name, arguments:
            case "SUM" | "MIN" | "MAX" | "COUNT" | "AVERAGE", [_, *_]:
                numbers = [self.number(each) for each in flat if not isinstance(each, str | bool)]
                if name in ("MIN", "MAX"):
                    return (min if name == "MIN" else max)(numbers, default=0)
                if name == "COUNT":
                    return len(numbers)
                return sum(numbers) / (len(numbers) if name == "AVERAGE" else 1)
            case "CONCATENATE" | "CONCAT", [_, *_]:
                return "".join(map(self.text, flat))
            case "IF", [condition, yes, *no] if len(no) < 2:
                return self.single(yes if self.single(condition) else no[0] if no else False)
            case "UPPER", [text]:
                return self.text(text).upper()
            case "LOWER", [text]:
                return self.text(text).lower()
            case "LEN", [text]:
                return len(self.text(text).encode("utf-16-le")) // 2
            case "ABS", [value]:
                return abs(self.number(value))
            case "NOT", [value]:
                return not self.single(value)
            case "TRUE" | "FALSE", []:
                return name == "TRUE"
            case "ROW", []:
                return self.row + 1
            case "NA", []:
                raise CellError("#N/A", "")
            case "DATE", [_, _, _]:
                year, month, day = (int(self.number(each)) for each in arguments)
                years, month = divmod(month - 1, 12)
                return (datetime(year + years, month + 1, 1) - SERIAL_ZERO).days + day - 1.0
        raise CellError("#NAME?", f"Unknown function: '{name}'.")
