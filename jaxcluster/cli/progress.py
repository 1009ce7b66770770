"""A training run's progress: a bar on a terminal, plain lines elsewhere."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rich import progress
from rich.console import Console

from jaxcluster.cli import output


def _status(row: Mapping[str, Any]) -> str:
    earned = "none finished" if row["return"] is None else f"{row['return']:.3f}"
    dials = "/".join(f"{value:.1f}" for name, value in row.items() if name.endswith("_dial"))
    return f"return {earned}  {f'dials {dials}  ' if dials else ''}{row['steps_per_second']:,.0f} steps/s"


@contextlib.contextmanager
def training_progress(steps: int) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Gives the callback for `train`."""
    if not sys.stderr.isatty():
        started = time.monotonic()
        yield lambda row: output.note(
            f"{row['steps'] / steps:4.0%}  step {row['steps']:,}  {time.monotonic() - started:.0f} s  {_status(row)}"
        )
        return
    columns = (
        progress.BarColumn(bar_width=20),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(*columns, "{task.description}", console=Console(stderr=True)) as bar:
        task = bar.add_task("compiling", total=None)
        yield lambda row: bar.update(task, total=steps, completed=row["steps"], description=_status(row))


@contextlib.contextmanager
def stop_on_signals(message: str) -> Iterator[None]:
    """Ends the process at once on Ctrl-C or SIGTERM, which is safe because a run's files are always whole.

    An exception would do less well: JAX runs Python inside garbage-collection hooks, which swallow it.
    """

    def stop(number: int, frame: Any) -> None:
        show_cursor = "\x1b[?25h" if os.isatty(2) else ""
        os.write(2, f"{show_cursor}\n{message}\n".encode(errors="replace"))
        os._exit(128 + number)

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
