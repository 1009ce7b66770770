"""Errors that are the caller's to fix."""

import contextlib
import difflib
import importlib
import re
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType
from typing import TypeVar

T = TypeVar("T")


class UsageError(ValueError):
    """Bad input. The commands print its message alone and exit with 2."""


class MissingFile(UsageError, FileNotFoundError):
    """A user's own environment did not find a file."""


def argument(name: str, value: object = None) -> str:
    """How a message names a keyword argument, and perhaps a value for it. The commands print a flag in its place."""
    return f"`{name}={'' if value is None else repr(value)}`"


def with_flags(message: object) -> str:
    """A message of the library, with a flag wherever `argument` names a keyword argument."""

    def flag(found: re.Match[str]) -> str:
        return " ".join(filter(None, ["--" + found[1].replace("_", "-"), found[2].strip("'")]))

    return re.sub(r"`(\w+)=('[^`']*'|\d*)`", flag, str(message))


def unknown(kind: str, name: object, known: Iterable[str]) -> UsageError:
    """The error for a mistyped name, with the nearest right one."""
    by_lower = {choice.lower(): choice for choice in known}
    likeness = {lower: difflib.SequenceMatcher(None, lower, str(name).lower()).ratio() for lower in by_lower}
    nearest = max(likeness, key=likeness.__getitem__, default="")  # the first of equals
    if likeness.get(nearest, 0) >= 0.5:
        return UsageError(f"unknown {kind} {name!r}; did you mean {by_lower[nearest]!r}?")
    return UsageError(f"unknown {kind} {name!r}; choose from: {', '.join(by_lower.values()) or '(none)'}")


def look_up(kind: str, name: str, table: Mapping[str, T]) -> T:
    if name not in table:
        raise unknown(kind, name, table)
    return table[name]


def import_extra(module: str, extra: str) -> ModuleType:
    """An optional dependency, or else the error that says how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f"this needs {module}: run `pip install '.[{extra}]'` in a clone, or put EXTRAS={extra} before scripts/run"
        ) from error


@contextlib.contextmanager
def checking_shapes(what: str) -> Iterator[None]:
    """For chex's assertions at a public edge, where a wrong shape is the caller's to fix."""
    try:
        yield
    except AssertionError as error:
        raise UsageError(f"{what}: {str(error).removeprefix('[Chex] ')}") from error
