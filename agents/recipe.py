"""A run's full configuration, as plain data. It names the user's own code, and never holds or imports it."""

import dataclasses
import json
import os
from typing import Any

import flax.linen as nn
import numpy as np

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.networks import BUILT_IN
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.registry import options_of
from jaxcluster.core.settings import plain_values
from jaxcluster.wrappers import AutoReset, CustomReward, EpisodeStatistics, Wrapper


def _name(thing: Any) -> str:
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{named.__module__}:{named.__qualname__}"


def _as_data(thing: Any) -> Any:
    if isinstance(thing, np.generic):
        return thing.item()
    return os.fspath(thing) if isinstance(thing, os.PathLike) else _name(thing)


def describe(env: Environment, params: Any, config: TrainConfig, network: nn.Module) -> dict[str, Any]:
    reward, wrappers = None, []
    while isinstance(env, Wrapper) and env._options is None:  # those within what `make` built come back with it
        if isinstance(env, CustomReward) and reward is None:
            reward = _name(env.reward)
        elif not isinstance(env, AutoReset | EpisodeStatistics):
            wrappers.append(_name(env))
        env = env.env
    fields = [field.name for field in dataclasses.fields(network) if field.name not in ("parent", "name")]
    kind = type(network).__name__ if type(network) in BUILT_IN.values() else _name(network)
    recipe = {
        "env": {
            "id": env.id or _name(env),
            "options": options_of(env),
            "reward": reward,
            "wrappers": wrappers,
        },
        "params": plain_values(params),
        "config": plain_values(config),
        "network": {"kind": kind, "options": {name: getattr(network, name) for name in fields}},
    }
    return json.loads(json.dumps(recipe, default=_as_data))


def differences(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """Each value under the keys of `wanted` that is not as it was stored, in words."""

    def values(data: Any, prefix: str = "") -> dict[str, Any]:
        if not isinstance(data, dict):
            return {prefix.removesuffix("."): data}
        return {name: value for key, part in data.items() for name, value in values(part, f"{prefix}{key}.").items()}

    old, new = values({part: stored.get(part) for part in wanted}), values(wanted)
    return [
        f"{name} was {old.get(name, 'not set')} and is now {new.get(name, 'not set')}"
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


def require_same(stored: dict[str, Any], wanted: dict[str, Any], folder: object) -> None:
    changes = differences(stored, wanted)
    if changes:
        raise UsageError(
            f"cannot resume {folder} with other settings ({'; '.join(changes)}); "
            "to train its agent further, start a new run with --init-from"
        )


def has_own_network(recipe: dict[str, Any]) -> bool:
    return recipe["network"]["kind"] not in list(BUILT_IN)


def stored_network(recipe: dict[str, Any], folder: object) -> nn.Module:
    kind, options = recipe["network"]["kind"], recipe["network"]["options"]
    if has_own_network(recipe):
        raise UsageError(
            f"{folder} has a network of its own ({kind}), and a run never imports code by itself; "
            "name it with --network, or pass network= in Python"
        )
    try:
        return BUILT_IN[kind](**{name: tuple(v) if isinstance(v, list) else v for name, v in options.items()})
    except (TypeError, AttributeError) as error:
        raise UsageError(f"the configuration of {folder} is damaged ({error})") from error
