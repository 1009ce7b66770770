"""A sweep from its file to its results."""

import dataclasses
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import jax

from jaxcluster.agents.logbook import Row
from jaxcluster.agents.loggers import Loggers
from jaxcluster.agents.sweeps import batching, launcher, search, spec
from jaxcluster.agents.sweeps.folder import SweepFolder, members_of
from jaxcluster.agents.sweeps.optuna_search import OptunaSearch
from jaxcluster.agents.sweeps.results import UNEQUAL_TASKS, Results, SweepResult
from jaxcluster.agents.sweeps.runner import Progress, Runner
from jaxcluster.agents.sweeps.spec import COUNT
from jaxcluster.agents.sweeps.tasks import Builder
from jaxcluster.core import files
from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location
from jaxcluster.core.settings import Declaration


def sweep(
    file: Location | Mapping[str, Any],
    out: Location,
    *,
    resume: bool = False,
    devices: int | str = "all",
    memory: float | None = None,
    batch: int | None = None,
    launcher: str | None = None,
    jobs: int | None = None,
    callback: Callable[[Row], None] | None = None,
    study: Any = None,
) -> SweepResult:
    """Trains and ranks all that a sweep file asks for.

    Args:
        file: A TOML file, or a mapping of the same layout.
        out: A new folder, or with `resume` the folder of a stopped sweep.
        resume: Go on with the sweep in `out`, which must be the one that `file` describes.
        devices: How many of this machine's devices to use, or "all".
        memory: The most to use of each device, in GB; by default half of what it has.
        batch: How many members each device trains at once; by default as many as gain speed.
        launcher: "slurm" or "local", to train in jobs of their own and not in this process.
        jobs: How many of those jobs there are at most.
        callback: Gets each row of each member's log, with its `member`, `configuration` and `seed`.
        study: An Optuna study to ask and tell, in place of the built-in one.

    Returns:
        The members, the ranking and the winner.
    """
    resources = batching.Resources(devices, memory, batch)
    checked = Sweep(spec.load(file), out, resume, resources, launcher, jobs, study)
    for caution in checked.cautions:
        warnings.warn(caution, stacklevel=2)
    result = checked.run(Loggers(callback=callback))
    for caution in files.read_json(checked.folder.summary)["warnings"]:
        warnings.warn(caution, stacklevel=2)
    return result


