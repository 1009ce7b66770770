"""Delimited lines as a table."""

import array
import collections
import csv
import operator
import re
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
        self.first_title = re.compile(r"[\W_]*".join(key(self.titles[next(iter(layout.needed))])), re.IGNORECASE)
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
            if len(cells) != self.width or '"' in line or line[0] == "#" or not cells[self.probe][:1].isdigit():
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

    def is_header(self, line: str) -> bool:
        if len(line) > 100_000 or not self.first_title.search(line):
            return False
        return len(set(filter(None, self.keys)).intersection(map(key, split(line, self.delimiter)))) >= 3

    def _use(self, header: Header) -> None:
        places = self.layout.find(header.names)
        self.header, self.width = header, self._width(header)
        self.pick: Callable[[list[str]], tuple[str, ...]] = operator.itemgetter(*map(places.__getitem__, self.titles))
        self.probe = places[next(iter(self.layout.needed))]  # a time, so that a row has a digit there
        self.keys = [key(name) for name in header.names]

    def _width(self, header: Header) -> int:
        """The header's, unless only it or only the rows end in delimiters."""
        sample = [line[:100_000] for line in self.lines[header.start : header.start + 50] if line.strip(_FILLER)]
        rows = [split(line, self.delimiter) for line in sample]
        named = max(place for place, name in enumerate(header.names, 1) if name.strip())
        widths = collections.Counter(len(row) for row in rows if len(row) >= named and not "".join(row[named:]).strip())
        return next((width for width, count in widths.items() if count > len(rows) / 2), len(header.names))

    def _is_no_row(self, line: str, after: int) -> bool:
        """Whether the line is a comment, or the header of another export, whose order of columns then holds."""
        if line.startswith("#") and (line.startswith("# ") or line.count(self.delimiter) != self.width - 1):
            return True
        if not self.is_header(line):
            return False
        names = split(line, self.delimiter)
        places = self.layout.find(names)
        if any(role not in places or key(names[places[role]]) != key(title) for role, title in self.titles.items()):
            raise self.source.error(f"has a second header, with other columns, at line {after}; split the file there")
        self._use(Header(names, self.delimiter, after))
        return True


def _move(cells: list[str], columns: dict[str, list[str]]) -> None:
    shared: dict[str, str] = {}
    for place, (role, column) in enumerate(columns.items()):
        part = cells[place :: len(columns)]
        column += part if role in ("id", "submit", "start", "end") else map(shared.setdefault, part, part)
    cells.clear()
