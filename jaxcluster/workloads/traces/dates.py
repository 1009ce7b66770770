"""Date-times in their many spellings, as Unix seconds. One without an offset is read as if it were UTC."""

import datetime
import re
from collections.abc import Collection
from typing import NamedTuple

from jaxcluster.workloads.traces.cells import BAD, Ambiguous, clean

_EPOCH = datetime.datetime(1970, 1, 1)
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:length]: n for n, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, None)}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_TIME = re.compile(
    r"(?:(?<=\d)[t_]|(?<![\d:]))(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?"
    r"\s*(z|utc|gmt)?\s*(?:([+-])(\d\d?):?(\d\d)?)?(?: utc)?"
)
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)[t ]?(\d\d)(\d\d)(\d\d)(z|[+-][\d:]+)?")
_ORDERS = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}  # the places of the year, month and day


class Date(NamedTuple):
    time: float  # or `BAD`
    has_seconds: bool
    has_zone: bool


def read_dates(cells: Collection[str]) -> dict[str, Date]:
    """The cells are all of one file, and settle the order of day and month together."""
    parts = {cell: part for cell in cells if (part := _split(cell))}
    examples: dict[str, str] = {}
    for cell, (day, *_) in parts.items():
        examples.setdefault(day, cell)
    days = _read_days(examples)
    dates = {cell: Date(days[day] + seconds, exact, zoned) for cell, (day, seconds, exact, zoned) in parts.items()}
    return dict.fromkeys(cells, Date(BAD, False, False)) | dates


def _split(cell: str) -> tuple[str, float, bool, bool] | None:
    """The day's text, the seconds after its midnight in UTC, whether it has seconds, and whether it has a zone."""
    text = clean(cell).lower()
    if len(text) > 64:
        return None
    if compact := _COMPACT.fullmatch(text):
        text = compact.expand(r"\1-\2-\3 \4:\5:\6\7")
    if not (match := _TIME.search(text)):
        return text, 0.0, False, False
    hours, minutes, seconds, half, utc, sign, zone_hours, zone_minutes = match.groups()
    hour, minute, second = int(hours), int(minutes), float((seconds or "0").replace(",", "."))
    zone = int(zone_hours or 0) * 3600 + int(zone_minutes or 0) * 60
    if hour > (12 if half else 23) or minute > 59 or second >= 61 or zone > 14 * 3600:
        return None
    if half:
        hour = hour % 12 + 12 * (half == "p")
    since_midnight = hour * 3600 + minute * 60 + second + (zone if sign == "-" else -zone)
    return f"{text[: match.start()]} {text[match.end() :]}", since_midnight, seconds is not None, bool(utc or sign)


def _read_days(examples: dict[str, str]) -> dict[str, float]:
    """The midnight of each day's text. `examples` has a whole cell for each, to show in an error."""
    days, open_order = {}, {}
    for day in examples:
        text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|\bat\b|[年月日]", " ", _WEEKDAY.sub("", day.strip()))
        words = re.findall(r"\d+|[^\W\d]+|[^\s,./-]", text)
        digits = [word for word in words if word.isdecimal()]
        months = [str(_MONTH[word]) for word in words if word in _MONTH]
        if len(words) != 3 or len(digits + months) != 3 or len(months) > 1:
            days[day] = BAD
        elif months:
            days[day] = _midnight([digits[0], months[0], digits[1]], "ymd" if len(digits[0]) == 4 else "dmy")
        elif len(digits[0]) == 4:
            days[day] = _midnight(digits, "ymd")
        else:
            open_order[day] = digits
    return days | _settle(open_order, examples)


def _settle(fields: dict[str, list[str]], examples: dict[str, str]) -> dict[str, float]:
    """Days such as 03/04/2024, in the one order that fits them all."""
    dmy, mdy, ymd = ({day: _midnight(digits, order) for day, digits in fields.items()} for order in _ORDERS)
    fix = "write dates as YYYY-MM-DD"
    if BAD not in ymd.values() and len({d[0] for d in fields.values()}) < len({d[2] for d in fields.values()}):
        raise Ambiguous(examples[next(iter(fields))], f"may have its two-digit year first or last; {fix}")
    day_first = [day for day in fields if mdy[day] == BAD != dmy[day]]
    month_first = [day for day in fields if dmy[day] == BAD != mdy[day]]
    if day_first and month_first:
        other = clean(examples[month_first[0]])
        raise Ambiguous(examples[day_first[0]], f"has the day first, but {other!r} has the month first; {fix}")
    if month_first:
        return mdy
    unsettled = [day for day in fields if dmy[day] != mdy[day] and "." not in day]  # with dots, the day is first
    if unsettled and not day_first:
        raise Ambiguous(examples[unsettled[0]], f"may have the day or the month first, and no row settles it; {fix}")
    return dmy


def _midnight(digits: list[str], order: str) -> float:
    year, month, day = (digits[place] for place in _ORDERS[order])
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return BAD
    century = 0 if len(year) == 4 else 1900 if int(year) >= 70 else 2000
    try:
        return (datetime.datetime(century + int(year), int(month), int(day)) - _EPOCH).total_seconds()
    except ValueError:
        return BAD
