"""The columns of a file that a reader wants, as text, and their values as arrays."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from jaxcluster.core.errors import UsageError
from jaxcluster.workloads.traces import bulk, cells, dates
from jaxcluster.workloads.traces.cells import BAD, Ambiguous
from jaxcluster.workloads.traces.source import Source, excerpt

_NAMES = ("id", "user", "partition", "node", "qos", "name")  # columns in which 1.5 is no sign of a decimal point
_EARLIEST, _LATEST = 1e8, 1e11  # Unix seconds of 1973 and 5138
_SPREADSHEET_DAYS = (36526, 55153)  # 2000 to 2050
_ZONES = 14 * 3600  # the furthest that a local time is from UTC
_COMPACT_DAYS = (19900101, 20501231)


def begin_with_digits(column: list[str]) -> bool:
    return min(column, default="0") >= "0" and max(column, default="0") < chr(ord("9") + 1)


@dataclasses.dataclass(eq=False)
class Table:
    """Columns go by their role, such as "submit". One that the file lacks reads as missing in every row.

    A missing value is NaN, or "". So is one that does not parse; if it is `needed`, its row is marked as malformed.
    """

    source: Source
    columns: dict[str, list[str]]
    places: Sequence[int]  # each row's line, from 1
    titles: dict[str, str] = dataclasses.field(default_factory=dict)  # what the file calls a column
    delimiter: str = ","
    place_name: str = "line"
    broken: int = 0  # rows that could not be split into columns, and are in none
    first_problem: tuple[int, str] | None = None
    notes: list[str] = dataclasses.field(default_factory=list)
    whole: bool = False  # the format has no fractions, so 3.600 is not taken for one unless another cell shows it

    def __post_init__(self) -> None:
        self.malformed = np.zeros(len(self), bool)
        self.unset: dict[str, np.ndarray] = {}  # by role, the rows whose time is a 0 that stands for none

    def __len__(self) -> int:
        return len(self.places)

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def require(self, role: str, name: str) -> str:
        """The role of an optional column, which the choice of unit makes a needed one."""
        if role not in self:
            raise self.source.error(f"lacks the column {name}, which this unit needs")
        return role

    def text(self, role: str, convert: Callable[[str], str] = cells.clean) -> np.ndarray:
        column = self._column(role)
        if convert is cells.clean and role == "id" and begin_with_digits(column):  # nearly all distinct
            return np.fromiter(map(str.rstrip, column), object, len(column))
        return np.fromiter(map(functools.cache(convert), column), object, len(column))

    def values(self, role: str, parse: Callable[[str], float], kind: str, *, needed: bool = True) -> np.ndarray:
        """`parse` sees each distinct cell once, and gives `BAD` for one that is not of the `kind`."""
        with self._naming_the_cell([role]):
            values = np.fromiter(map(functools.cache(parse), self._column(role)), float, len(self))
        return self._checked(role, values, kind, needed)

    def number(self, cell: str) -> float:
        return cells.number(cell, self._is_decimal)

    def seconds(self, cell: str) -> float:
        return cells.clock(cell, slurm=False) if ":" in cell else self.number(cell)

    def numbers(self, role: str, *, needed: bool = True) -> np.ndarray:
        return self._mostly_whole(role, self.number, "a number", needed)

    def durations(self, role: str, *, needed: bool = True) -> np.ndarray:
        return self._mostly_whole(role, self.seconds, "seconds or [D-]HH:MM:SS", needed)

    def times(self, *roles: str, optional: Sequence[str] = ()) -> list[np.ndarray]:
        """Columns on one clock, of seconds or date-times. After a submit time, a time of 0 is a missing one."""
        column = list(itertools.chain.from_iterable(map(self._column, roles)))
        values, kinds = bulk.read_common(column, dates=True)
        rare = np.flatnonzero(kinds == bulk.OTHER)
        with self._naming_the_cell(roles):
            rare_cells = [column[at] for at in rare.tolist()]
            read = self._rare_times(dict.fromkeys(rare_cells))
            values[rare], kinds[rare] = np.array([read[cell] for cell in rare_cells]).reshape(-1, 2).T
            if roles[0] == "submit":
                self._forget_zeros(roles, *(part.reshape(len(roles), len(self)) for part in (values, kinds)))
            if (is_number := kinds == bulk.NUMBER).any():
                _require_seconds(values[is_number], column[is_number.argmax()])
        needed = np.repeat([role not in optional for role in roles], len(self))
        values[self._on_another_clock(values, kinds, needed)] = BAD
        return [
            self._checked(role, part, "a date-time or seconds", role not in optional)
            for role, part in zip(roles, values.reshape(len(roles), len(self)), strict=True)
        ]

    def reject(self, row: int, problem: str) -> None:
        """Marks a row as malformed."""
        self.malformed[row] = True
        found = (self.places[row], problem)
        self.first_problem = min(self.first_problem or found, found, key=lambda pair: pair[0])

    @property
    def malformed_count(self) -> int:
        return self.broken + int(self.malformed.sum())

    def sift(self, reasons: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict[str, np.ndarray], dict[str, int]]:
        """The rows to use; the others, each under "malformed" or its first reason; and the counts that are not 0."""
        usable, fates = ~self.malformed, {"malformed": self.malformed.copy()}
        for reason, rows in reasons.items():
            fates[reason], usable = usable & rows, usable & ~rows
        counts = {reason: int(rows.sum()) for reason, rows in fates.items()} | {"malformed": self.malformed_count}
        return usable, fates, {reason: count for reason, count in counts.items() if count}

    def example(self) -> str:
        """Where the first malformed row is, and what is wrong with it."""
        return "" if self.first_problem is None else "{} {}: {}".format(self.place_name, *self.first_problem)

    def remarks(self) -> list[str]:
        """What the user should know about the reading of the file."""
        count, rows = self.malformed_count, self.broken + len(self)
        return [f"Malformed rows: {count:,} of {rows:,}. The first is at {self.example()}."] * (count > 0) + self.notes

    def _column(self, role: str) -> list[str]:
        return self.columns.get(role) or [""] * len(self)

    def _cell(self, role: str, row: int) -> str:
        return f"{self.titles.get(role, role)} {excerpt(self.columns[role][row], 60)}"

    def _mostly_whole(self, role: str, parse: Callable[[str], float], kind: str, needed: bool) -> np.ndarray:
        column = self._column(role)
        values, kinds = bulk.read_common(column, dates=False)
        is_whole = kinds == bulk.NUMBER
        with self._naming_the_cell([role]):
            values[~is_whole] = list(map(functools.cache(parse), itertools.compress(column, (~is_whole).tolist())))
        return self._checked(role, values, kind, needed)

    def _checked(self, role: str, values: np.ndarray, kind: str, needed: bool) -> np.ndarray:
        bad = values == BAD
        if needed and bad.any():
            self.malformed |= bad
            self.reject(int(bad.argmax()), f"{self._cell(role, int(bad.argmax()))} is not {kind}")
        elif (ignored := np.flatnonzero(bad & ~self.malformed)).size:
            where = f"{self.place_name} {self.places[ignored[0]]}"
            self.notes.append(
                f"At {where}, {self._cell(role, ignored[0])} is not {kind}; {ignored.size:,} such values are ignored."
            )
        return np.where(bad, np.nan, values)

    @contextlib.contextmanager
    def _naming_the_cell(self, roles: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except Ambiguous as error:
            role = next(role for role in roles if error.cell in self._column(role))
            row = self.columns[role].index(error.cell)
            where = f"{self.source.path}, {self.place_name} {self.places[row]}"
            raise UsageError(f"{where}: {self._cell(role, row)} {error.problem}") from None

    @functools.cached_property
    def _decimal_marks(self) -> set[str]:
        numeric = (set(column) for role, column in self.columns.items() if role not in _NAMES)
        return cells.decimal_marks(itertools.chain.from_iterable(numeric))

    def _is_decimal(self, mark: str) -> bool | None:
        if self._decimal_marks:
            return mark in self._decimal_marks if len(self._decimal_marks) == 1 else None
        return True if mark == "." and self.delimiter != ";" and not self.whole else None

    def _rare_times(self, distinct: Iterable[str]) -> dict[str, tuple[float, int]]:
        """The value and kind of each cell that is not in a common spelling."""
        numbers = {cell: self._time_as_number(cell) for cell in distinct}
        read = {cell: (value, bulk.NUMBER if math.isfinite(value) else bulk.OTHER) for cell, value in numbers.items()}
        spelled = dates.read_dates([cell for cell, value in numbers.items() if value == BAD])
        spelled = {cell: date for cell, date in spelled.items() if date.time != BAD}
        coarse = [cell for cell, date in spelled.items() if not date.has_seconds]
        if len(coarse) > len(spelled) / 2:
            example = excerpt(coarse[0])
            self.notes.append(f"Times such as {example} have no seconds, so what is worked out from them is rounded.")
        return read | {cell: (date.time, bulk.ZONED if date.has_zone else bulk.LOCAL) for cell, date in spelled.items()}

    def _time_as_number(self, cell: str) -> float:
        if ":" in cell or (len(cell) == 14 and cell.isdecimal()):  # the second is YYYYMMDDHHMMSS
            return BAD
        value = self.number(cell)
        if "E+" in cell and value >= _EARLIEST and len(cell) < len("1.234567891E+09"):
            raise Ambiguous(cell, "is a time that a spreadsheet has rounded; give the original file")
        return value

    def _forget_zeros(self, roles: Sequence[str], values: np.ndarray, kinds: np.ndarray) -> None:
        """Also -1, and 1970-01-01. A column of nothing but zeros, beside small times, says nothing of the jobs."""
        dated, later = values[0] >= _EARLIEST, values[0] > 0
        for role, times, kind in zip(roles[1:], values[1:], kinds[1:], strict=True):
            is_number = kind == bulk.NUMBER
            zero = np.where(is_number, later & ((times == 0) | (times == -1)), dated & (abs(times) <= _ZONES))
            self.unset[role] = zero & (dated | (times > 0).any())
            times[zero], kind[zero] = np.nan, bulk.OTHER

    def _on_another_clock(self, values: np.ndarray, kinds: np.ndarray, needed: np.ndarray) -> np.ndarray:
        """Only Unix seconds go with date-times. Where others do, the kind that fewer needed cells have is wrong."""
        is_date = (kinds == bulk.LOCAL) | (kinds == bulk.ZONED)
        if not is_date.any():
            return is_date
        is_unix = (kinds == bulk.NUMBER) & (values >= _EARLIEST) & (values <= _LATEST)
        is_relative = (kinds == bulk.NUMBER) & ~is_unix
        if (kinds == bulk.LOCAL).any() and (is_unix | (kinds == bulk.ZONED)).any():
            others = "are Unix seconds" if is_unix.any() else "have an offset from UTC"
            self.notes.append(f"Some times {others} and some are dates without an offset; those are read as UTC.")
        return is_date if is_relative[needed].sum() >= (is_date | is_unix)[needed].sum() else is_relative


def _require_seconds(numbers: np.ndarray, example: str) -> None:
    if (numbers > _LATEST).sum() > len(numbers) / 2:
        raise Ambiguous(example, "is too large for seconds, and may be milliseconds; give seconds or date-times")
    if _COMPACT_DAYS[0] <= numbers.min() and numbers.max() <= _COMPACT_DAYS[1]:
        month, day = numbers // 100 % 100, numbers % 100
        if np.isin(month, range(1, 13)).all() and np.isin(day, range(1, 32)).all():
            raise Ambiguous(example, "may be seconds, or a date as YYYYMMDD; write dates as YYYY-MM-DD")
    if _SPREADSHEET_DAYS[0] <= numbers.min() and numbers.max() <= _SPREADSHEET_DAYS[1]:
        milliseconds = numbers * 1000
        if (abs(milliseconds - milliseconds.round()) > 1e-3).any():
            raise Ambiguous(
                example,
                "looks like a spreadsheet's count of days; format the column as YYYY-MM-DD HH:MM:SS."
                " If it is in seconds, round them to three decimals",
            )
