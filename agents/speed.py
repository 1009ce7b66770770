"""Training as a workload for the benchmarks."""

import time

import jax
import numpy as np

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.learner import Learner
from jaxcluster.agents.networks import default_network
from jaxcluster.core import machine
from jaxcluster.core.environment import Environment
from jaxcluster.testing import speed


def training(env: Environment) -> speed.Workload:
    """Default training: rollouts, advantages, gradient steps, the curriculum and the statistics."""
    config, params = TrainConfig(**env.training_defaults), env.default_params
    learner, count = Learner(env, default_network(env, config)), 16
    state = jax.jit(learner.init)(0, params, config)
    fixed, started = (params, config, np.int32(count), np.int32(config.updates)), time.perf_counter()
    compiled = jax.jit(learner.chunk).lower(state, *fixed).compile()

    def call() -> int:
        nonlocal state
        state, _ = jax.block_until_ready(compiled(state, *fixed))
        return count * config.batch_size

    return speed.Workload(call, time.perf_counter() - started, machine.compiled_bytes(compiled))
