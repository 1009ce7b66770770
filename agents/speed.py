"""Training as a workload for the benchmarks."""

import time
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.defaults import default_network
from jaxcluster.agents.devices import Placement
from jaxcluster.agents.self_play import learner_for
from jaxcluster.agents.trainer import PPO
from jaxcluster.core import machine
from jaxcluster.core.environment import Environment
from jaxcluster.testing import census, speed

_UPDATES_PER_CALL = 8


def training(
    env: Environment, config: TrainConfig | None = None, params: Any = None, network: nn.Module | None = None
) -> speed.Workload:
    """As `train` runs it: rollouts, advantages, gradient steps, the curriculum and the statistics."""
    config, params = config or TrainConfig.suited_to(env), env.default_params if params is None else params
    network = default_network(env, config) if network is None else network
    placement = Placement(learner_for(env, network, config), config, None)
    state = placement.init(np.uint32(0), params, config)
    fixed = jax.device_put((params, config, np.int32(_UPDATES_PER_CALL), np.int32(config.updates)), placement.whole)
    started = time.perf_counter()
    compiled = placement.chunk.lower(state, *fixed).compile()

    def call() -> int:
        nonlocal state
        state, _ = jax.block_until_ready(compiled(state, *fixed))
        return _UPDATES_PER_CALL * config.batch_size

    return speed.Workload(call, time.perf_counter() - started, machine.compiled_bytes(compiled))


def census_of_an_update(
    target: str, env: Environment, config: TrainConfig, params: Any, network: nn.Module | None = None
) -> census.Census:
    """Its `loops` include "rollout" and "minibatches"."""

    def update(state: Any, params: Any, config: TrainConfig) -> Any:
        return PPO(env, config, network).update(state, params)

    census.device(target)
    return census.take(target, update, jax.eval_shape(PPO(env, config, network).init, 0, params), params, config)
