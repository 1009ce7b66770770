"""A run folder: config.json, metrics.jsonl and checkpoint.npz. docs/training.md describes the format."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxcluster.agents import checkpoint
from jaxcluster.core import files, machine
from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location

_MOST_DEVICES = 2**16
_PARTS = {
    "env": ("id", "options", "reward", "wrappers"),
    "params": (),
    "config": (),
    "network": ("kind", "options"),
}


class RunFolder:
    def __init__(self, path: Location) -> None:
        self.path = Path(path)
        self.config = self.path / "config.json"
        self.metrics = self.path / "metrics.jsonl"
        self.checkpoint = self.path / "checkpoint.npz"
        self.evaluation = self.path / "evaluation.json"
        self.baselines = self.path / "baselines.json"

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Makes the folder and keeps other writers out."""
        files.prepare_output(self.config)
        return files.locked(self.path)

    @contextlib.contextmanager
    def created(self, recipe: dict[str, Any]) -> Iterator[None]:
        """`locked`, for a new run. An error before its first checkpoint leaves the folder free for another try."""
        with self.locked():
            files.require_unused(self.path)
            self.write_recipe(recipe)
            try:
                yield
            except Exception:
                if not self.checkpoint.exists():
                    self.config.unlink()
                raise

    def write_recipe(self, recipe: dict[str, Any]) -> None:
        files.write_json(self.config, {"format": checkpoint.FORMAT, **recipe, "versions": machine.describe()})

    def read_recipe(self) -> dict[str, Any]:
        if not self.config.is_file():
            raise UsageError(f"there is no run in {self.path}: {self.config.name} is missing")
        recipe = files.read_json(self.config)
        if not isinstance(recipe, dict) or "format" not in recipe:
            raise UsageError(f"{self.config} is not the configuration of a run: it has no format number")
        files.require_format(recipe["format"], checkpoint.FORMAT, self.config)
        for part, keys in _PARTS.items():
            if not isinstance(recipe.get(part), dict) or not recipe[part].keys() >= set(keys):
                raise UsageError(f"{self.config} is damaged ({part!r} is missing or incomplete)")
        if not all(isinstance(recipe["env"].get(part, {}), dict) for part in ("options", "sha256")):
            raise UsageError(f"{self.config} is damaged (the environment's options or digests are not named)")
        if type(devices := recipe.get("devices", 1)) is not int or not 0 < devices <= _MOST_DEVICES:
            raise UsageError(f"{self.config} is damaged ('devices' is not a count)")
        return recipe

    def log(self, *rows: dict[str, Any]) -> None:
        with files.naming(self.metrics), open(self.metrics, "a", encoding="utf-8") as file:
            file.writelines(files.to_json(row) + "\n" for row in rows)
            file.flush()
            os.fsync(file.fileno())

    def progress(self, like: Any) -> tuple[Any, list[dict[str, Any]]]:
        """The state to go on from, shaped as `like`, or None if the run never began; and the log up to there."""
        if not self.checkpoint.exists() and not self.metrics.exists():
            return None, []
        misfit = f"the checkpoint {self.checkpoint} does not belong to this run"
        state = checkpoint.restore(checkpoint.read(self.checkpoint), like, misfit)
        return state, self._log_until(int(state.update))

    def rewind_log(self, rows: list[dict[str, Any]]) -> None:
        """Cuts the log back to what `progress` gave. Rows are logged before their checkpoint, so may be ahead of it."""
        with files.atomic(self.metrics) as file:
            file.writelines(files.to_json(row) + "\n" for row in rows)

    def history(self) -> list[dict[str, Any]]:
        """The log up to the checkpoint, which a run that is going on or was killed may be ahead of."""
        if not self.checkpoint.exists():
            return []
        return self._log_until(int(checkpoint.read(self.checkpoint).get("update", 0)))

    def _log_until(self, update: int) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = []
        lines = files.read_lines(self.metrics) if self.metrics.exists() else []
        for number, line in enumerate(lines, 1):
            if (rows[-1]["update"] if rows else 0) >= update:
                break
            try:
                if line.strip():
                    rows.append(json.loads(line))
                    rows[-1]["update"] = int(rows[-1]["update"])
            except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
                raise UsageError(f"{self.metrics} is damaged at line {number}") from error
        return rows
