"""A log file as lines of text."""

import dataclasses
import os
import re

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location
from jaxcluster.workloads.text import MAX_BYTES, read_text


@dataclasses.dataclass(frozen=True)
class Source:
    path: str
    what: str  # names the kind of file in an error
    lines: list[str]  # each with its newline

    def error(self, problem: str) -> UsageError:
        return UsageError(f"the {self.what} {self.path} {problem}")


def read_source(path: Location, what: str) -> Source:
    lines = re.findall(r".*\n|.+", read_text(path, what, MAX_BYTES))  # `splitlines` would also cut at a form feed
    source = Source(os.fspath(path), what, lines)
    if not any(map(str.strip, source.lines)):
        raise source.error("is empty")
    return source


def excerpt(text: str, length: int = 100) -> str:
    """A piece of a file, short and safe enough to print."""
    text = text.strip()
    return repr(text if len(text) <= length else text[:length] + "...")
