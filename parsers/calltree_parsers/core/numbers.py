"""Numbers and times as tools print them, and as a locale writes them: `1,234.5`, `1.234,5`, `1 234,5`, `1’234.5`."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from math import isfinite, nan

from calltree_parsers.core.errors import ParseError, quoted

NUMBER = r"(?>[-+]?(?:\d+(?:\.\d*|)|\.\d+)(?:[eE][-+]?\d+|))"
"""A decimal number. It never backtracks. Python matches `(?:x|)` in much less time than `(?:x)?`."""

_SPELLINGS = {
    "1e-9": "ns nsec nsecs nanosecond nanoseconds",
    "1e-6": "us µs μs usec usecs microsecond microseconds",
    "1e-3": "ms msec msecs millis millisecond milliseconds",
    "1": "s sec secs second seconds",
    "60": "min mins minute minutes",
    "3600": "h hr hrs hour hours",
}
_FACTORS = {word: Decimal(factor) for factor, words in _SPELLINGS.items() for word in words.split()}
_EXPONENTS = {word: factor[1:] for factor, words in _SPELLINGS.items() if factor[0] == "1" for word in words.split()}
SECONDS_PER = {word: float(factor) for word, factor in _FACTORS.items()}
UNIT = "(?:" + "|".join(sorted(SECONDS_PER, key=len, reverse=True)) + ")"
"""Any spelling of a unit of time."""
SPACERS = " \u202f\u2009'’"
"""Marks that stand between groups of digits and never before a fraction."""
NUMERAL = rf"(?>[-+]?[.,]?\d+(?:[.,{SPACERS[1:]}]\d+| \d{{3}}(?!\d))*(?:[eE][-+]?\d+)?)"
"""A number in any of these spellings. It never backtracks."""

_OTHER = {".": ",", ",": "."}
EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPELLING = {
    mark: re.compile(
        rf"(?>[-+]?(?:[1-9]\d{{0,2}}+(?>(?:[{other}{SPACERS}]\d{{2,3}})+)(?<=\d{{3}})|\d*)"
        rf"(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?)"
    )
    for mark, other in _OTHER.items()
}
_MISSPELT_LINE = {mark: re.compile(rf"\n(?!{spelling.pattern}(?:\n|\Z))") for mark, spelling in _SPELLING.items()}
_TO_PLAIN = {mark: str.maketrans(mark, ".", other + SPACERS) for mark, other in _OTHER.items()}


def number(text: str, line: int | None = None) -> float:
    """A finite number. Unlike `float`, it refuses `nan` and `inf`, and raises `ParseError`."""
    try:
        value = float(text)
    except ValueError:
        value = nan
    if not isfinite(value):
        raise ParseError(f"{quoted(text)} is not a number", line)
    return value


def not_negative(text: str, line: int | None = None) -> float:
    """A number that a tool found by subtraction, which may have left it just below zero."""
    return max(number(text, line), 0.0)


def seconds(text: str, unit: str, line: int | None = None) -> float:
    """A printed number of `unit`s in seconds, rounded once, so that `12.031` ms is exactly 0.012031."""
    try:
        if isfinite(value := float(text + _EXPONENTS[unit])):
            return value
    except (KeyError, ValueError):
        pass  # Minutes and hours, an unusual spelling, or a number with an exponent of its own.
    return float(Decimal(repr(number(text, line))) * _factor(unit, line))


def seconds_per(unit: str, line: int | None = None) -> float:
    return SECONDS_PER.get(unit) or float(_factor(unit, line))


def in_seconds(values: Iterable[float], factor: float) -> list[float]:
    """Dividing by a whole number rounds once, so that 17197 microseconds are exactly 0.017197."""
    if factor >= 1:
        return [value * factor for value in values]
    per_second = round(1 / factor)
    return [value / per_second for value in values]


def _factor(unit: str, line: int | None) -> Decimal:
    factor = _FACTORS.get(unit) or _FACTORS.get(unit.lower().rstrip("."))
    if factor is None:
        raise ParseError(f"{quoted(unit)} is not a unit of time", line)
    return factor


def decimal_mark(
    cells: Iterable[tuple[int | None, str]], given: str | None, *, points_are_decimal: bool = False
) -> str:
    """The decimal mark of a table, from the first of its numbers that shows it. Each comes with its line.

    Where all are like `1.200`, that is an error, unless `points_are_decimal`, as they are between commas.
    """
    if given:
        return given
    doubtful = None
    for line, text in cells:
        last = max(text.rfind("."), text.rfind(","))
        if last < 0:
            continue
        if not EITHER_WAY.fullmatch(text):
            return _OTHER[text[last]] if text.count(text[last]) > 1 else text[last]
        if not doubtful and not (points_are_decimal and text[last] == "."):
            doubtful = line, text, text[last]
    if doubtful is None:
        return "."
    line, text, mark = doubtful
    raise ParseError(
        f"{quoted(text)} may be {text.replace(mark, '')} or a number with three decimals, and no other number shows "
        f"which; give the decimal mark with --decimal '{mark}' or --decimal '{_OTHER[mark]}'",
        line,
    )


def plain(text: str, mark: str, line: int | None = None) -> str:
    """The number without groups and with a decimal point."""
    if text.isdecimal() or (mark == "." and text.replace(".", "", 1).isdecimal()):
        return text
    if not _SPELLING[mark].fullmatch(text) or not text.lstrip("+-" + mark)[:1].isdecimal():
        raise ParseError(f"{quoted(text)} is not a number with the decimal mark {mark!r}", line)
    return text.translate(_TO_PLAIN[mark])


def plain_column(texts: list[str], mark: str, lines: list[int]) -> list[str]:
    """`plain` for many numbers at once. An empty cell stays empty."""
    column = "\n".join(texts)
    if not _MISSPELT_LINE[mark].search("\n" + column) and column.count("\n") == len(texts) - 1:
        return column.translate(_TO_PLAIN[mark]).split("\n")
    return [text and plain(text, mark, line) for text, line in zip(texts, lines, strict=True)]


def last_place(text: str) -> float:
    """What one in the last printed digit of a plain number is worth."""
    digits, _, exponent = text.lower().partition("e")
    return _place(len(digits.partition(".")[2]), exponent)


@lru_cache(256)
def _place(decimals: int, exponent: str) -> float:
    return float(f"0.{'0' * decimals}1e{exponent or 0}") * 10
