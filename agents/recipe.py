"""A run's full configuration, as plain data. It names the user's own code, and never holds or imports it."""

import contextlib
import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxcluster.agents.config import BEFORE_THEY_EXISTED, TrainConfig
from jaxcluster.agents.defaults import built_in_networks, default_network
from jaxcluster.core import families
from jaxcluster.core.curriculum import Curriculum
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, argument
from jaxcluster.core.game import AdversarySide
from jaxcluster.core.registry import digests_of, make, options_of
from jaxcluster.core.settings import plain_values
from jaxcluster.wrappers import AutoReset, CustomReward, EpisodeStatistics, Wrapper

ATTACKED = "attacked"  # the entry of the environment that only an adversary's run has
_LONGEST_LISTED = 64  # entries of an array that is written out in full
_NEWER_OPTIONS = {"busy_start": False, "cooldown_jobs": 0}  # as a run that lacks them had them


def code_name(thing: Any) -> str:
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{named.__module__}:{named.__qualname__}"


def _is_array(thing: Any) -> bool:
    return hasattr(thing, "__array__") and not isinstance(thing, type)


def _is_record(thing: Any) -> bool:
    return dataclasses.is_dataclass(thing) and not isinstance(thing, type)


def _fields(record: Any) -> dict[str, Any]:
    skipped = ("parent", "name") if isinstance(record, nn.Module) else ()
    names = [field.name for field in dataclasses.fields(record) if field.init and field.name not in skipped]
    return {name: getattr(record, name) for name in names}


def _options(curriculum: Curriculum) -> dict[str, Any]:
    """The fields of a dataclass, or else the public attributes that are single values."""
    if _is_record(curriculum):
        return _fields(curriculum)
    public = {name: value for name, value in getattr(curriculum, "__dict__", {}).items() if not name.startswith("_")}
    return {name: value for name, value in public.items() if isinstance(value, bool | int | float | str)}


def _as_data(thing: Any) -> Any:
    """What stands in JSON for a thing that it cannot hold. Code is known by its name, and data by a digest."""
    if isinstance(thing, os.PathLike):
        return os.fspath(thing)
    if isinstance(thing, np.dtype) or (isinstance(thing, type) and _is_scalar_type(thing)):
        return np.dtype(thing).name
    if isinstance(thing, Mapping):
        return dict(thing)
    if _is_array(thing) and np.size(thing) <= _LONGEST_LISTED:
        return np.asarray(thing).tolist()
    if _is_array(thing) or _is_record(thing):
        digest = hashlib.sha256()
        for part in _contents(thing):
            digest.update(b"%d:" % len(part) + part)
        return {"in_memory": "array" if _is_array(thing) else code_name(thing), "sha256": digest.hexdigest()}
    return code_name(thing)


def _is_scalar_type(kind: type) -> bool:
    return issubclass(kind, np.number | np.bool_) or isinstance(getattr(kind, "dtype", None), np.dtype)


def _contents(thing: Any) -> Iterator[bytes]:
    if _is_record(thing) or isinstance(thing, Mapping):
        yield from _contents(list((_fields(thing) if _is_record(thing) else thing).items()))
    elif isinstance(thing, list | tuple):
        yield b"[%d]" % len(thing)
        for entry in thing:
            yield from _contents(entry)
    elif _is_array(thing) and (array := np.asarray(thing)).dtype.kind in "biufc":
        yield f"{array.dtype.str}{array.shape}".encode()
        yield array.tobytes()
    else:
        yield json.dumps(np.asarray(thing).tolist() if _is_array(thing) else thing, default=_as_data).encode()


def scheduler_record(side: AdversarySide) -> dict[str, Any]:
    """The frozen scheduler of an adversary's run. The digest is of its numbers, such as weights or constants."""
    numbers = [leaf for leaf in jax.tree.leaves(side.scheduler) if _is_array(leaf)]
    digest = hashlib.sha256(b"".join(_contents(numbers))).hexdigest()
    return {"name": side.scheduler_name, "sha256": digest, "greedy": getattr(side.scheduler, "greedy", False)}


def attacked_in(recipe: Mapping[str, Any]) -> dict[str, Any] | None:
    """`scheduler_record` if the run's agent is an adversary, and None if it is a scheduler."""
    record = recipe["env"].get(ATTACKED)
    if record is not None and not (isinstance(record, dict) and isinstance(record.get("name"), str)):
        raise UsageError(f"the run's configuration is damaged ({ATTACKED!r} names no scheduler)")
    return record


def _describe_network(network: nn.Module) -> dict[str, Any]:
    kind = type(network).__name__ if type(network) in built_in_networks().values() else code_name(network)
    return {"kind": kind, "options": _fields(network)}


