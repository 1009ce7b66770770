"""Progress, Ctrl-C and SIGTERM while the main thread is inside XLA, where Python runs no signal handler."""

import contextlib
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator

from jaxcluster.cli import output
from jaxcluster.core import evaluation

_SECONDS = 10.0  # between lines
_STOPS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def watched(status: Callable[[], str] = lambda: "working", tidy: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Prints `status()` at intervals. On Ctrl-C or SIGTERM it calls `tidy`, and ends the process at once."""
    if threading.current_thread() is not threading.main_thread():  # signals are then another's to handle
        yield
        return
    (reader, writer), started = socket.socketpair(), time.monotonic()

    def watch() -> None:
        while True:
            if not select.select([reader], [], [], _SECONDS)[0]:
                with contextlib.suppress(BrokenPipeError):
                    output.note(f"{time.monotonic() - started:.0f} s  {status()}")
            elif not (numbers := reader.recv(64)):
                return
            elif stops := [number for number in numbers if number in _STOPS]:
                try:
                    tidy()
                finally:
                    os._exit(128 + stops[0])

    writer.setblocking(False)
    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    wakeup = signal.set_wakeup_fd(writer.fileno())
    handlers = {number: signal.signal(number, lambda number, frame: None) for number in _STOPS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(wakeup)
        writer.close()
        thread.join()
        reader.close()


@contextlib.contextmanager
def evaluating() -> Iterator[None]:
    """`watched`, with how far this thread's evaluation has come."""
    progress = evaluation.Progress()

    def status() -> str:
        if progress.compiling:
            return "compiling"
        steps = f"; the next are at step {progress.step:,} of at most {progress.max_steps:,}" if progress.step else ""
        return f"{progress.done:,} of {progress.episodes:,} episodes{steps}"

    with progress.followed(), watched(status):
        yield
