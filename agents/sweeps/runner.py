"""Training and scoring members in this process, a batch at a time."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np

from jaxcluster.agents import checkpoint, curves, logbook, recipe
from jaxcluster.agents.learner import TrainState
from jaxcluster.agents.logbook import Row
from jaxcluster.agents.policy import Agent
from jaxcluster.agents.sweeps import batching, scoring
from jaxcluster.agents.sweeps.folder import Member, MemberFolder, SweepFolder
from jaxcluster.agents.sweeps.program import Program, compile_within_budget
from jaxcluster.agents.sweeps.tasks import Builder, Task
from jaxcluster.core.files import Busy
from jaxcluster.core.trees import named_arrays

Progress = Callable[[float, str], None]  # how many of the members are done, in fractions too; what is going on

_SAVE_SECONDS = 10  # at least, between checkpoints; a wide batch would otherwise spend its time writing
_SAVE_COST = 10  # and at least this many times as long as the last ones took
_PROGRAMS_KEPT = 8  # for later rounds of a search


@dataclasses.dataclass
class _Run:
    """A member in a batch."""

    member: Member
    task: Task
    folder: MemberFolder
    update: int = 0
    unsaved: list[Row] = dataclasses.field(default_factory=list)
    diverged: bool = False

    @property
    def count(self) -> int:
        return 0 if self.diverged else logbook.next_count(self.task.config, self.update)

    @property
    def share_done(self) -> float:
        """Below 1, since a member is not done before it is scored."""
        return 0.999 * (1 if self.diverged else self.update / self.task.config.updates)


@dataclasses.dataclass
class Runner:
    builder: Builder
    folder: SweepFolder
    resources: batching.Resources
    callback: Callable[[Row], None]
    progress: Progress
    round_size: int | None = None  # members in a round, if they are chosen a round at a time
    _programs: dict[Hashable, Program] = dataclasses.field(default_factory=dict)
    _done: int = 0

    def train(self, members: Sequence[Member]) -> None:
        """Brings each member to its end. One that another process holds is left to it, and looked at again."""
        notes = self.folder.reopen_damaged(members)
        self._done = len(members) - len(self._pending(members))
        for note in notes:
            self.progress(self._done, note)
        for group in batching.group(self.builder, members):
            while pending := self._pending(group):
                program, before = self._program(group), self._done
                for first in range(0, len(pending), program.layout.size):
                    with contextlib.ExitStack() as locks:
                        runs = self._claim(pending[first : first + program.layout.size], locks)
                        if runs:
                            self._train_batch(program, runs)
                if self._done - before < len(pending):
                    self.progress(self._done, "waiting for members that another process is training")
                    time.sleep(1)

    def score_afresh(self, members: Sequence[Member]) -> None:
        for member in members:
            scoring.score_afresh(self.builder.task(member.varied), self.folder.member(member), self.builder.spec.score)

    @property
    def _seed(self) -> int:
        """Of the members' curves, which meet the first of the episodes that rank them."""
        return self.builder.spec.score["seed"]

    def _pending(self, members: Sequence[Member]) -> list[Member]:
        return [member for member in members if not self.folder.member(member).outcome.exists()]

    def _program(self, group: Sequence[Member]) -> Program:
        """Laid out for the whole group, ended members too, so that a resumed sweep rounds as an unbroken one."""
        task = self.builder.task(group[0].varied)
        if task.program not in self._programs:
            if len(self._programs) == _PROGRAMS_KEPT:
                del self._programs[next(iter(self._programs))]
            self.progress(self._done, "compiling")
            self._programs[task.program] = compile_within_budget(task, self.round_size or len(group), self.resources)
        return self._programs[task.program]

    def _claim(self, members: Sequence[Member], locks: contextlib.ExitStack) -> list[_Run]:
        runs = []
        for member in members:
            folder, task = self.folder.member(member), self.builder.task(member.varied)
            try:
                locks.enter_context(folder.locked())
            except Busy:
                continue
            if folder.outcome.exists():
                continue
            learner, config = task.learner, task.config.replace(seed=member.seed)
            wanted = recipe.describe(learner.env, task.params, config, learner.network, learner.own_curriculum)
            if folder.config.exists():
                recipe.require_same(folder.read_recipe(), wanted, folder.path)
            else:
                folder.write_recipe(
                    wanted | {"init_from": None} | curves.record(task.learner.env, task.config, self._seed)
                )
            runs.append(_Run(member, task, folder))
        return runs

    def _train_batch(self, program: Program, runs: list[_Run]) -> None:
        arguments = program.arguments([run.task for run in runs], [run.member.seed for run in runs])
        state, next_save = _resumed(program, program.start(arguments), runs), time.monotonic() + _SAVE_SECONDS
        status = "scoring"
        while any(counts := [run.count for run in runs]):
            before, started = state, time.perf_counter()
            state, reports = program.chunk(state, arguments, counts)
            seconds, weights = time.perf_counter() - started, named_arrays(state.weights)
            for place, (run, count) in enumerate(zip(runs, counts, strict=True)):
                if count and reports.finite[place]:
                    config, learner = run.task.config, run.task.learner
                    row = logbook.row(config, _at(reports, place), count, seconds)
                    if curves.is_due(config, run.update, run.update + count):
                        row |= curves.point(
                            learner.env,
                            run.task.params,
                            config,
                            Agent(_at(weights, place), learner.network),
                            self._seed,
                        )
                    run.update += count
                    run.unsaved.append(row)
                elif count:
                    self._save(run, _at(named_arrays(before), place))
                    step = (run.update + count) * run.task.config.batch_size
                    scoring.mark_diverged(run.folder, f"the weights became NaN or infinite before step {step:,}")
                    run.diverged = True
            if (now := time.monotonic()) >= next_save or not any(run.count for run in runs):
                arrays = named_arrays(state)
                for place, run in enumerate(runs):
                    self._save(run, _at(arrays, place))
                next_save = time.monotonic() + max(_SAVE_SECONDS, _SAVE_COST * (time.monotonic() - now))
            status = f"{sum(counts) * runs[0].task.config.batch_size / seconds:,.0f} steps/s"
            self.progress(self._done + sum(run.share_done for run in runs), status)
        for run in runs:
            if not run.diverged:
                scoring.score(run.task, run.folder, self.builder.spec.score)
        self._done += len(runs)
        self.progress(self._done, status)

    def _save(self, run: _Run, arrays: dict[str, Any]) -> None:
        if run.unsaved:
            run.folder.log(*run.unsaved)
            checkpoint.save(run.folder.checkpoint, arrays)
        labels = {"member": run.member.number, "configuration": run.member.configuration, "seed": run.member.seed}
        while run.unsaved:
            self.callback(labels | run.unsaved.pop(0))


def _at(batch: Any, place: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[place], batch)


def _resumed(program: Program, fresh: TrainState, runs: Sequence[_Run]) -> TrainState:
    """`fresh`, with each member that has a checkpoint put back there. The others get their first one."""
    arrays = {name: np.array(array) for name, array in named_arrays(fresh).items()}
    for place, run in enumerate(runs):
        stored, rows = run.folder.progress(program.member_shapes)
        if stored is None:
            checkpoint.save(run.folder.checkpoint, _at(arrays, place))
            continue
        run.folder.rewind_log(rows)
        run.update = int(stored.update)
        for name, array in named_arrays(stored).items():
            arrays[name][place] = array
    return program.place(checkpoint.restore(arrays, program.shapes, "the batch"))
