"""The host's side of training: checks, then compiled chunks with a log row and a checkpoint after each."""

import concurrent.futures
import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxcluster.agents import checkpoint, curves, logbook, recipe
from jaxcluster.agents import curriculum as curricula
from jaxcluster.agents.config import BEFORE_THEY_EXISTED, OF_THE_NETWORK, TrainConfig, has_notes, merged, names_code
from jaxcluster.agents.defaults import OLDER_NETWORKS, default_network
from jaxcluster.agents.devices import Placement, leads, require_agreement, together
from jaxcluster.agents.learner import Report, TrainState
from jaxcluster.agents.logbook import Row
from jaxcluster.agents.models import require_network
from jaxcluster.agents.policy import Agent
from jaxcluster.agents.runs import RunFolder
from jaxcluster.agents.self_play import learner_for
from jaxcluster.core import files, machine
from jaxcluster.core.curriculum import Curriculum
from jaxcluster.core.devices import cores, split_the_cpu
from jaxcluster.core.environment import Environment, require_environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import SEED
from jaxcluster.core.files import Location
from jaxcluster.core.policy import Policy
from jaxcluster.core.previews import episode_bytes
from jaxcluster.core.trees import named_arrays, total_bytes

Chunk = Callable[[TrainState, int], tuple[TrainState, Report]]


class TrainingDiverged(RuntimeError):
    """The weights stopped being finite. The run folder keeps the last checkpoint from before that."""


@dataclasses.dataclass(frozen=True)
class TrainResult:
    """What `train` returns.

    Attributes:
        policy: The trained agent, for `evaluate`, `compare` or `rollout`.
        history: The rows of the log, oldest first, as in the run's metrics.jsonl.
    """

    policy: Policy
    history: list[Row]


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
    curriculum: Curriculum | str | None = None,
) -> TrainResult:
    """Trains an agent with PPO.

    After `jax.distributed.initialize` the run spans all devices of all processes, and only process 0 writes to `out`
    and calls `callback`.

    Args:
        env: The environment.
        config: A `TrainConfig`, which is used as it is; or a mapping of changes to `TrainConfig.suited_to(env)`, or
            to a resumed run's own settings.
        network: A Flax module of your own, in place of the built-in one.
        params: The environment's parameters, around which a curriculum moves; by default `env.default_params`.
        out: A new folder to keep the run in, or with `resume` the folder of a stopped run.
        resume: Go on with the run in `out`, which must have the same settings.
        init_from: The folder of a run whose agent to start from.
        callback: Gets each row of the log.
        devices: How many devices share the episodes, or "all". By default that is one accelerator, or the most CPU
            cores that divide the batch. A CPU can be split only before JAX has made its first array.
        curriculum: A `Curriculum` of your own, its "module:object", or the name of a built-in one. It takes the place
            of the one in `config`. A run with one of your own needs it again to be resumed.

    Returns:
        The agent and the log.

    Raises:
        ValueError: The settings are wrong, or do not fit the environment, the folder or the memory.
        TrainingDiverged: The weights stopped being finite.
    """
    require_environment(env)
    require_network(network)
    if not jax.distributed.is_initialized():
        use_the_cores(devices, out if resume else None)
    if curriculum is None and isinstance(config, Mapping):
        curriculum = config.get("curriculum")
    own = curricula.own_of(env, curriculum)
    if curriculum is not None:
        config = _naming(config, curriculum if isinstance(curriculum, str) else recipe.code_name(own))
    return run_training(env, config, network, params, out, resume, init_from, callback, devices, own_curriculum=own)


def _naming(config: Any, curriculum: str) -> Any:
    if isinstance(config, TrainConfig):
        return config.replace(curriculum=curriculum)
    return {**(config or {}), "curriculum": curriculum} if isinstance(config, Mapping | None) else config


def use_the_cores(count: Any, resumed: Location | None) -> None:
    """Makes a device of each CPU core that a run is to use, unless a backend has started."""
    had = None
    if count is None and resumed is not None:
        stored = RunFolder(resumed).read_recipe()
        had = stored.get("devices") if stored.get("platform") == "cpu" else None
    split_the_cpu(had or (cores() if count in (None, "all") else count), beyond_the_cores=bool(had))


def chosen_config(env: Environment, given: Any, resumed: Any, parent: Any) -> TrainConfig:
    """`given` settings on top of those in the recipe of the `resumed` run, or on the network of the `parent`."""
    if isinstance(given, TrainConfig):
        # A program that is older than a setting does not name it, and must still be able to resume its run.
        newer = BEFORE_THEY_EXISTED.keys() - (resumed["config"] if resumed else BEFORE_THEY_EXISTED).keys()
        unnamed = [name for name in newer if getattr(given, name) == getattr(TrainConfig(), name)]
        return given.replace(**{name: BEFORE_THEY_EXISTED[name] for name in unnamed})
    if not isinstance(given, Mapping | None):
        raise UsageError(f"config must be a TrainConfig or a mapping of its settings, not {given!r}")
    inherited = recipe.stored_config(earlier) if (earlier := resumed or parent) else {}
    if not has_notes(env):
        inherited.pop("remember", None)
    if resumed:
        return TrainConfig().replace(**merged(inherited, given or {}))
    shape = {name: value for name, value in inherited.items() if name in OF_THE_NETWORK}
    return TrainConfig.suited_to(env, **merged(shape, given or {}))


