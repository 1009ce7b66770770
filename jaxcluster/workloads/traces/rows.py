"""Delimited lines as a table."""

import array
import collections
import csv
import itertools
import re

from jaxcluster.workloads.traces.header import BLANKS, Header, Layout, key, split
from jaxcluster.workloads.traces.source import Source, excerpt
from jaxcluster.workloads.traces.table import Table, begin_with_digits

_BLOCK = 256  # lines that are split at once
_DISTINCT = ("id", "submit", "eligible", "start", "end", "elapsed", "duration")  # elsewhere, text is kept once
_QUOTED_LINES = 200  # that one quoted cell may span
_FILLER = ' \t\n",;|`=+-\x00\x1a\u00a0\ufeff'  # all that an empty row or a ruled line has


class Rows:
    """Splits lines as CSV does, except that a stray quote spoils no line but its own."""

    names_may_repeat = False
    may_vanish: tuple[str, ...] = ()  # the roles that one of several joined exports can lack

    def __init__(self, source: Source, header: Header, layout: Layout) -> None:
        layout = layout.renamed(header.mapped)
        self.source, self.lines, self.layout, self.delimiter = source, source.lines, layout, header.delimiter
        self.titles = {role: header.names[place].strip(' "#') for role, place in layout.find(header.names).items()}
        self.notes: list[str] = []
        self.probe_word = [*re.findall(r"[a-z]+", self.titles[next(iter(layout.needed))].lower()), ""][0]
        self.counts = list(map(str.count, self.lines, itertools.repeat(self.delimiter)))  # of delimiters
        self.columns: dict[str, list[str]] = {role: [] for role in self.titles}
        self.shared: dict[str, str] = {}
        self.line_numbers = array.array("q")
        self.broken = 0
        self.first_problem: tuple[int, str] | None = None
        self.use(header)
        if not self.names_may_repeat:
            repeated = [title for title in self.titles.values() if self.keys.count(key(title)) > 1]
            self.notes += [f"Several columns are named {title}; the first is read." for title in repeated]

    def read(self) -> Table:
        at = self.header.start
        while at < len(self.lines):
            usual = itertools.takewhile((self.width - 1).__eq__, self.counts[at : at + _BLOCK])
            after = at + len(list(usual))
            at = after if self._read_block(at, after) else self._read_singly(at, max(after, at + 1))
        return Table(
            self.source,
            self.columns,
            self.line_numbers,
            self.titles,
            self.delimiter,
            broken=self.broken,
            first_problem=self.first_problem,
            notes=self.notes,
        )

    def _read_block(self, at: int, after: int) -> bool:
        """Keeps lines that have the right number of delimiters, unless one of them needs a closer look."""
        text = "".join(self.lines[at:after])
        if not text or self.delimiter == BLANKS or '"' in text or text[0] == "#" or "\n#" in text:
            return False
        cells = text.removesuffix("\n").replace("\n", self.delimiter).split(self.delimiter)
        if len(cells) != (after - at) * self.width or not begin_with_digits(cells[self.probe :: self.width]):
            return False
        self._keep(cells)
        self.line_numbers.extend(range(at + 1, after + 1))
        return True

    def _read_singly(self, at: int, after: int) -> int:
        """Gives the index of the next line, which is past `after` if the last row goes on."""
        kept: list[str] = []
        while at < after:
            line, used = self.lines[at], 1
            if self.is_header(line) and not line.startswith("# "):
                self._keep(kept)
                self._use_second_header(line, at + 1)
                return at + 1
            if line.strip(_FILLER + self.delimiter) and not self._is_comment(at):
                cells = line.rstrip("\n").split(None if self.delimiter == BLANKS else self.delimiter)
                if len(cells) != self.width or '"' in line:
                    cells, used = self.unusual(cells, at)
                if len(cells) == self.width:
                    kept += cells
                    self.line_numbers.append(at + 1)
                else:
                    self.broken += 1
                    if self.first_problem is None:
                        self.first_problem = at + 1, f"{excerpt(line)} has {len(cells)} fields, not {self.width}"
            at += used
        self._keep(kept)
        return at

    def _is_comment(self, at: int) -> bool:
        """A whole row may begin with # too, in a column of free text such as a job's name."""
        if self.lines[at].startswith("# ") and 0 in self.places.values():
            return True
        return self.lines[at].startswith(("#", "```")) and self.counts[at] != self.width - 1

    def _keep(self, cells: list[str]) -> None:
        for role, column in self.columns.items() if cells else ():
            part = cells[self.places[role] :: self.width] if role in self.places else [""] * (len(cells) // self.width)
            column += part if role in _DISTINCT else map(self.shared.setdefault, part, part)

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
            if is_open or self.counts[at : at + 2] == [self.width - 1] * 2:
                return None
        return (row, len(taken)) if len(row) == self.width or len(taken) == 1 else None

    def is_header(self, line: str) -> bool:
        if len(line) > 100_000 or self.probe_word not in line.lower():
            return False
        return len(set(filter(None, self.keys)).intersection(map(key, split(line, self.delimiter)))) >= 3

    def use(self, header: Header) -> None:
        self.header, self.width, self.places = header, self._width(header), self.layout.find(header.names)
        self.probe = self.places[next(iter(self.layout.needed))]  # a time, so that a row has a digit there
        self.keys = [key(name) for name in header.names]

    def _width(self, header: Header) -> int:
        """The header's, unless only it or only the rows end in delimiters."""
        sample = [line[:100_000] for line in self.lines[header.start : header.start + 50] if line.strip(_FILLER)]
        rows = [split(line, self.delimiter) for line in sample]
        named = max(place for place, name in enumerate(header.names, 1) if name.strip())
        widths = collections.Counter(len(row) for row in rows if len(row) >= named and not "".join(row[named:]).strip())
        return next((width for width, count in widths.items() if count > len(rows) / 2), len(header.names))

    def _use_second_header(self, line: str, after: int) -> None:
        """Where exports are joined, the order of the columns may change."""
        names = split(line, self.delimiter)
        places = self.layout.find(names)
        titles = {role: title for role, title in self.titles.items() if role not in self.may_vanish}
        if any(role not in places or key(names[places[role]]) != key(title) for role, title in titles.items()):
            raise self.source.error(f"has a second header, with other columns, at line {after}; split the file there")
        self.use(Header(names, self.delimiter, after))
