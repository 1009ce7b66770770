"""The one way in which a frozen dataclass sets its own fields."""

import dataclasses
from typing import Any


def normalize_fields(record: Any, /, **values: Any) -> None:
    """Gives fields their final values. It is for `__post_init__` alone, before anything can have hashed the record.

    Raises:
        TypeError: A name is no field of the dataclass.
    """
    if strangers := values.keys() - {field.name for field in dataclasses.fields(record)}:
        raise TypeError(f"{type(record).__name__} has no field {min(strangers)!r}")
    for name, value in values.items():
        object.__setattr__(record, name, value)
