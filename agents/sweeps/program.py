"""One compiled program for a batch of members: `vmap` on each device, and nothing exchanged between devices."""

import concurrent.futures
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxcluster.agents.learner import Report, TrainState
from jaxcluster.agents.sweeps import batching
from jaxcluster.agents.sweeps.tasks import Task, without_counts
from jaxcluster.core import devices, machine
from jaxcluster.core.trees import stack_scalars


class Program:
    def __init__(self, task: Task, layout: batching.Layout, local_devices: Sequence[Any]) -> None:
        self.layout = layout
        self._whole, self._split = devices.shardings(local_devices[: layout.devices])
        self._axes = stack_scalars([task.params])[1]
        seeds, params, config, updates = self.arguments([task], [0])

        start = self._mapped(task.learner.init, 3).trace(seeds, params, config)
        self.shapes = start.out_info
        self.member_shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), self.shapes)
        with concurrent.futures.ThreadPoolExecutor(1) as beside:
            compiling = beside.submit(start.lower().compile)
            self._chunk = (
                self._mapped(task.learner.chunk, 5).lower(self.shapes, params, config, updates, updates).compile()
            )
        self._start = compiling.result()
        self.bytes = machine.compiled_bytes(self._chunk)

    def _shardings(self, arguments: int) -> tuple[Any, ...]:
        """All arguments have an entry for each member, but for the large arrays in the second, the parameters."""
        params = jax.tree.map(lambda axis: self._whole if axis is None else self._split, self._axes, is_leaf=_is_none)
        return self._split, params, *[self._split] * (arguments - 2)

    def _mapped(self, function: Callable[..., Any], arguments: int) -> Any:
        shardings = self._shardings(arguments)
        on_each = jax.shard_map(
            jax.vmap(function, (0, self._axes, *[0] * (arguments - 2))),
            mesh=self._split.mesh,
            in_specs=jax.tree.map(lambda sharding: sharding.spec, shardings),
            out_specs=self._split.spec,
            check_vma=False,  # a loop's carry may start as a constant
        )
        return jax.jit(on_each, in_shardings=shardings, out_shardings=self._split)

    def arguments(self, tasks: Sequence[Task], seeds: Sequence[int]) -> tuple[Any, ...]:
        """Seeds, parameters, settings and run lengths on the devices. The last member fills any spare places."""
        spare = self.layout.size - len(tasks)
        tasks, seeds = [*tasks, *[tasks[-1]] * spare], [*seeds, *[seeds[-1]] * spare]
        stacked = (
            np.array(seeds, np.uint32),
            stack_scalars([task.params for task in tasks])[0],
            stack_scalars([without_counts(task.config) for task in tasks])[0],
            np.array([task.config.updates for task in tasks], np.int32),
        )
        return jax.device_put(stacked, self._shardings(4))

    def place(self, state: TrainState) -> TrainState:
        return jax.device_put(state, self._split)

    def start(self, arguments: tuple[Any, ...]) -> TrainState:
        return self._start(*arguments[:3])

    def chunk(self, state: TrainState, arguments: tuple[Any, ...], counts: Sequence[int]) -> tuple[TrainState, Report]:
        """Each member goes on by its own count. At 0 its state stays as it is."""
        _, params, config, updates = arguments
        padded = np.array([*counts, *[0] * (self.layout.size - len(counts))], np.int32)
        state, report = self._chunk(state, params, config, padded, updates)
        return state, jax.device_get(report)


def _is_none(value: Any) -> bool:
    return value is None


def compile_within_budget(task: Task, members: int, resources: batching.Resources) -> Program:
    """Compiles once, unless XLA's plan exceeds both the estimate and the budget."""
    member_bytes = batching.estimate_bytes(task)
    while True:
        program = Program(task, batching.lay_out(task, members, resources, member_bytes), resources.local_devices())
        if program.bytes <= resources.budget():
            return program
        member_bytes = -(-program.bytes // program.layout.each)