def run_training(
    env: Environment,
    config: Any,
    network: nn.Module | None,
    params: Any,
    out: Location | None,
    resume: bool,
    init_from: Location | None,
    callback: Callable[[Row], None] | None,
    devices: int | str | None,
    starting: Callable[[Sequence[Any]], None] = lambda devices: None,
    own_curriculum: Curriculum | None = None,
) -> TrainResult:
    """`train`. `starting` is told the devices once all has been checked, and before anything is compiled."""
    with contextlib.ExitStack() as stack:
        with together():
            if resume and out is None:
                raise UsageError("resume needs the folder of the run: pass out")
            resumed = RunFolder(out) if resume and out is not None else None
            stored = resumed.read_recipe() if resumed else {}
            parent = RunFolder(init_from).read_recipe() if init_from is not None and not resumed else {}
            config, params = (
                chosen_config(env, config, stored, parent),
                env.default_params if params is None else params,
            )
            if network is None:
                began_with = (stored or parent).get("network", {}).get("kind")
                network = default_network(env, config, older=began_with in OLDER_NETWORKS.values())
            if own_curriculum is not None and names_code(began_as := stored.get("config", {}).get("curriculum")):
                config = config.replace(curriculum=began_as)  # an object can have several names; its class is compared
            learner = learner_for(env, network, config, own_curriculum=own_curriculum)
            curricula.require_usable(env, params, config, own_curriculum)
            curves.presets(env, params, config.eval_presets.split())
            wanted = recipe.describe(env, params, config, network, own_curriculum)
            folder = RunFolder(out) if out is not None and leads() else None
            if resumed is not None:
                recipe.require_same(stored, wanted, resumed.path)
                init_from = None if resumed.checkpoint.exists() else stored.get("init_from")
            elif folder is not None:
                files.require_unused(folder.path)
            had = stored.get("devices") if stored.get("platform") == jax.default_backend() else None
            placement = Placement(learner, config, devices, had)

            # Lower bounds now, which need no compilation; XLA's own figure follows.
            _require_memory(config, episode_bytes(env, params) * config.num_envs // len(placement.devices))
            start = np.uint32(config.seed), params, config
            initialize = placement.init.trace(*start)
            shapes = initialize.out_info
            least = total_bytes(shapes) + config.rollout_length * total_bytes(shapes.episodes.observation)
            _require_memory(config, least // len(placement.devices))
            inherited = {} if init_from is None else _inherited(RunFolder(init_from), shapes)
            if folder is not None:
                origin = {"init_from": init_from and os.path.abspath(init_from)}
                place = {"platform": jax.default_backend(), "devices": len(placement.devices)}
                whole = wanted | origin | place | curves.record(env, config, SEED.default)
                stack.enter_context(folder.locked() if resume else folder.created(whole))
            state, history = (None, []) if resumed is None else resumed.progress(shapes)
        require_agreement(
            [wanted, state and int(state.update), bool(inherited)],
            "the processes were given different settings, or do not see the same run folder",
        )
        starting(placement.devices)
        scored = curves.for_scoring(env)

        def keep(state: TrainState, *rows: Row) -> None:
            state = placement.readable(state)
            with together():
                if (
                    rows
                    and leads()
                    and curves.is_due(config, history[-1]["update"] if history else 0, rows[0]["update"])
                ):
                    rows[0].update(curves.point(scored, params, config, _agent(state, network), SEED.default))
                history.extend(rows)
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
                chunk = _compile(placement, shapes, params, config)
            state = compiling.result()(*start).replace(**jax.device_put(inherited, placement.whole))
            keep(state)
            state = _run(chunk, state, config, keep, folder)
        elif state.update < config.updates:
            if folder is not None:
                folder.rewind_log(history)
            chunk = _compile(placement, shapes, params, config)
            state = _run(chunk, jax.device_put(state, placement.state), config, keep, folder)
    return TrainResult(_agent(state, network), history)


def _agent(state: TrainState, network: nn.Module) -> Agent:
    return Agent(named_arrays(state.weights), network)


def _require_memory(config: TrainConfig, needed: int) -> None:
    batch = f"a batch of {config.num_envs:,} episodes x {config.rollout_length:,} steps"
    machine.require_memory(needed, batch, "lower num_envs or rollout_length, or raise minibatches")


def _inherited(source: RunFolder, shapes: TrainState) -> dict[str, Any]:
    """What fine-tuning takes over. The optimizer, the schedules and the curriculum start afresh."""
    source.read_recipe()
    arrays, what = checkpoint.read(source.checkpoint), f"the agent in {source.path} does not fit this run"

    def part(field: str) -> Any:
        return checkpoint.restore(checkpoint.under(arrays, field), getattr(shapes, field), what)

    inherited = {field: part(field) for field in ("weights", "value_scale")}
    with contextlib.suppress(UsageError):  # it read other hidden state, or none, and so starts afresh
        inherited["critic"] = part("critic")
    return inherited


def _compile(placement: Placement, shapes: TrainState, params: Any, config: TrainConfig) -> Chunk:
    updates, whole = np.int32(config.updates), placement.whole
    compiled = placement.chunk.lower(shapes, params, config, updates, updates).compile()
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
