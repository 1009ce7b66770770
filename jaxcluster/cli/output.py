"""Printing: results to standard output, progress to standard error."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.console import Console

from jaxcluster.cli.streams import note as note
from jaxcluster.core.files import to_json
from jaxcluster.core.tables import PIPE_WIDTH, Table
from jaxcluster.core.tables import settings as settings
from jaxcluster.core.tables import value as value


def console() -> Console:
    """Names that users typed stay text, and a pipe gets whole lines."""
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else PIPE_WIDTH)


@contextlib.contextmanager
def working() -> Iterator[None]:
    """Sends whatever is printed meanwhile, by a user's own code too, to standard error."""
    with contextlib.redirect_stdout(sys.stderr):
        yield


def print_json(value: Any) -> None:
    print(to_json(value, indent=2))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> None:
    print_tables([Table(header, rows, left)])


def print_tables(tables: Iterable[Table]) -> None:
    for table in tables:
        if table.title:
            print(f"{table.title}\n")
        if table.header:
            console().print(table.for_rich())
            print()
