"""The host's side of training: checks, then compiled chunks with a log row and a checkpoint after each."""

import concurrent.futures
import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxcluster.agents import checkpoint, curriculum, logbook, recipe
from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.devices import Placement, leads, require_agreement, together
from jaxcluster.agents.learner import Learner, Report, TrainState
from jaxcluster.agents.logbook import Row
from jaxcluster.agents.networks import default_network
from jaxcluster.agents.policy import Agent
from jaxcluster.agents.runs import RunFolder
from jaxcluster.core import files, machine
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location
from jaxcluster.core.policy import Policy
from jaxcluster.core.trees import named_arrays, total_bytes

Chunk = Callable[[TrainState, int], tuple[TrainState, Report]]


class TrainingDiverged(RuntimeError):
    """The weights stopped being finite. The run folder keeps the last checkpoint from before that."""


@dataclasses.dataclass(frozen=True)
class TrainResult:
    policy: Policy
    history: list[Row]  # the rows of metrics.jsonl


def train(
    env: Environment,
    config: TrainConfig | Mapping[str, Any] | None = None,
    network: nn.Module | None = None,
    *,
    params: Any = None,
    out: Location | None = None,
    resume: bool = False,
    init_from: Location | None = None,
    callback: Callable[[Row], None] | None = None,
    devices: int | str | None = None,
) -> TrainResult:
    """Trains an agent with PPO.

    A `TrainConfig` is used as it is; a mapping changes the environment's `training_defaults`.
    `out` is a new folder to keep the run in, or with `resume` the folder of a stopped run with the same
    settings. `init_from` is a run whose agent to start from. `callback` gets each row of the log.
    `devices` is how many devices share the episodes, or "all"; one by default. After `jax.distributed.initialize`
    the run spans all devices of all processes, and only process 0 writes to `out` and calls `callback`.
    """
    with contextlib.ExitStack() as stack:
        with together():
            if not isinstance(config, TrainConfig):
                config = TrainConfig().replace(**{**env.training_defaults, **(config or {})})
            params = env.default_params if params is None else params
            learner = Learner(env, default_network(env, config) if network is None else network)
            curriculum.refuse_ignored_params(env, params, config)
            placement = Placement(devices, config)
            wanted = recipe.describe(env, params, config, learner.network)
            resumed = _resumed(out, wanted) if resume else None
            folder = RunFolder(out) if out is not None and leads() else None
            if resumed is not None:
                init_from = None if resumed.checkpoint.exists() else resumed.read_recipe().get("init_from")
            elif folder is not None:
                files.require_unused(folder.path)

            start = np.uint32(config.seed), params, config
            initialize = jax.jit(learner.init, out_shardings=placement.state).trace(*start)
            shapes = initialize.out_info
            # A lower bound now, which needs no compilation; XLA's own figure follows.
            least = total_bytes(shapes) + config.rollout_length * total_bytes(shapes.episodes.observation)
            _require_memory(config, least // len(placement.devices))
            inherited = {} if init_from is None else _inherited(RunFolder(init_from), shapes)
            if folder is not None:
                origin = {"init_from": init_from and os.path.abspath(init_from)}
                stack.enter_context(folder.locked() if resume else folder.created(wanted | origin))
            state, history = (None, []) if resumed is None else resumed.progress(shapes)
        require_agreement(
            [wanted, state and int(state.update), bool(inherited)],
            "the processes were given different settings, or do not see the same run folder",
        )

        def keep(state: TrainState, *rows: Row) -> None:
            state = placement.readable(state)
            history.extend(rows)
            with together():
                if folder is not None:
                    if rows:
                        folder.log(*rows)
                    checkpoint.save(folder.checkpoint, state)
                for row in rows:
                    if callback is not None and leads():
                        callback(row)

        if state is None:
            with concurrent.futures.ThreadPoolExecutor(1) as beside:
                compiling = beside.submit(initialize.lower().compile)
                chunk = _compile(learner, shapes, params, config, placement)
            state = compiling.result()(*start).replace(**jax.device_put(inherited, placement.whole))
            keep(state)
            state = _run(chunk, state, config, keep, folder)
        elif state.update < config.updates:
            if folder is not None:
                folder.rewind_log(history)
            chunk = _compile(learner, shapes, params, config, placement)
            state = _run(chunk, jax.device_put(state, placement.state), config, keep, folder)
    return TrainResult(Agent(named_arrays(state.weights), learner.network), history)


def _resumed(out: Location | None, wanted: dict[str, Any]) -> RunFolder:
    if out is None:
        raise UsageError("resume needs the folder of the run: pass out")
    folder = RunFolder(out)
    recipe.require_same(folder.read_recipe(), wanted, folder.path)
    return folder


def _require_memory(config: TrainConfig, needed: int) -> None:
    batch = f"a batch of {config.num_envs:,} episodes x {config.rollout_length:,} steps"
    machine.require_memory(needed, batch, "lower num_envs or rollout_length, or raise minibatches")


def _inherited(source: RunFolder, shapes: TrainState) -> dict[str, Any]:
    """What fine-tuning takes over. The optimizer, the schedules and the curriculum start afresh."""
    source.read_recipe()
    arrays, what = checkpoint.read(source.checkpoint), f"the agent in {source.path} does not fit this run"
    return {
        field: checkpoint.restore(checkpoint.under(arrays, field), getattr(shapes, field), what)
        for field in ("weights", "value_scale")
    }


def _compile(learner: Learner, shapes: TrainState, params: Any, config: TrainConfig, placement: Placement) -> Chunk:
    updates, whole = np.int32(config.updates), placement.whole
    chunk = jax.jit(learner.chunk, in_shardings=(placement.state, *[whole] * 4), out_shardings=(placement.state, whole))
    compiled = chunk.lower(shapes, params, config, updates, updates).compile()
    _require_memory(config, machine.compiled_bytes(compiled))
    params, config = jax.device_put((params, config), whole)
    return lambda state, count: compiled(state, params, config, np.int32(count), updates)


def _run(
    chunk: Chunk,
    state: TrainState,
    config: TrainConfig,
    keep: Callable[[TrainState, Row], None],
    folder: RunFolder | None,
) -> TrainState:
    while count := logbook.next_count(config, first := int(state.update)):
        started = time.perf_counter()
        state, report = chunk(state, count)
        report = jax.device_get(report)
        if not report.finite:
            kept = "" if folder is None else f"; {folder.checkpoint} is from step {first * config.batch_size:,}"
            raise TrainingDiverged(
                f"the weights became NaN or infinite before step {(first + count) * config.batch_size:,}{kept}. "
                "Try a lower learning rate, and check that rewards and observations are finite"
            )
        keep(state, logbook.row(config, report, count, time.perf_counter() - started))
    return state
