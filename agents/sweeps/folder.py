"""A sweep folder: what was asked for, and a run folder for each member."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxcluster.agents import checkpoint, recipe
from jaxcluster.agents.runs import RunFolder
from jaxcluster.agents.sweeps.search import Configuration
from jaxcluster.agents.sweeps.spec import Spec
from jaxcluster.core import files
from jaxcluster.core.errors import UsageError, argument
from jaxcluster.core.files import Location


class MemberFolder(RunFolder):
    """An ordinary run, with its scores."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.outcome = path / "outcome.json"  # written last: the member has ended when it exists
        self.scores = path / "scores.npz"
        self.fresh_scores = path / "fresh_scores.npz"

    def read_outcome(self) -> dict[str, Any]:
        if not self.outcome.exists():
            return {"status": "pending"}
        outcome = files.read_json(self.outcome)
        status = outcome.get("status") if isinstance(outcome, dict) else None
        if status != "diverged" and not (status == "finished" and outcome.keys() >= {"means", "scored_on"}):
            raise UsageError(f"{self.outcome} is damaged; delete it, and {argument('resume')} writes it again")
        return outcome

    def drop_damaged_scores(self) -> list[Path]:
        """Takes back what rests on scores that cannot be read, so that they are played again. Names those files."""
        dropped = []
        for scores, witness in ((self.scores, self.outcome), (self.fresh_scores, self.fresh_scores)):
            if witness.exists() and self.read_outcome()["status"] != "diverged":
                try:
                    read_scores(scores)
                except UsageError:
                    witness.unlink(missing_ok=True)
                    dropped.append(scores)
        return dropped


def read_scores(path: Path) -> dict[str, np.ndarray]:
    """A member's figures, with an entry for each episode."""
    with contextlib.suppress(UsageError):
        if scores := checkpoint.under(checkpoint.read(path), "scores"):
            return scores
    raise UsageError(f"{path} is damaged or missing; a sweep with {argument('resume')} scores that member again")


@dataclasses.dataclass(frozen=True)
class Member:
    number: int
    configuration: int
    varied: Configuration
    seed: int


def members_of(configurations: Sequence[Configuration], seeds: Sequence[int]) -> list[Member]:
    return [
        Member(number * len(seeds) + place, number, varied, seed)
        for number, varied in enumerate(configurations)
        for place, seed in enumerate(seeds)
    ]


class SweepFolder:
    def __init__(self, path: Location) -> None:
        self.path = Path(path)
        self.record = self.path / "sweep.json"
        self.results = self.path / "results.csv"
        self.summary = self.path / "summary.json"
        self.summary_table = self.path / "summary.csv"
        self.jobs = self.path / "jobs"
        self._looked_at: set[int] = set()

    def member(self, member: Member) -> MemberFolder:
        return MemberFolder(self.path / "members" / f"{member.number:04d}")

    def reopen_damaged(self, members: Sequence[Member]) -> list[str]:
        """Makes members with damaged scores pending again, and says so for each file. It looks at a member once."""
        new = [member for member in members if member.number not in self._looked_at]
        self._looked_at.update(member.number for member in new)
        dropped = [path for member in new for path in self.member(member).drop_damaged_scores()]
        return [f"{path} is damaged or missing; scoring that member again" for path in dropped]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        files.prepare_output(self.record)
        with files.locked(self.path):
            yield

    def write(self, spec: Spec, defaults: dict[str, Any], configurations: Sequence[Configuration]) -> None:
        """Draws and defaults are stored, so that a later version goes on with the same ones."""
        record = {"sweep": spec.data(), "defaults": defaults, "configurations": configurations}
        files.write_json(self.record, {"format": checkpoint.FORMAT, **record})

    def read(self) -> dict[str, Any]:
        if not self.record.is_file():
            raise UsageError(f"there is no sweep in {self.path}: {self.record.name} is missing")
        record = files.read_json(self.record)
        if not isinstance(record, dict) or "format" not in record:
            raise UsageError(f"{self.record} is not the record of a sweep: it has no format number")
        files.require_format(record["format"], checkpoint.FORMAT, self.record)
        for part, kind in (("sweep", dict), ("defaults", dict), ("configurations", list)):
            if not isinstance(record.get(part), kind):
                raise UsageError(f"{self.record} is damaged ({part!r} is missing)")
        sweep = record["sweep"]
        try:
            axes = sweep["grid"].keys() | sweep["random"].keys()
            whole = sweep["seeds"][0] is not None and sweep["score"].keys() >= {"metric", "goal", "episodes", "seed"}
            whole &= all(isinstance(settings, dict) for settings in record["defaults"].values())
            whole &= all(configuration.keys() == axes for configuration in record["configurations"])
        except (KeyError, IndexError, TypeError, AttributeError):
            whole = False
        if not whole:
            raise UsageError(f"{self.record} is damaged (the sweep or its configurations are incomplete)")
        return record

    def read_same(self, spec: Spec) -> dict[str, Any]:
        """The record, if it is of this very sweep."""
        record, wanted = self.read(), spec.data()
        if changes := recipe.differences({"": record["sweep"]}, {"": wanted}):
            listed = "; ".join(change.removeprefix(".") for change in changes)
            raise UsageError(f"{spec.source.name} is not the sweep in {self.path} ({listed}); choose another folder")
        return record
