"""Learning curves: the agent's return on unseen episodes at fixed presets, whatever the curriculum is doing."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxcluster.agents.config import TrainConfig
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import look_up
from jaxcluster.core.evaluation import evaluate, tile_of
from jaxcluster.core.policy import Policy

PREFIX = "eval/"  # of a curve's column in the log
_POINTS = 16
_LEAST_EPISODES, _MOST_EPISODES = 8, 256
_SHARE = 0.1  # of the steps of training that a curve may play on top


def presets(env: Environment, names: Iterable[str]) -> dict[str, Any]:
    """The parameters of each curve."""
    known = {"default": env.default_params, **env.presets}
    return {name: look_up("preset", name, known) for name in names}


def episodes(env: Environment, config: TrainConfig) -> int:
    """How many are behind each point: a power of two, and fewer in a short run."""
    affordable = int(_SHARE * config.steps / _POINTS / env.max_steps)
    most = min(_MOST_EPISODES, env.evaluation_episodes)
    return min(most, max(_LEAST_EPISODES, 1 << affordable.bit_length() >> 1))


def record(env: Environment, config: TrainConfig, seed: int) -> dict[str, Any]:
    """What a run keeps of how its curves are measured."""
    return {"curves": {"episodes": episodes(env, config), "seed": seed}}


def is_due(config: TrainConfig, before: int, after: int) -> bool:
    """Whether a chunk from update `before` to `after` ends in a point. The last one does."""
    return bool(config.eval_presets) and before * _POINTS // config.updates < after * _POINTS // config.updates


def point(env: Environment, config: TrainConfig, agent: Policy, seed: int) -> dict[str, float]:
    """The entries for a row of the log. Every point meets the same episodes."""
    count = episodes(env, config)
    return {
        PREFIX + name: float(evaluate(env, agent, count, seed, params).returns.mean(dtype=np.float64))
        for name, params in presets(env, config.eval_presets.split()).items()
    }


def of_baseline(
    env: Environment, policy: Policy, names: Iterable[str], count: int, seed: int, later: int = 0
) -> dict[str, Any]:
    """Its entry in baselines.json. The compiled program also serves a `later` evaluation of that many episodes."""
    played = max(count, min(later, tile_of(env)))
    returns = {
        name: float(evaluate(env, policy, played, seed, params).returns[:count].mean(dtype=np.float64))
        for name, params in presets(env, names).items()
    }
    return {"advantage": policy.advantage, "returns": returns}
