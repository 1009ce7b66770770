"""The built-in environments, a folder each. Build them with `jaxcluster.make`."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name == "autotune":  # the only folder with public names
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