def describe(
    env: Environment, params: Any, config: TrainConfig, network: nn.Module, curriculum: Curriculum | None = None
) -> dict[str, Any]:
    reward, wrappers = None, []
    while isinstance(env, Wrapper) and env._made_from is None:  # those within what `make` built come back with it
        if isinstance(env, CustomReward) and reward is None:
            reward = code_name(env.reward)
        elif not isinstance(env, AutoReset | EpisodeStatistics):
            wrappers.append(code_name(env))
        env = env.env
    attacked = {}
    if isinstance(env, AdversarySide):
        attacked, env = {ATTACKED: scheduler_record(env)}, env.env
    recipe = {
        "env": {
            "id": env.id or code_name(env),
            "options": options_of(env),
            "sha256": digests_of(env),
            "reward": reward,
            "wrappers": wrappers,
            **attacked,
        },
        "params": plain_values(params),
        "config": plain_values(config),
        "network": _describe_network(network),
    }
    if curriculum is not None:
        recipe["curriculum"] = {"kind": code_name(curriculum), "options": _options(curriculum)}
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


def stored_config(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A run's settings, with those that are newer than it is."""
    return plain_values(TrainConfig()) | BEFORE_THEY_EXISTED | stored["config"]


def _with_defaults(stored: dict[str, Any], folder: object) -> dict[str, Any]:
    """A run lacks the settings that are newer than it is."""
    options = {} if has_own_network(stored) else _fields(stored_network(stored, folder))
    network = stored["network"] | {"options": json.loads(json.dumps(options)) | stored["network"]["options"]}
    return stored | {"config": stored_config(stored), "network": network}


def require_same(stored: dict[str, Any], wanted: dict[str, Any], folder: object) -> None:
    """A file may have moved, but not changed."""
    old, new = stored["env"].get("sha256", {}), wanted["env"]["sha256"]
    paths = {name: wanted["env"]["options"][name] for name in new if name in old}
    for name, path in paths.items():
        if old[name] != new[name]:
            raise UsageError(
                f"cannot resume {folder}: the contents of its {name} have changed ({path} has the SHA-256 "
                f"{new[name]}, and the run began with {old[name]}); "
                f"restore the file, or start a new run with {argument('init_from')}"
            )
    stored = _with_defaults(stored, folder)
    id = (wanted if families.same_id(stored["env"]["id"], wanted["env"]["id"]) else stored)["env"]["id"]
    newer = {name: value for name, value in _NEWER_OPTIONS.items() if name in wanted["env"]["options"]}
    env = stored["env"] | {"id": id, "options": newer | stored["env"]["options"] | paths}
    changes = differences(stored | {"env": env}, wanted)
    if changes:
        raise UsageError(
            f"cannot resume {folder} with other settings ({'; '.join(changes)}); "
            f"to train its agent further, start a new run with {argument('init_from')}"
        )


def has_own_network(recipe: dict[str, Any]) -> bool:
    return recipe["network"]["kind"] not in list(built_in_networks())


def _had(recipe: dict[str, Any], network: nn.Module) -> bool:
    """Modules are not compared, since that of a script is `__main__` until it is imported."""
    stored, given = (
        re.sub(r'"[\w.]+:(?=\w)', '"', json.dumps(one, default=_as_data, sort_keys=True))
        for one in (recipe["network"], _describe_network(network))
    )
    return stored == given


def stored_network(recipe: dict[str, Any], folder: object, env: Environment | None = None) -> nn.Module:
    """A user's own network is found only if it is the one that is registered for `env`."""
    kind, options = recipe["network"]["kind"], recipe["network"]["options"]
    if has_own_network(recipe):
        if env is not None and (families.part(env, "network") or families.part(env, "memory")):
            config = TrainConfig().replace(**stored_config(recipe))
            if _had(recipe, registered := default_network(env, config)):
                return registered
            with contextlib.suppress(UsageError):  # its fields may follow from options that `env` has otherwise
                plain = {name: one for name, one in recipe["env"]["options"].items() if not isinstance(one, dict)}
                its_own = make(env.id, **plain) if env.id and families.same_id(recipe["env"]["id"], env.id) else env
                if _had(recipe, default_network(its_own, config)):
                    return registered
            raise UsageError(
                f"{folder} has the network {kind} with {options}, which is not the one that is registered for its "
                f"environment; name it with {argument('network')}"
            )
        raise UsageError(
            f"{folder} has a network of its own ({kind}), and a run never imports code by itself; "
            f"name it with {argument('network')}"
        )
    try:
        return built_in_networks()[kind](
            **{name: tuple(v) if isinstance(v, list) else v for name, v in options.items()}
        )
    except (TypeError, AttributeError) as error:
        raise UsageError(f"the configuration of {folder} is damaged ({error})") from error
