"""Keeping `jaxcluster replay` responsive: a line of progress every ten seconds, and a prompt stop."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from jaxcluster.cli import output

T = TypeVar("T")

_EVERY, _GLANCE = 10.0, 0.1  # seconds


def watched(work: Callable[[Callable[[str], None]], T]) -> T:
    """Does the work, which says what it is at, in another thread.

    Python runs a signal's handler only in the main thread, and not while that compiles or waits for the device.
    """
    status, result = "starting", Future[T]()

    def tell(latest: str) -> None:
        nonlocal status
        status = latest

    def do() -> None:
        try:
            result.set_result(work(tell))
        except BaseException as error:
            result.set_exception(error)

    worker, started, lines = threading.Thread(target=do, daemon=True), time.monotonic(), 0
    worker.start()
    while worker.is_alive():
        worker.join(_GLANCE)
        if (elapsed := time.monotonic() - started) // _EVERY > lines:
            lines = int(elapsed // _EVERY)
            output.note(f"{elapsed:.0f} s  {status}")
    return result.result()
