"""One cell's text as a number or a length of time."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable

BAD = -math.inf  # the value of text that does not parse; a missing value is NaN
_LARGEST = 1e15
_MISSING = frozenset(["", "none", "unknown", "nan", "null", "nat", "na", "n/a", "#n/a", "<na>", "\\n"])
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GAPS = " '\u2019"
_WITH_MARK = {
    mark: re.compile(rf"[+-]?([1-9]\d{{0,2}}([{other}{_GAPS}]\d{{3}})+|\d*)(\{mark}\d*)?([eE][+-]?\d+)?")
    for mark, other in (".,", ",.")
}
_CLOCK = re.compile(r"(?:(\d{1,6})(?:-| days?,? ))?(?:(\d{1,6}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)", re.IGNORECASE)


class Ambiguous(Exception):
    """A cell that can be read in two ways, so that the whole file is refused."""

    def __init__(self, cell: str, problem: str) -> None:
        self.cell, self.problem = cell, problem


def clean(cell: str) -> str:
    """Without the spaces, quotes and text markers that a spreadsheet may add; "" for a missing value."""
    text = (cell if cell.isascii() else unicodedata.normalize("NFKC", cell).strip("\ufeff\u200b")).strip().rstrip("\0")
    if text.endswith('"') and text.startswith(('"', '="')):
        text = text.removeprefix("=")[1:-1].strip()
    return "" if text.lower() in _MISSING else text


def is_total(label: str) -> bool:
    """A spreadsheet's last row of sums would pass for an enormous job."""
    return clean(label).lower().rstrip(":") in ("total", "totals", "grand total", "sum")


def number(cell: str, is_decimal: Callable[[str], bool | None]) -> float:
    """A number with either decimal mark. `is_decimal` says what the mark in 1,234 or 1.234 is, if the file tells."""
    text = clean(cell).removeprefix("'").replace("\u2212", "-")
    if not text:
        return math.nan
    if len(text) > 40:
        return BAD
    if either := _EITHER.fullmatch(text):
        decimal = is_decimal(either[1])
        if decimal is None:
            readings = f"{text.replace(either[1], '')} or {text.replace(',', '.')}"
            raise Ambiguous(cell, f"may be {readings}; write numbers as 1234.5, with commas between columns")
        text = text.replace(either[1], "." if decimal else "")
    elif not _PLAIN.fullmatch(text):
        marks = _marks(text)
        if not marks:
            return BAD
        text = re.sub(rf"[^\d{marks[0]}eE+-]", "", text).replace(",", ".")
    value = float(text)
    return value if abs(value) < _LARGEST else BAD


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell cannot be read without."""
    readings = (_marks(clean(cell)) for cell in cells if "." in cell or "," in cell)
    return {marks for marks in readings if len(marks) == 1}


def _marks(text: str) -> str:
    """The decimal marks with which the text is a number."""
    if len(text) > 40 or not re.match(r"[+-]?[.,]?\d", text):
        return ""
    return "".join(mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(text))


def clock(cell: str, *, slurm: bool) -> float:
    """[D-]HH:MM:SS in seconds. Slurm may leave out the hours; others may mean hours and minutes by that."""
    text = clean(cell)
    if not text:
        return math.nan
    if not (match := _CLOCK.fullmatch(text)):
        return BAD
    days, hours, minutes, seconds = match.groups()
    if hours is None and not slurm:
        raise Ambiguous(cell, "may be hours and minutes, or minutes and seconds; write HH:MM:SS, or seconds")
    return int(days or 0) * 86400 + int(hours or 0) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
