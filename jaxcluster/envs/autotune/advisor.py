"""A policy for `Autotune-v0`, put to work on live metrics."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import SEED
from jaxcluster.core.keys import fold_in
from jaxcluster.core.policy import Policy
from jaxcluster.envs.autotune.encoder import StateEncoder
from jaxcluster.envs.autotune.types import ACTIONS


class Advisor:
    """Answers each metrics dictionary with the name of an action. It keeps the policy's memory between calls.

    Args:
        policy: A baseline of `Autotune-v0`, or an agent that was trained on it without `show_settings`.
        encoder: Turns the metrics into the eight numbers. By default it has the environment's bounds.
        seed: For a policy that draws its actions.
    """

    def __init__(self, policy: Policy, encoder: StateEncoder | None = None, seed: int = 0) -> None:
        if not isinstance(policy, Policy) or policy.privileged:
            raise UsageError("an Advisor needs a Policy that acts on observations, such as load_policy(run)")
        self._policy, self._encoder = policy, encoder or StateEncoder()
        self._key, self._calls = jax.random.key(SEED.cast("seed", seed)), 0
        self._act = jax.jit(lambda key, call, memory, seen: policy.act(fold_in(key, call), memory, seen))

    def __call__(self, metrics: Mapping[str, Any]) -> str:
        """The advice for one control interval. The policy takes it as followed.

        Args:
            metrics: As `StateEncoder.from_metrics` reads them.

        Returns:
            One of `ACTIONS`.
        """
        seen = self._encoder.from_metrics(metrics)
        if not self._calls:
            self._memory: Any = self._policy.init(jax.numpy.asarray(seen))
        self._memory, action = self._act(self._key, np.uint32(self._calls % 2**32), self._memory, seen)
        self._calls += 1
        if np.shape(action) or not 0 <= action < len(ACTIONS):
            raise UsageError(f"the policy chose {action}, which is no action of Autotune-v0")
        return ACTIONS[int(action)]
