"""The text of a sweep file, kept so that a mistake can be given its line."""

import contextlib
import dataclasses
import os
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location, decoded

_MAX_BYTES = 1_000_000


@dataclasses.dataclass(frozen=True)
class Source:
    name: str = "the sweep"
    text: str = ""

    @contextlib.contextmanager
    def at(self, *path: str) -> Iterator[None]:
        """Puts the file, and the line of the key `path`, before the message of a mistake."""
        try:
            yield
        except UsageError as error:
            line = self._line(path)
            raise UsageError(f"{self.name}{f', line {line}' if line else ''}: {error}") from error

    def _line(self, path: tuple[str, ...]) -> int | None:
        """The first line that sets `path` or a part of it; else the line of the table that holds it."""
        table: tuple[str, ...] = ()
        for number, line in enumerate(self.text.split("\n") if path else [], 1):
            if found := re.match(r"""\s*(\[*)([\w\s."'-]+)(\]+\s*(#|$)|=)""", line):
                names = tuple(name.strip(" \t\"'") for name in found[2].split("."))
                if found[1]:
                    table = names
                if (names if found[1] else table + names)[: len(path)] == path:
                    return number
        return self._line(path[:-1]) if path else None


def read(path: Location) -> tuple[dict[str, Any], Source]:
    try:
        with open(path, "rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > _MAX_BYTES:
        raise UsageError(f"{path} is too large for a sweep file, which has at most {_MAX_BYTES:,} bytes")
    text = decoded(content, str(path))
    try:
        return tomllib.loads(text), Source(os.fspath(path), text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error
