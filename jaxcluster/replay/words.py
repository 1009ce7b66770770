"""A replay's times and settings in words."""

from collections.abc import Mapping
from typing import Any


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, length, below in (("s", 1, 120), ("min", 60, 7200), ("h", 3600, 96 * 3600)):
        if seconds < below:
            return f"{seconds / length:.{0 if unit == 's' else 1}f} {unit}"
    return f"{seconds / 86400:,.1f} d"


def plain(name: str) -> str:
    """A name from a file, without the codes that a terminal would obey."""
    return (name if name.isprintable() else ascii(name))[:40] or "(none)"


def conditions(entry: Mapping[str, Any]) -> list[str]:
    """How a setting differs from the trace, but for its size."""
    words = [f"arrivals x{entry['load']:g}"] * (entry["load"] != 1)
    words += [f"faults x{entry['fault_multiplier']:g}"] * (entry["fault_multiplier"] != 0)
    words += [f"at most {cap:,g} a user"] if (cap := entry.get("user_cap")) else []
    return words + ([f"time limit {duration(time)}"] if (time := entry.get("max_time")) else [])


def title(entry: Mapping[str, Any], unit: str) -> str:
    pools = ", ".join(f"{plain(name)} {pool['gpus']:,}" for name, pool in entry["partitions"].items())
    return ", ".join([f"{entry['gpus']:,} {unit}s" + (f" ({pools})" if pools else ""), *conditions(entry)])
