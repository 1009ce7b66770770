"""Checking that JSON has the shape that its reader needs.

A shape is a type, a list of one shape, a dictionary of shapes, `Each(shape)` or `Maybe(shape)`. A `float` is any
finite number. Keys that a shape does not name are ignored.
"""

from pathlib import Path
from typing import Any, NamedTuple

from jaxcluster.core.errors import UsageError

LARGEST = 1e100  # beyond which the arithmetic of an axis could overflow
_WORDS = {float: "a number", str: "text", bool: "true or false", list: "a list", dict: "an object"}


class Each(NamedTuple):
    """An object with any keys."""

    shape: Any


class Maybe(NamedTuple):
    """Null, or missing."""

    shape: Any


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < LARGEST


def require_shape(value: Any, shape: Any, path: Path, place: str = "") -> None:
    if isinstance(shape, Maybe):
        return None if value is None else require_shape(value, shape.shape, path, place)
    kind = dict if isinstance(shape, Each) else shape if isinstance(shape, type) else type(shape)
    if not (is_number(value) if kind is float else isinstance(value, kind)):
        raise UsageError(f"{path} is damaged ({place.lstrip('.') or 'its content'} should be {_WORDS[kind]})")
    if isinstance(shape, list):
        for index, item in enumerate(value):
            require_shape(item, shape[0], path, f"{place}[{index}]")
    elif not isinstance(shape, type):
        for key, part in (dict.fromkeys(value, shape.shape) if isinstance(shape, Each) else shape).items():
            require_shape(value.get(key), part, path, f"{place}.{ascii(key)[1:-1]}")
