"""A run folder: config.json, metrics.jsonl and checkpoint.npz. docs/training.md describes the format."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxcluster.agents import checkpoint
from jaxcluster.core import files, machine
from jaxcluster.core.errors import UsageError

_PARTS = {
    "env": ("id", "options", "reward", "wrappers"),
    "params": (),
    "config": (),
    "network": ("kind", "options"),
}


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.config = self.path / "config.json"
        self.metrics = self.path / "metrics.jsonl"
        self.checkpoint = self.path / "checkpoint.npz"
        self.evaluation = self.path / "evaluation.json"

    def require_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self.path} already exists, and is not a folder")
        if self.path.exists() and any(not path.name.endswith(files.PARTIAL) for path in self.path.iterdir()):
            raise UsageError(f"{self.path} already exists; choose another folder, or go on with --resume")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Makes the folder and keeps other writers out. The system lifts the lock if the process dies."""
        files.prepare_output(self.config)
        with contextlib.ExitStack() as stack:
            if sys.platform != "win32":
                import fcntl

                handle = os.open(self.path, os.O_RDONLY)
                stack.callback(os.close, handle)
                try:
                    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError as error:
                    raise UsageError(f"another process is training in {self.path}") from error
                except OSError:
                    pass  # some network file systems have no locks
            for left_by_a_kill in self.path.glob(f".*{files.PARTIAL}"):
                left_by_a_kill.unlink()
            yield

    @contextlib.contextmanager
    def created(self, recipe: dict[str, Any]) -> Iterator[None]:
        """`locked`, for a new run. An error before its first checkpoint leaves the folder free for another try."""
        with self.locked():
            self.require_unused()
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
        try:
            recipe = json.loads(self.config.read_bytes())
        except (OSError, ValueError) as error:
            raise UsageError(f"{self.config} is damaged ({error})") from error
        if not isinstance(recipe, dict) or "format" not in recipe:
            raise UsageError(f"{self.config} is not the configuration of a run: it has no format number")
        checkpoint.require_format(recipe["format"], self.config)
        for part, keys in _PARTS.items():
            if not isinstance(recipe.get(part), dict) or not recipe[part].keys() >= set(keys):
                raise UsageError(f"{self.config} is damaged ({part!r} is missing or incomplete)")
        return recipe

    def log(self, row: dict[str, Any]) -> None:
        with open(self.metrics, "a", encoding="utf-8") as file:
            file.write(files.to_json(row) + "\n")
            file.flush()
            os.fsync(file.fileno())

    def progress(self, like: Any) -> tuple[Any, list[dict[str, Any]]]:
        """The state to go on from, shaped as `like`, or None if the run never began; and the log up to there."""
        if not self.checkpoint.exists() and not self.metrics.exists():
            return None, []
        misfit = f"the checkpoint {self.checkpoint} does not belong to this run"
        state = checkpoint.restore(checkpoint.read(self.checkpoint), like, misfit)
        return state, self._rewind_log(int(state.update))

    def _rewind_log(self, update: int) -> list[dict[str, Any]]:
        """Cuts the log back to a checkpoint's update. A row is logged first, so at most one is cut."""
        rows: list[dict[str, Any]] = []
        lines = self.metrics.read_bytes().splitlines() if self.metrics.exists() else []
        for number, line in enumerate(lines, 1):
            if (rows[-1]["update"] if rows else 0) >= update:
                break
            try:
                if line.strip():
                    rows.append(json.loads(line))
                    rows[-1]["update"] = int(rows[-1]["update"])
            except (ValueError, KeyError, TypeError) as error:
                raise UsageError(f"{self.metrics} is damaged at line {number}") from error
        with files.atomic(self.metrics) as file:
            file.writelines(files.to_json(row) + "\n" for row in rows)
        return rows