class Sweep:
    """A sweep that has been checked. Nothing is written until `run`."""

    def __init__(
        self,
        spec: spec.Spec,
        out: Location,
        resume: bool,
        resources: batching.Resources,
        launch: str | None = None,
        jobs: int | None = None,
        study: Any = None,
    ) -> None:
        self.spec, self.folder, self._resume, self._launch = spec, SweepFolder(out), resume, launch
        self._resources, self._jobs = _checked(resources), jobs if jobs is None else COUNT.cast("jobs", jobs)
        self._launcher: launcher.Launcher | None = None
        if launch is not None:
            launcher.require_usable(launch, self.folder.path)
        elif jobs is not None:
            raise UsageError("jobs has no effect without a launcher")
        record = self.folder.read_same(spec) if resume else {}
        self._builder = Builder(spec, record.get("defaults", {}))
        axes = search.check_axes(self._builder)
        self._optuna = None
        if spec.search["search"] == "optuna":
            self._optuna = OptunaSearch(self._builder, axes.whole, study, str(self.folder.path.absolute()))
        elif study is not None:
            raise UsageError('a study has no effect without search = "optuna"')
        self._configurations = record.get("configurations") or ([] if self._optuna else search.expand(spec, axes.whole))
        self.size = spec.configurations * len(spec.seeds)
        self._round = min(self.size, spec.search["round_size"] * len(spec.seeds)) if self._optuna else None
        self.cautions = [] if axes.same_task else [UNEQUAL_TASKS]
        distinct = {tuple(one.values()) for one in self._configurations}
        if not self._optuna and (repeats := len(self._configurations) - len(distinct)):
            self.cautions.append(f"{repeats:,} draw(s) repeat an earlier one; to try each value once, use [grid]")

    def _layouts(self, configurations: list[search.Configuration]) -> list[dict[str, Any]]:
        layouts = []
        for group in batching.group(self._builder, members_of(configurations, self.spec.seeds)):
            task = self._builder.task(group[0].varied)
            layout = batching.lay_out(task, self._round or len(group), self._resources, batching.estimate_bytes(task))
            shared = {
                name: value
                for name, value in group[0].varied.items()
                if all(one.varied[name] == value for one in group)
            }
            layouts.append(
                {
                    "settings": shared,
                    "members": len(group),
                    "devices": layout.devices,
                    "members_per_device": layout.each,
                    "batches": -(-len(group) // layout.size),
                    "bytes_per_device": layout.each * layout.member_bytes,
                }
            )
        return layouts

    def plan(self) -> dict[str, Any]:
        """What `run` would do on this machine. Of an Optuna search, only the first round is known."""
        known = self._configurations or (self._optuna.next_round([], []) if self._optuna else [])
        groups = self._layouts(known)
        return {
            "members": self.size,
            "compiles": len(groups),
            "memory_bytes": max(group["bytes_per_device"] for group in groups),
            "seeds": self.spec.seeds,
            "configurations": known,
            "groups": groups,
        }

    def run(self, loggers: Loggers, progress: Progress = lambda done, status: None) -> SweepResult:
        folder, configurations = self.folder, self._configurations
        if not self._resume:
            files.require_unused(folder.path)
        if self._launch is None and jax.process_count() > 1:
            raise UsageError("a sweep does not span the processes of jax.distributed; use a launcher")
        if self._launch is None and not self._resume:
            self._layouts(configurations)  # refuses what cannot fit, before any work
        else:
            batching.group(self._builder, members_of(configurations, self.spec.seeds))  # refuses bad combinations

        callback = loggers.joined(folder.path)
        with folder.locked():
            if self._resume:
                configurations = folder.read()["configurations"]  # as they are now that the lock is ours
            else:
                files.require_unused(folder.path)
                folder.write(self.spec, self._builder.defaults, configurations)
            runner = Runner(self._builder, folder, self._resources, callback, self._with_table(progress), self._round)
            self._launcher = launcher.Launcher(self._launch, self._jobs, runner, loggers) if self._launch else None
            worker = self._launcher or runner
            worker.train(members_of(configurations, self.spec.seeds))
            while self._optuna and (more := self._optuna.next_round(configurations, Results(folder).scores())):
                configurations = [*configurations, *more]
                folder.write(self.spec, self._builder.defaults, configurations)
                worker.train(members_of(configurations, self.spec.seeds))
            results = Results(folder)
            worker.score_afresh([one for one in results.winners() if not folder.member(one).fresh_scores.exists()])
            return results.write_all()

    def cancel(self) -> None:
        """Stops the jobs of a launcher."""
        if self._launcher is not None:
            self._launcher.cancel()

    def _with_table(self, progress: Progress) -> Progress:
        """`progress`, which also keeps results.csv up to date, in at most a hundredth of the time."""
        written, due = -1, 0.0

        def report(done: float, status: str) -> None:
            nonlocal written, due
            if int(done) != written and (now := time.monotonic()) >= due:
                Results(self.folder).write_members()
                written, due = int(done), now + 100 * (time.monotonic() - now)
            progress(done, status)

        return report


def _checked(resources: batching.Resources) -> batching.Resources:
    devices, memory, batch = dataclasses.astuple(resources)
    return batching.Resources(
        devices if devices == "all" else COUNT.cast("devices", devices),
        memory if memory is None else float(Declaration(1.0, low=1e-6).cast("memory", memory)),
        batch if batch is None else COUNT.cast("batch", batch),
    )
