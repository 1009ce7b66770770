"""Printing: results to standard output, progress to standard error."""

import contextlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from jaxcluster.cli.streams import note as note
from jaxcluster.core.files import to_json


def console() -> Console:
    """Names that users typed stay text, and a pipe gets whole lines."""
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 240)


@contextlib.contextmanager
def working() -> Iterator[None]:
    """Sends whatever is printed meanwhile, by a user's own code too, to standard error."""
    with contextlib.redirect_stdout(sys.stderr):
        yield


def value(setting: Any) -> str:
    return f"{setting:.6g}" if isinstance(setting, float) else str(setting)


def settings(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value(setting)}" for name, setting in values.items())


def print_json(value: Any) -> None:
    print(to_json(value, indent=2))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> None:
    """Columns are right-aligned, except those in `left`."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="left" if index in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console().print(table)
    print()
