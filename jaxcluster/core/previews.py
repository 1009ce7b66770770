"""What can be known of an environment's episodes by tracing alone, with nothing compiled or run."""

from typing import Any

import jax

from jaxcluster.core.environment import Environment
from jaxcluster.core.trees import total_bytes


def episode_bytes(env: Environment, params: Any) -> int:
    """Of one state and its time step. It gives a lower bound for a batch that may be too large even to trace."""
    return total_bytes(jax.eval_shape(lambda: env.reset(jax.random.key(0), params)))


def metric_names(env: Environment, params: Any) -> list[str]:
    """The figures by which an episode can be scored."""
    return ["return", "length", *jax.eval_shape(lambda: env.metrics(env.reset(jax.random.key(0), params)[0]))]
