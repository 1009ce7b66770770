"""PPO as pure functions, for training loops of your own."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.curriculum import own_of
from jaxcluster.agents.defaults import default_network
from jaxcluster.agents.learner import Report, TrainState
from jaxcluster.agents.models import require_network
from jaxcluster.agents.policy import Agent
from jaxcluster.agents.self_play import learner_for
from jaxcluster.core.curriculum import Curriculum
from jaxcluster.core.environment import Environment, require_environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.policy import Policy
from jaxcluster.core.trees import named_leaves

_INTEGERS = [np.dtype(code) for code in np.typecodes["AllInteger"]]


class PPO:
    """The algorithm that `train` runs, without files or a host loop. Its methods can be jitted, scanned and vmapped.

    To map over a traced setting such as the learning rate, build the `PPO` inside the mapped function.

    Args:
        env: The environment.
        config: The settings; by default `TrainConfig.suited_to(env)`.
        network: A Flax module of your own, in place of the built-in one for `env`.
        curriculum: As for `train`.
    """

    def __init__(
        self,
        env: Environment,
        config: TrainConfig | None = None,
        network: nn.Module | None = None,
        *,
        curriculum: Curriculum | str | None = None,
    ) -> None:
        require_environment(env)
        require_network(network)
        if not isinstance(config, TrainConfig | None):
            raise UsageError(f"config must be a TrainConfig, such as TrainConfig.suited_to(env), not {config!r}")
        self.env, self.config = env, TrainConfig.suited_to(env) if config is None else config
        if isinstance(curriculum, str):
            self.config = self.config.replace(curriculum=curriculum)
        self.network = default_network(env, self.config) if network is None else network
        self._learner = learner_for(env, self.network, self.config, own_curriculum=own_of(env, curriculum))

    def init(self, seed: int | jax.Array, params: Any = None) -> TrainState:
        """New weights, and `config.num_envs` new episodes.

        Args:
            seed: An integer, which may be traced.
            params: The environment's parameters; by default `env.default_params`.

        Returns:
            The state of a run: a pytree of its weights, its optimizer, its curriculum and its episodes in progress.
        """
        if np.shape(seed) or getattr(seed, "dtype", np.dtype(type(seed))) not in _INTEGERS:
            raise UsageError(f"seed must be one whole number, not {seed!r}")
        return self._learner.init(seed, self._or_default(params), self.config)

    def update(self, state: TrainState, params: Any = None) -> tuple[TrainState, Report]:
        """One rollout of `config.batch_size` samples, and its gradient steps.

        The schedules end after `config.updates` calls, and then keep their last values.

        Args:
            state: From `init` or the last `update`.
            params: The environment's parameters; by default `env.default_params`.

        Returns:
            The next state, and a report. That has the count of finished `episodes`, the `means` of their return,
            length and metrics, the `losses`, and the figures of the `curriculum`.
        """
        updates = np.int32(self.config.updates)
        state, totals = self._learner.update(state, self._or_default(params), self.config, updates)
        return state, self._learner.report(state, totals, self.config, updates)

    def policy(self, state: TrainState, *, greedy: bool = False) -> Policy:
        """The agent of one run, for `evaluate` or `rollout`.

        Args:
            state: Of one run, with no batch axis.
            greedy: It makes each choice by the likeliest option, and does not sample.

        Returns:
            The policy.
        """
        return Agent(named_leaves(state.weights), self.network, greedy)

    def _or_default(self, params: Any) -> Any:
        return self.env.default_params if params is None else params
