"""Finding a table's header, its delimiter, and the kind of table that it names."""

import csv
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from jaxcluster.workloads.traces.source import Source, excerpt

BLANKS = " "  # as a delimiter: any run of spaces and tabs
DELIMITERS = ("|", ",", ";", "\t")
_SEARCHED = 200  # lines, in which the header or the first row must be
_LONGEST = 20_000  # characters of such a line


@dataclasses.dataclass(frozen=True)
class Layout:
    """A kind of table. A role has the names that its column goes by, best first, with spaces between them."""

    name: str
    needed: Mapping[str, str]
    optional: Mapping[str, str]
    hints: str = ""  # names of columns that are not read, but tell this kind from another
    synonyms: Mapping[str, str] = dataclasses.field(default_factory=dict)  # taken only if no kind fits without them

    def renamed(self, mapped: Mapping[str, str]) -> "Layout":
        """With the user's own names for some roles, which makes those needed."""
        own = {role: key(name) for role, name in mapped.items()}
        optional, synonyms = (
            {r: n for r, n in part.items() if r not in own} for part in (self.optional, self.synonyms)
        )
        return dataclasses.replace(self, needed={**self.needed, **own}, optional=optional, synonyms=synonyms)

    def choices(self, role: str) -> list[str]:
        names = f"{self.needed.get(role) or self.optional[role]} {self.synonyms.get(role, '')}"
        return [key(name) for name in names.split()]

    def find(self, names: Sequence[str]) -> dict[str, int]:
        """The place of each role among a header's names."""
        keys = [key(name) for name in names]
        places = {}
        for role in (*self.needed, *self.optional):
            if found := [choice for choice in self.choices(role) if choice in keys]:
                places[role] = keys.index(found[0])
        return places

    def missing(self, names: Sequence[str]) -> list[str]:
        found = self.find(names)
        lacking = [choices.split() for role, choices in self.needed.items() if role not in found]
        return [f"{best} (or {' or '.join(others)})" if others else best for best, *others in lacking]

    def fit(self, names: Sequence[str]) -> tuple[int, float]:
        """2 if the names have all that is needed, 1 if they do with synonyms, or else 0; and how many are known."""
        own = " ".join([*self.needed.values(), *self.optional.values(), self.hints])
        keys = set(map(key, names))
        known, alike = (keys.intersection(map(key, words.split())) for words in (own, " ".join(self.synonyms.values())))
        count = len(known | alike) - 0.5 * bool(alike - known)  # so that a tie goes to the kind whose names they are
        if not count or self.missing(names):
            return 0, count
        return 1 + all(keys.intersection(map(key, choices.split())) for choices in self.needed.values()), count


@dataclasses.dataclass(frozen=True)
class Header:
    names: Sequence[str]
    delimiter: str
    start: int  # the index of the first line after it
    mapped: Mapping[str, str] = dataclasses.field(default_factory=dict)  # the user's names for roles


@functools.lru_cache(maxsize=4096)
def key(name: str) -> str:
    """What is left of a column's name without case, spaces, punctuation, and a unit of seconds."""
    return re.sub(r"[(\[](s|sec|seconds)[)\]]|_(s|sec|seconds)$|[\W_]", "", name.strip().lower())


def split(line: str, delimiter: str) -> list[str]:
    """One line's cells, with quotes as in CSV."""
    if delimiter == BLANKS:
        return line.split()
    if '"' in line and len(delimiter) == 1:
        return next(csv.reader([line.rstrip("\n")], delimiter=delimiter, skipinitialspace=True))
    return line.rstrip("\n").split(delimiter)


def first_lines(source: Source) -> Iterator[tuple[int, str]]:
    """The lines that a format is told by, with their indices."""
    filled = ((at, line) for at, line in enumerate(source.lines) if line.strip(' \t\n,;|"'))
    return ((at, line) for at, line in itertools.islice(filled, _SEARCHED) if len(line) < _LONGEST)


def find_header(source: Source, layouts: Sequence[Layout]) -> tuple[Header, Layout] | None:
    """The first line with all the columns that a layout needs; failing that, the line that comes nearest."""
    needed = {name for layout in layouts for role in layout.needed for name in layout.choices(role)}
    best: _Reading | None = None
    for at, line in first_lines(source):
        letters = re.sub(r"[\W_]", "", line.lower())
        found = _read_as_header(at, line, layouts) if any(name in letters for name in needed) else None
        if found and (found.complete or best is None or found.rank > best.rank):
            best = found  # of two whole headers in a row, the first is a title that lists the columns
        elif best and best.complete and best.header.delimiter != BLANKS:  # words with spaces between may be a title
            break
    return (best.header, best.layout) if best else None


class _Reading(NamedTuple):
    complete: int
    known: float
    header: Header
    layout: Layout

    @property
    def rank(self) -> tuple[int, float]:
        return self.complete, self.known


def _read_as_header(at: int, line: str, layouts: Sequence[Layout]) -> _Reading | None:
    """With the delimiter and the layout that give the most known names, if that is two or more."""
    first_run = re.search(r"\w([^\w\n]+)", line)
    own = first_run[1].strip(' "') if first_run else ""  # sacct's --delimiter may be anything
    delimiters = dict.fromkeys([own, *DELIMITERS, "" if re.search("[,;|]", line) else BLANKS])
    headers = (Header(split(line.lstrip("# "), mark), mark, at + 1) for mark in delimiters if mark and mark in line)
    readings = (_Reading(*layout.fit(header.names), header, layout) for header in headers for layout in layouts)
    return max((reading for reading in readings if reading.known >= 2), key=lambda reading: reading.rank, default=None)


def assume_header(source: Source, names: Sequence[str]) -> Header | None:
    """For a file without a header: the delimiter that gives most of the first lines these columns."""
    lines = list(first_lines(source))
    runs = (run for _, line in lines[:5] for run in re.findall(r"[^\w\s,.:=/\"()\[\]+-]+", line) if len(run) < 5)

    def fitting(delimiter: str) -> list[int]:
        rows = ((at, split(line, delimiter)) for at, line in lines)
        return [at for at, row in rows if len(row) >= len(names) and not "".join(row[len(names) :]).strip()]

    delimiter = max(
        [*DELIMITERS, *itertools.islice(dict.fromkeys(runs), 20)],
        key=lambda choice: (len(fitting(choice)), len(choice)),
    )
    if not fitting(delimiter):
        return None
    titles = itertools.takewhile(lambda pair: _is_title(pair[1].split(delimiter), names), lines)
    return Header(names, delimiter, max((at + 1 for at, _ in titles), default=0))


def _is_title(cells: list[str], names: Sequence[str]) -> bool:
    """It fills less than half a row, and has at most one time or number; or it is a header with other names."""
    filled = [cell for cell in cells if cell.strip()]
    numbers = sum(cell.strip(' "')[:1].isdigit() for cell in filled)
    renamed = not numbers and not set(map(key, names)) <= set(map(key, filled))
    return renamed or (len(filled) < max(3, len(names) / 2) and numbers < 2)


def require_columns(source: Source, header: Header, layout: Layout, advice: str = "") -> None:
    if missing := layout.missing(header.names):
        found = excerpt(", ".join(name.strip() for name in header.names), 200)
        raise source.error(f"lacks columns of the {layout.name} format: {', '.join(missing)}. It has {found}{advice}")
