"""Markdown tables: printing them, the cells that recur, and putting them into the manual."""

import re
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from jaxcluster.core import files, machine
from jaxcluster.core.errors import UsageError
from jaxcluster.core.statistics import summarize


class Table:
    """Prints its header at once and each row as it is measured. The first `left` columns are aligned to the left."""

    def __init__(self, *header: str, left: int = 1) -> None:
        self.text, self._columns = "", len(header)
        print()
        self.row(*header)
        self._line("|" + "---|" * left + "--:|" * (len(header) - left))

    def row(self, *cells: object) -> None:
        if len(cells) != self._columns:
            raise ValueError(f"a row of {len(cells)} cells does not fit {self._columns} columns")
        self._line(f"| {' | '.join(map(str, cells))} |")

    def _line(self, line: str) -> None:
        self.text += line + "\n"
        print(line, flush=True)


def print_machine() -> None:
    """The device, the threads and the versions. It starts JAX's backend."""
    print(", ".join(f"{name} {value}" for name, value in machine.describe().items()))


def median(values: Any, form: str = ",.0f") -> str:
    return format(np.median(values), form)


def by_seed(values: Iterable[float], form: str = ".3f") -> str:
    """The mean, and then each value in brackets."""
    values = [float(value) for value in values]
    return f"{statistics.mean(values):{form}} ({', '.join(format(value, form) for value in values)})"


def gain(own: np.ndarray, theirs: np.ndarray) -> str:
    """The paired difference as a share of their mean, with its 95% interval."""
    change: dict[str, Any] = summarize(100 * (own.astype(float) - theirs) / abs(theirs.mean()))
    return f"{change['mean']:+.1f}%" + ("" if change["high"] is None else f" ± {change['high'] - change['mean']:.1f}")


def around_mark(page: str, name: str) -> tuple[str, str]:
    """The text up to and including `<!-- name -->`, and the text from the next `<!-- end -->` on."""
    before, start, rest = page.partition(f"<!-- {name} -->\n")
    _, end, after = rest.partition("<!-- end -->")
    if not end:
        raise UsageError(f"the page has no mark for the table {name}")
    return before + start, end + after


def write_into(path: Path, name: str, printed: str) -> None:
    """Replaces what stands between the marks of that name with the tables in `printed`."""
    before, after = around_mark(path.read_text(encoding="utf-8"), name)
    if not (tables := "\n".join(re.findall(r"(?m)(?:^\|.*\n)+", printed))):
        raise UsageError(f"no table was printed for {name}")
    with files.atomic(path) as file:
        file.write(f"{before}\n{tables}\n{after}")
