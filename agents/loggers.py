"""Passing the rows of a log on: to TensorBoard, and to a user's own function."""

import dataclasses
import struct
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxcluster.agents.logbook import Row
from jaxcluster.core import registry
from jaxcluster.core.errors import import_extra
from jaxcluster.core.files import Location

_LABELS = ("steps", "member", "configuration", "seed")


class TensorBoard:
    """A callback that writes each row as TensorBoard scalars, with a subfolder for each member of a sweep.

    Every row is written when the call returns. It needs the `tensorboard` extra.

    Args:
        folder: Where the event files go.
    """

    def __init__(self, folder: Location) -> None:
        import_extra("tensorboardX", "tensorboard")
        self._root, self._name = Path(folder).absolute(), f"events.out.tfevents.{time.time_ns()}"

    def __call__(self, row: Row) -> None:
        from tensorboardX.proto.event_pb2 import Event

        event = Event(wall_time=time.time(), step=row["steps"])
        for name, value in row.items():
            if value is not None and name not in _LABELS:
                event.summary.value.add(tag=name, simple_value=value)
        folder = self._root / f"{row['member']:04d}" if "member" in row else self._root
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / self._name, "ab") as file:  # tensorboardX's own writers cannot append
            if not file.tell():
                file.write(_record(Event(wall_time=time.time(), file_version="brain.Event:2")))
            file.write(_record(event))


def _record(event: Any) -> bytes:
    from tensorboardX.record_writer import masked_crc32c

    data = event.SerializeToString()
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (struct.pack("<Q", len(data)), data))


@dataclasses.dataclass(frozen=True)
class Loggers:
    """The loggers that were asked for, in a form that can be sent to another process."""

    tensorboard: bool = False
    callback: str | Callable[[Row], None] | None = None  # a function, or its "module:function"

    def joined(self, folder: Path) -> Callable[[Row], None]:
        """One callback that feeds them all. Nothing is written before the first row."""
        own = registry.import_function(self.callback) if isinstance(self.callback, str) else self.callback
        board = TensorBoard(folder / "tensorboard") if self.tensorboard else None

        def feed(row: Row) -> None:
            for logger in (board, own):
                if logger is not None:
                    logger(dict(row))

        return feed
