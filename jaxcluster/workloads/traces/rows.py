"""Delimited lines as a table."""

import array
import csv
import itertools
import operator
from collections.abc import Callable

from jaxcluster.workloads.traces.header import BLANKS, Header, Layout, key, split
from jaxcluster.workloads.traces.source import Source, excerpt
from jaxcluster.workloads.traces.table import Table

_CHUNK = 200_000  # cells, among which equal text is kept once
_QUOTED_LINES = 200  # that one quoted cell may span
_FILLER = ' \t\n",;|\x00\x1a\u00a0\ufeff'  # all that an empty row has


class Rows:
    """Splits lines as CSV does, except that a stray quote spoils no line but its own."""

    def __init__(self, source: Source, header: Header, layout: Layout) -> None:
        self.source, self.lines, self.layout, self.delimiter = source, source.lines, layout, header.delimiter
        self.titles = {role: header.names[place].strip(' "#') for role, place in layout.find(header.names).items()}
        self.notes: list[str] = []
        self._use(header)

    def read(self) -> Table:
        columns: dict[str, list[str]] = {role: [] for role in self.titles}
        places, broken, first_problem = array.array("q"), 0, None
        lines, at = self.lines, self.header.start
        delimiter, filler = None if self.delimiter == BLANKS else self.delimiter, _FILLER + self.delimiter
        kept: list[str] = []
        while at < len(lines):
            line = lines[at]
            at += 1
            if not line.strip(filler):
                continue
            cells = line.rstrip("\n").split(delimiter)
            if len(cells) != self.width or '"' in line or line[0] == "#" or cells[self.probe] in self.header_words:
                if self._is_no_row(line, at):
                    continue
                cells, used = self.unusual(cells, at - 1)
                if len(cells) != self.width:
                    broken += 1
                    first_problem = first_problem or (at, f"{excerpt(line)} has {len(cells)} fields, not {self.width}")
                    continue
                places.append(at)
                at += used - 1
            else:
                places.append(at)
            kept += self.pick(cells)
            if len(kept) >= _CHUNK:
                _move(kept, columns)
        _move(kept, columns)
        return Table(
            self.source, columns, places, self.titles, self.delimiter, "line", broken, first_problem, self.notes
        )

    def unusual(self, cells: list[str], at: int) -> tuple[list[str], int]:
        """The cells of the row at a line that has quotes or the wrong number of cells, and how many lines it takes."""
        return self.quoted(at) or (cells, 1)

    def quoted(self, at: int) -> tuple[list[str], int] | None:
        if '"' not in self.lines[at] or len(self.delimiter) > 1:
            return None
        following = map(self.lines.__getitem__, range(at, min(at + _QUOTED_LINES, len(self.lines))))
        reader = csv.reader(following, delimiter=self.delimiter, skipinitialspace=True)
        try:
            row = next(reader)
        except csv.Error:  # a cell of more than 128 KB
            return None
        taken = self.lines[at : at + reader.line_num]
        if len(taken) > 1:
            is_open = sum(line.count('"') for line in taken) % 2
            if is_open or all(line.count(self.delimiter) == self.width - 1 for line in taken[:2]):
                return None
        return (row, len(taken)) if len(row) == self.width or len(taken) == 1 else None

    def _use(self, header: Header) -> None:
        places = self.layout.find(header.names)
        self.header, self.width = header, self._width(header)
        self.pick: Callable[[list[str]], tuple[str, ...]] = operator.itemgetter(*map(places.__getitem__, self.titles))
        self.probe = places[next(iter(self.layout.needed))]
        self.header_keys = {key(name) for name in header.names} - {""}
        self.header_words = {case(name) for name in header.names if name for case in (str, str.lower, str.upper)}

    def _width(self, header: Header) -> int:
        """The header's, unless only it or only the rows end in delimiters."""
        sample = itertools.takewhile(lambda line: len(line) < 100_000, self.lines[header.start : header.start + 20])
        rows = [split(line, self.delimiter) for line in sample if line.strip(_FILLER)]
        named = max(place for place, name in enumerate(header.names, 1) if name.strip())
        if len({len(row) for row in rows}) == 1 and len(rows[0]) >= named:
            return len(header.names) if any("".join(row[named:]).strip() for row in rows) else len(rows[0])
        return len(header.names)

    def _is_no_row(self, line: str, after: int) -> bool:
        """Whether the line is a comment, or the header of another export, whose columns then hold."""
        names = line.rstrip("\n").split(None if self.delimiter == BLANKS else self.delimiter)
        if line.startswith("#") and (line.startswith("# ") or len(names) != self.width):
            return True
        if len(names) < 2 or not any(key(name) in self.header_keys for name in names[:2]):
            return False
        if len(self.header_keys.intersection(map(key, names))) < min(3, len(self.header_keys)):
            return False
        places = self.layout.find(names)
        lacking = [title for role, title in self.titles.items() if role not in places]
        if lacking or any(key(names[places[role]]) != key(title) for role, title in self.titles.items()):
            raise self.source.error(f"has a second header, with other columns, at line {after}; split the file there")
        self._use(Header(names, self.delimiter, after))
        return True


def _move(cells: list[str], columns: dict[str, list[str]]) -> None:
    shared: dict[str, str] = {}
    for place, (role, column) in enumerate(columns.items()):
        part = cells[place :: len(columns)]
        column += part if role in ("id", "submit", "start", "end") else map(shared.setdefault, part, part)
    cells.clear()
