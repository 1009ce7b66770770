"""Learning curves: the agent's return on unseen episodes at fixed presets, whatever the curriculum is doing."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxcluster.agents.config import TrainConfig
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import look_up
from jaxcluster.core.evaluation import evaluate, tile_of
from jaxcluster.core.metrics import UNFINISHED
from jaxcluster.core.policy import Policy
from jaxcluster.wrappers import Wrapper

PREFIX = "eval/"  # of a curve's column in the log
LEFT = f"{UNFINISHED}/"  # of the column that a point also has if the agent left jobs
OWN = "own"  # names the run's own parameters
_POINTS = 16
_LEAST_EPISODES, _MOST_EPISODES = 8, 256
_SHARE = 0.1  # of the steps of training that a curve may play on top


def presets(env: Environment, own: Any, names: Iterable[str]) -> dict[str, Any]:
    """The parameters of each curve. The run's `own` stand in for defaults that the environment does not have."""
    known = {"default": env.default_params, **env.presets}
    if type(own) is not type(known["default"]):
        known["default"] = own
    return {name: look_up("preset", name, {OWN: own, **known}) for name in names}


def for_scoring(env: Environment) -> Environment:
    """`env` in a form that `evaluate` compiles once, however often it is called."""
    env = env.episodic(own_reward=True)
    try:
        hash(env)
    except TypeError:
        return Wrapper(env)
    return env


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


def point(env: Environment, own: Any, config: TrainConfig, agent: Policy, seed: int) -> dict[str, float]:
    """The entries for a row of the log. Every point meets the same episodes."""
    entries = {}
    for name, params in presets(env, own, config.eval_presets.split()).items():
        played = evaluate(env, agent, episodes(env, config), seed, params)
        entries[PREFIX + name] = float(played.returns.mean(dtype=np.float64))
        if np.any(left := played.metrics.get(UNFINISHED, 0)):
            entries[LEFT + name] = float(np.mean(left))
    return entries


def of_baseline(
    env: Environment, policy: Policy, by_preset: Mapping[str, Any], count: int, seed: int, later: int = 0
) -> dict[str, Any]:
    """Its entry in baselines.json. The compiled program also serves a `later` evaluation of that many episodes."""
    wide = max(count, min(later, tile_of(env)))
    played = {name: evaluate(env, policy, wide, seed, params) for name, params in by_preset.items()}
    return {
        "advantage": policy.advantage,
        "returns": {name: float(one.returns[:count].mean(dtype=np.float64)) for name, one in played.items()},
        "left_jobs": any(np.any(one.metrics.get(UNFINISHED, np.zeros(0))[:count]) for one in played.values()),
    }
