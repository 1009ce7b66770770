"""Passing the rows of a log on: to TensorBoard, and to a user's own function."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

from jaxcluster.agents.logbook import Row
from jaxcluster.core import registry
from jaxcluster.core.errors import import_extra

_LABELS = ("steps", "member", "configuration", "seed")


class TensorBoard:
    """A callback that writes each row as TensorBoard scalars, with a subfolder for each member of a sweep.

    Every row is on disk when the call returns. It needs the `tensorboard` extra.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        import_extra("tensorboardX", "tensorboard")
        self._root = Path(folder).absolute()
        self._folder: Path | None = None
        self._writer: Any = None

    def __call__(self, row: Row) -> None:
        from tensorboardX import RecordWriter
        from tensorboardX.proto.event_pb2 import Event

        folder = self._root / f"{row['member']:04d}" if "member" in row else self._root
        if folder != self._folder:  # one open file, however many members there are
            self.close()
            folder.mkdir(parents=True, exist_ok=True)
            self._folder, self._writer = folder, RecordWriter(str(folder / f"events.out.tfevents.{time.time_ns()}"))
            self._writer.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        event = Event(wall_time=time.time(), step=row["steps"])
        for name, value in row.items():
            if value is not None and name not in _LABELS:
                event.summary.value.add(tag=name, simple_value=value)
        self._writer.write(event.SerializeToString())
        self._writer.flush()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._folder = self._writer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


@dataclasses.dataclass(frozen=True)
class Loggers:
    """The loggers that were asked for, in a form that can be sent to another process."""

    tensorboard: bool = False
    callback: str | Callable[[Row], None] | None = None  # a function, or its "module:function"

    @contextlib.contextmanager
    def opened(self, folder: Path) -> Iterator[Callable[[Row], None]]:
        """One callback that feeds them all. Nothing is written before the first row."""
        with contextlib.ExitStack() as stack:
            own = registry.import_function(self.callback) if isinstance(self.callback, str) else self.callback
            board = stack.enter_context(TensorBoard(folder / "tensorboard")) if self.tensorboard else None

            def feed(row: Row) -> None:
                for logger in (board, own):
                    if logger is not None:
                        logger(dict(row))

            yield feed
