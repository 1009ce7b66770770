"""PPO as pure functions, for training loops of your own."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.defaults import default_network
from jaxcluster.agents.learner import Report, TrainState
from jaxcluster.agents.policy import Agent
from jaxcluster.agents.self_play import learner_for
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.policy import Policy
from jaxcluster.core.trees import named_leaves

_INTEGERS = [np.dtype(code) for code in np.typecodes["AllInteger"]]


class PPO:
    """The algorithm that `train` runs, without files or a host loop. Its methods can be jitted, scanned and vmapped.

    `config` is by default `TrainConfig.suited_to(env)`, and `network` the built-in one for `env`. To map over a
    traced setting such as the learning rate, build the `PPO` inside the mapped function.
    """

    def __init__(self, env: Environment, config: TrainConfig | None = None, network: nn.Module | None = None) -> None:
        if not isinstance(config, TrainConfig | None):
            raise UsageError(f"config must be a TrainConfig, such as TrainConfig.suited_to(env), not {config!r}")
        self.env, self.config = env, TrainConfig.suited_to(env) if config is None else config
        self.network = default_network(env, self.config) if network is None else network
        self._learner = learner_for(env, self.network, self.config)

    def init(self, seed: int | jax.Array, params: Any = None) -> TrainState:
        """New weights, and `config.num_envs` new episodes. `seed` is an integer, and may be traced."""
        if np.shape(seed) or getattr(seed, "dtype", np.dtype(type(seed))) not in _INTEGERS:
            raise UsageError(f"seed must be one whole number, not {seed!r}")
        return self._learner.init(seed, self._or_default(params), self.config)

    def update(self, state: TrainState, params: Any = None) -> tuple[TrainState, Report]:
        """One rollout of `config.batch_size` samples, and its gradient steps.

        The schedules end after `config.updates` calls, and then keep their last values.
        """
        updates = np.int32(self.config.updates)
        state, totals = self._learner.update(state, self._or_default(params), self.config, updates)
        return state, self._learner.report(state, totals, self.config, updates)

    def policy(self, state: TrainState, *, greedy: bool = False) -> Policy:
        """The agent of one run, for `evaluate` or `rollout`."""
        return Agent(named_leaves(state.weights), self.network, greedy)

    def _or_default(self, params: Any) -> Any:
        return self.env.default_params if params is None else params
