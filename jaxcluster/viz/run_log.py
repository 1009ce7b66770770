"""The log of a run as curves, read while the run may still be writing it."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from jaxcluster.core import files
from jaxcluster.core.errors import UsageError
from jaxcluster.core.shapes import is_number

MOST_POINTS = 300


class Log:
    def __init__(self, path: Path) -> None:
        self.rows: list[dict[str, Any]] = []
        lines = files.read_lines(path) if path.exists() else []
        for number, line in enumerate(lines, 1):
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                row = None
            if isinstance(row, dict) and is_number(row.get("steps")):
                self.rows.append(row)
            elif line.strip() and line.endswith("\n"):
                raise UsageError(f"{path} is damaged at line {number}")

    @property
    def steps(self) -> int:
        return int(self.rows[-1]["steps"]) if self.rows else 0

    @property
    def names(self) -> list[str]:
        """Of the columns that have a number somewhere."""
        return list(dict.fromkeys(name for row in self.rows for name, value in row.items() if is_number(value)))

    def curve(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Steps and values. Where there are too many, neighbours are averaged."""
        points = np.reshape([(row["steps"], row[name]) for row in self.rows if is_number(row.get(name))], (-1, 2))
        if len(points) > MOST_POINTS:
            points = np.array([some.mean(0) for some in np.array_split(points, MOST_POINTS)])
        return points[:, 0], points[:, 1]
