"""The text of a sweep file, kept so that a mistake can be given its line."""

import contextlib
import dataclasses
import os
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import MAX_DEPTH, Location, parse_nested, too_deep
from jaxcluster.workloads.text import read_text

_MAX_BYTES = 1_000_000
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+{_KEY_PART}[ \t]*+){{{MAX_DEPTH}}}")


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
    text = read_text(path, "sweep file", _MAX_BYTES)
    if deep := _DEEP_KEY.search(text):  # before parsing, which takes memory by the square of a key's parts
        line = text.count("\n", 0, deep.start()) + 1
        raise too_deep(f"{path}, line {line}: a dotted key")
    try:
        return parse_nested(tomllib.loads, text, path), Source(os.fspath(path), text)
    except UsageError:
        raise
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error
