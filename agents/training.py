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

from jaxcluster.agents import checkpoint, curriculum, ppo, recipe
from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.learner import Learner, Totals, TrainState
from jaxcluster.agents.networks import default_network
from jaxcluster.agents.policy import Agent
from jaxcluster.agents.runs import RunFolder
from jaxcluster.core import machine
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.policy import Policy
from jaxcluster.core.trees import named_leaves, total_bytes

Row = dict[str, Any]
Location = str | os.PathLike[str]

_MAX_CHUNK_UPDATES = 16
_MIN_CHUNKS = 20  # so that a short run has a learning curve too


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
) -> TrainResult:
    """Trains an agent with PPO.

    `out` is a new folder to keep the run in, or with `resume` the folder of a stopped run with the same
    settings. `init_from` is a run whose agent to start from. `callback` gets each row of the log.
    """
    config = config if isinstance(config, TrainConfig) else TrainConfig().replace(**(config or {}))
    params = env.default_params if params is None else params
    learner = Learner(env, default_network(env, config.width) if network is None else network)
    _refuse_ignored_params(env, params, config)
    wanted = recipe.describe(env, params, config, learner.network)
    folder = None if out is None else RunFolder(out)
    resumed = folder if resume else None
    if resumed is not None:
        stored = resumed.read_recipe()
        recipe.require_same(stored, wanted, resumed.path)
        init_from = None if resumed.checkpoint.exists() else stored.get("init_from")
    elif resume:
        raise UsageError("resume needs the folder of the run: pass out")
    elif folder is not None:
        folder.require_unused()

    start = np.uint32(config.seed), params, config
    initialize = jax.jit(learner.init).trace(*start)
    shapes = initialize.out_info
    # A lower bound now, which needs no compilation; XLA's own figure follows.
    _require_memory(config, total_bytes(shapes) + config.rollout_length * total_bytes(shapes.episodes.observation))
    inherited = {} if init_from is None else _inherited(RunFolder(init_from), shapes)

    with contextlib.ExitStack() as stack:
        if folder is not None:
            origin = {"init_from": init_from and os.path.abspath(init_from)}
            stack.enter_context(folder.locked() if resume else folder.created(wanted | origin))
        state, history = (None, []) if resumed is None else resumed.progress(shapes)
        if state is None:
            with concurrent.futures.ThreadPoolExecutor(1) as beside:
                compiling = beside.submit(initialize.lower().compile)
                chunk = _compile(learner, shapes, params, config)
            state = compiling.result()(*start).replace(**inherited)
            if folder is not None:
                checkpoint.save(folder.checkpoint, state)
            state = _run(chunk, state, env, config, folder, history, callback)
        elif state.update < config.updates:
            state = _run(_compile(learner, shapes, params, config), state, env, config, folder, history, callback)
    return TrainResult(Agent(named_leaves(state.weights), learner.network), history)


def _refuse_ignored_params(env: Environment, params: Any, config: TrainConfig) -> None:
    for name in curriculum.choose(env, config).overrides:
        if getattr(params, name) != getattr(env.default_params, name):
            raise UsageError(f"the curriculum of {env.id} sets {name} itself; to choose it, set curriculum to 'fixed'")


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


def _compile(learner: Learner, shapes: TrainState, params: Any, config: TrainConfig) -> Callable[..., Any]:
    updates = np.int32(config.updates)
    compiled = jax.jit(learner.chunk).lower(shapes, params, config, updates, updates).compile()
    _require_memory(config, machine.compiled_bytes(compiled))
    params, config = jax.device_put((params, config))
    return lambda state, count: compiled(state, params, config, np.int32(count), updates)


def _run(
    chunk: Callable[..., Any],
    state: TrainState,
    env: Environment,
    config: TrainConfig,
    folder: RunFolder | None,
    history: list[Row],
    callback: Callable[[Row], None] | None,
) -> TrainState:
    size = min(_MAX_CHUNK_UPDATES, -(-config.updates // _MIN_CHUNKS))
    for first in range(int(state.update), config.updates, size):
        count, started = min(size, config.updates - first), time.perf_counter()
        state, totals = jax.block_until_ready(chunk(state, count))
        seconds = time.perf_counter() - started
        learned = jax.tree.leaves((state.weights, state.optimizer, state.value_scale))
        if not all(np.isfinite(leaf).all() for leaf in learned):
            kept = "" if folder is None else f"; {folder.checkpoint} is from step {first * config.batch_size:,}"
            raise TrainingDiverged(
                f"the weights became NaN or infinite before step {(first + count) * config.batch_size:,}{kept}. "
                "Try a lower learning rate, and check that rewards and observations are finite"
            )
        history.append(_row(env, config, state, totals, count, seconds))
        if folder is not None:
            folder.log(history[-1])
            checkpoint.save(folder.checkpoint, state)
        if callback is not None:
            callback(history[-1])
    return state


def _row(env: Environment, config: TrainConfig, state: TrainState, totals: Totals, count: int, seconds: float) -> Row:
    update, finished = int(state.update), int(totals.finished)
    dials = curriculum.choose(env, config).report(state.curriculum)
    return {
        "update": update,
        "steps": update * config.batch_size,
        "episodes": finished,
        **{name: float(total) / finished if finished else None for name, total in totals.episode.items()},
        **{name: round(value.item(), 6) for name, value in dials.items()},
        **{name: float(total) / count for name, total in totals.loss.items()},
        "learning_rate": float(ppo.annealed(config, np.int32(update - 1), np.int32(config.updates)).learning_rate),
        "steps_per_second": count * config.batch_size / seconds,
    }
