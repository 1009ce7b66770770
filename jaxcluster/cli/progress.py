"""The progress of a run or a sweep: a bar on a terminal, plain lines elsewhere."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rich import progress
from rich.console import Console

from jaxcluster.agents.curves import LEFT, PREFIX
from jaxcluster.cli import output

Best = Callable[[str], tuple[str, float] | None]  # the best baseline at a preset and its return, once known


def _status(row: Mapping[str, Any], latest: Mapping[str, Any], best: Best) -> str:
    """The latest return at each preset; or without any, the return at the curriculum's difficulty."""
    unseen = {name.removeprefix(PREFIX): value for name, value in latest.items() if name.startswith(PREFIX)}
    scores = [
        f"{preset} {earned:.3f}" + (" ({} {:.3f})".format(*rival) if (rival := best(preset)) else "")
        for preset, earned in unseen.items()
    ]
    in_training = "none finished" if row["return"] is None else f"{row['return']:.3f}"
    earned = f"return on {', '.join(scores)}" if scores else f"return in training {in_training}"
    earned += ", with jobs unfinished" * any(name.startswith(LEFT) for name in latest)
    dials = "/".join(f"{value:.1f}" for name, value in row.items() if name.endswith("_dial"))
    return f"{earned}  {f'dials {dials}  ' if dials else ''}{row['steps_per_second']:,.0f} steps/s"


@contextlib.contextmanager
def _bar(total: int) -> Iterator[Callable[[float, str], None]]:
    columns = (
        progress.BarColumn(bar_width=20),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(
        *columns, progress.TextColumn("{task.description}", markup=False), console=Console(stderr=True)
    ) as bar:
        task = bar.add_task("compiling", total=None)
        yield lambda done, status: bar.update(task, total=total, completed=done, description=status)


@contextlib.contextmanager
def training_progress(steps: int, best: Best) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Gives the callback for `train`."""
    latest: Mapping[str, Any] = {}  # of the rows that have a point

    def status(row: Mapping[str, Any]) -> str:
        nonlocal latest
        latest = row if any(name.startswith(PREFIX) for name in row) else latest
        return _status(row, latest, best)

    if sys.stderr.isatty():
        with _bar(steps) as show:
            yield lambda row: show(row["steps"], status(row))
        return
    started = time.monotonic()
    yield lambda row: output.note(
        f"{row['steps'] / steps:4.0%}  step {row['steps']:,}  {time.monotonic() - started:.0f} s  {status(row)}"
    )


@contextlib.contextmanager
def sweep_progress(members: int) -> Iterator[Callable[[float, str], None]]:
    """Plain lines come with each hundredth of the work, and with each change of what is going on."""
    if sys.stderr.isatty():
        with _bar(members) as show:
            yield lambda done, status: show(done, f"{int(done):,} of {members:,} members  {status}")
        return
    started, last = time.monotonic(), None

    def note(done: float, status: str) -> None:
        nonlocal last
        if last != (last := (int(100 * done / members), status.endswith("steps/s") or status)):
            elapsed = time.monotonic() - started
            output.note(f"{done / members:4.0%}  {int(done):,} of {members:,} members  {elapsed:.0f} s  {status}")

    yield note


@contextlib.contextmanager
def stop_on_signals(message: str, before: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Ends the process at once on Ctrl-C or SIGTERM, which is safe because a run's files are always whole.

    An exception would do less well: JAX runs Python inside garbage-collection hooks, which swallow it.
    """

    def stop(number: int, frame: Any) -> None:
        before()
        show_cursor = "\x1b[?25h" if os.isatty(2) else ""
        os.write(2, f"{show_cursor}\n{message}\n".encode(errors="replace"))
        os._exit(128 + number)

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
