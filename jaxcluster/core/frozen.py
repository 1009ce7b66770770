"""The only ways in which the fields of a frozen object are set."""

import dataclasses
from typing import Any, TypeVar

T = TypeVar("T")


def normalize_fields(record: Any, /, **values: Any) -> None:
    """Gives fields their final values. It is for `__post_init__` alone, before anything can have hashed the record.

    Raises:
        TypeError: A name is no field of the dataclass.
    """
    if strangers := values.keys() - {field.name for field in dataclasses.fields(record)}:
        raise TypeError(f"{type(record).__name__} has no field {min(strangers)!r}")
    for name, value in values.items():
        object.__setattr__(record, name, value)


def copy_with(original: T, /, **changes: Any) -> T:
    """A shallow copy with some attributes set. `copy.copy` never ends on a class that forwards `__getattr__`."""
    twin, state = object.__new__(type(original)), object.__getstate__(original)
    for attributes in (*(state if isinstance(state, tuple) else [state]), changes):  # the pair has those in slots
        for name, value in (attributes or {}).items():
            object.__setattr__(twin, name, value)
    return twin
