"""Standard output and error that are closed, full, or in a narrow encoding."""

import codecs
import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any

_ESCAPE = "jaxcluster.escape"


def _escape(error: Any) -> tuple[str, int]:
    """The tables' own sign is spelt out, and any other letter that the encoding lacks is escaped."""
    lacking = error.object[error.start : error.end].replace("±", "+/-")
    return lacking.encode("ascii", "backslashreplace").decode(), error.end


def abandon(stream: IO[str]) -> None:
    """Drops what a broken stream holds and whatever follows, so that Python's flush at exit cannot fail too."""
    with contextlib.suppress(io.UnsupportedOperation), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


class _Output:
    """Standard output, whose errors name it."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        return self._attempt(self._stream.write, text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, method: Callable[..., Any], *arguments: str) -> Any:
        try:
            return method(*arguments)
        except OSError as error:
            abandon(self._stream)
            raise OSError(error.errno, f"cannot write to standard output: {error.strerror}") from error


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    """Within it any text can be printed, and output that is lost raises an `OSError` that says so."""
    if sys.stderr is None:  # `print` would fall back to standard output
        sys.stderr = open(os.devnull, "w", errors="backslashreplace")  # noqa: SIM115
    if sys.stdout is None:
        raise OSError("standard output is closed; to discard it, send it to /dev/null")
    if isinstance(sys.stdout, io.TextIOWrapper):
        codecs.register_error(_ESCAPE, _escape)
        sys.stdout.reconfigure(errors=_ESCAPE)
    with contextlib.redirect_stdout(_Output(sys.stdout)):
        try:
            yield
        finally:
            sys.stdout.flush()


def note(message: str) -> None:
    """Prints to standard error. Work goes on if that is full."""
    try:
        print(message, file=sys.stderr, flush=True)
    except OSError as error:
        abandon(sys.stderr)
        if isinstance(error, BrokenPipeError):
            raise
