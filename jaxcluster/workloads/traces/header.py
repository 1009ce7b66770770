"""Finding a table's header, its delimiter, and the kind of table that it names."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from jaxcluster.workloads.traces.source import Source, excerpt

BLANKS = " "  # as a delimiter: any run of spaces and tabs
DELIMITERS = ("|", ",", ";", "\t")
_SEARCHED = 200  # lines, in which the header or the first row must be
_LONGEST = 100_000  # characters of such a line


@dataclasses.dataclass(frozen=True)
class Layout:
    """A kind of table. A role has the names that its column goes by, best first, with spaces between them."""

    name: str
    needed: Mapping[str, str]
    optional: Mapping[str, str]
    hints: str = ""  # names of columns that are not read, but tell this kind from another

    def find(self, names: Sequence[str]) -> dict[str, int]:
        """The place of each role among a header's names."""
        keys = [key(name) for name in names]
        places = {}
        for role, choices in {**self.needed, **self.optional}.items():
            if found := [choice for choice in map(key, choices.split()) if choice in keys]:
                places[role] = keys.index(found[0])
        return places

    def missing(self, names: Sequence[str]) -> list[str]:
        found = self.find(names)
        lacking = [choices.split() for role, choices in self.needed.items() if role not in found]
        return [f"{best} (or {' or '.join(others)})" if others else best for best, *others in lacking]

    def fit(self, names: Sequence[str]) -> tuple[bool, int]:
        """Whether the names have all that is needed, and how many of them are known."""
        known = " ".join([*self.needed.values(), *self.optional.values(), self.hints]).split()
        count = len(set(map(key, known)) & set(map(key, names)))
        return count > 0 and not self.missing(names), count


@dataclasses.dataclass(frozen=True)
class Header:
    names: Sequence[str]
    delimiter: str
    start: int  # the index of the first line after it


def key(name: str) -> str:
    """What is left of a column's name without case, spaces, punctuation, and a unit of seconds."""
    return re.sub(r"[ _]*[(\[](s|sec|seconds)[)\]]|_(s|sec|seconds)$|[\W_]", "", name.strip().lower())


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
    needed = {key(name) for layout in layouts for choices in layout.needed.values() for name in choices.split()}
    best, best_fit = None, (False, 1)
    for at, line in first_lines(source):
        letters = key(line)
        if not any(name in letters for name in needed):
            continue
        first_run = re.search(r"\w([^\w\n]+)", line)
        own = first_run[1].strip(' "') if first_run else ""
        for delimiter in dict.fromkeys(filter(None, [own, *DELIMITERS, BLANKS])):
            names = split(line.lstrip("# ") if delimiter == BLANKS else line, delimiter)
            if needed.isdisjoint(map(key, names)) or (delimiter == BLANKS and re.search("[,;|]", line)):
                continue
            for layout in layouts:
                if (fit := layout.fit(names)) > best_fit:
                    best, best_fit = (Header(names, delimiter, at + 1), layout), fit
        if best_fit[0] and best and best[0].delimiter != BLANKS:  # words with spaces between may be a title
            break
    return best


def assume_header(source: Source, names: Sequence[str]) -> Header | None:
    """For a file without a header: the delimiter that gives most of the first lines these columns."""
    lines = list(first_lines(source))
    runs = (run for _, line in lines[:5] for run in re.findall(r"[^\w\s,.:=/\"()\[\]+-]+", line) if len(run) < 5)

    def fitting(delimiter: str) -> list[int]:
        rows = ((at, split(line, delimiter)) for at, line in lines)
        return [at for at, row in rows if len(row) >= len(names) and not "".join(row[len(names) :]).strip()]

    delimiter = max(dict.fromkeys([*DELIMITERS, *runs]), key=lambda choice: (len(fitting(choice)), len(choice)))
    if not fitting(delimiter):
        return None
    # A title has at most one cell with something in it.
    start = next((at for at, line in lines if sum(map(bool, map(str.strip, split(line, delimiter)))) > 1), 0)
    return Header(names, delimiter, start)


def require_columns(source: Source, header: Header, layout: Layout, advice: str = "") -> None:
    if missing := layout.missing(header.names):
        found = excerpt(", ".join(name.strip() for name in header.names), 200)
        raise source.error(f"lacks columns of the {layout.name} format: {', '.join(missing)}. It has {found}{advice}")
