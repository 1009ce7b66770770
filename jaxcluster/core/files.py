"""Writing files so that a reader finds the old one or the new one, never a part."""

import contextlib
import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from jaxcluster.core.errors import UsageError

PARTIAL = ".partial"


@contextlib.contextmanager
def atomic(path: Path, mode: str = "w") -> Iterator[IO[Any]]:
    """A file that takes the place of `path` once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")
    text: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    try:
        with open(partial, mode, **text) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def prepare_output(path: Path) -> None:
    """Makes the folder of an output file, so that a bad path fails before the work and not after it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {path.parent}: {error.strerror}") from error
    if path.exists() and not path.is_file():
        raise UsageError(f"cannot write {path}: it is not a regular file")
    if not os.access(path.parent, os.W_OK):
        raise UsageError(f"cannot write {path}: no permission")


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON, in which NaN and infinity are null."""

    def strict(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: strict(entry) for key, entry in item.items()}
        if isinstance(item, list | tuple):
            return [strict(entry) for entry in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(strict(value), indent=indent)


def write_json(path: Path, value: Any) -> None:
    with atomic(path) as file:
        file.write(to_json(value, indent=2) + "\n")


def spreadsheet_text(text: str) -> str:
    """A CSV cell that a spreadsheet shows as text and does not run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text
