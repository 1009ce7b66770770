"""Finding the parts of the family that an environment belongs to."""

import sys
from collections.abc import Iterator
from typing import Any

from jaxcluster.core import registry, spaces
from jaxcluster.core.catalogue import Family
from jaxcluster.core.environment import Environment


def load(family: Family, name: str) -> Any:
    """A part of a record, imported if need be."""
    given = getattr(family, name)
    return registry.import_object(given) if isinstance(given, str) and name != "pretrained" else given


def _id_for(builder: Any) -> str | None:
    """The id whose entry point is this very object. It imports nothing."""
    for id, (entry_point, _) in registry.entries().items():
        if isinstance(entry_point, str):
            module, _, name = entry_point.partition(":")
            entry_point = getattr(sys.modules.get(module), name, "")
        if entry_point is builder:
            return id
    return None


def canonical(id: str) -> str:
    """The registered id that a "module:object" stands for, if its module has been imported; otherwise `id` itself."""
    module, _, name = id.partition(":")
    builder = vars(sys.modules[module]).get(name) if module in sys.modules else None
    by_name = (known for known, entry in registry.entries().items() if entry.entry_point == id)
    return next(by_name, None) or (builder is not None and _id_for(builder)) or id


def same_id(first: object, second: object) -> bool:
    return canonical(str(first)) == canonical(str(second))


def registered_id(env: Environment) -> str | None:
    """The id that `env` itself is an instance of: not through a wrapper, and not as a subclass."""
    made = env._made_from
    if made is not None and env.id in registry.entries():
        return env.id
    return (_id_for(made.factory) if made is not None else None) or _id_for(type(env))


def of_observation(observation: Any) -> Family | None:
    """The family that declares the class of this observation, or the nearest of its bases."""
    declaring = [entry.family for entry in registry.entries().values() if entry.family.observation is not None]
    by_class = {load(family, "observation"): family for family in reversed(declaring)}
    return next((by_class[kind] for kind in type(observation).__mro__ if kind in by_class), None)


def _candidates(env: Environment) -> Iterator[Family]:
    """The nearest first: of each layer whose spaces are still those of `env`, and then of its observation's class."""
    for layer in env._wrapper_chain():
        if layer is env or all(map(spaces.alike, _spaces(env), _spaces(layer))):
            yield from filter(None, [layer._family])
            ids = [registered_id(layer), *map(_id_for, type(layer).__mro__)]
            families = [registry.entries()[id].family for id in ids if id is not None]
            yield from (family for family in families if _keeps_its_observation(layer, family))
    if family := of_observation(observation_fields(env)):
        yield family


def _spaces(env: Environment) -> tuple[spaces.Space, spaces.Space]:
    return env.observation_space, env.action_space


def _keeps_its_observation(env: Environment, family: Family) -> bool:
    return family.observation is None or isinstance(observation_fields(env), load(family, "observation"))


def observation_fields(env: Environment) -> Any:
    """An instance of the observation's class with a space in each field, or None if it is a plain array."""
    space = env.observation_space
    return space.spaces if isinstance(space, spaces.Tree) else None


def part(env: Environment, name: str) -> Any:
    """The `network`, `memory`, `flat_action` or `pretrained` that suits `env`, or None if no family has one."""
    return next((load(family, name) for family in _candidates(env) if getattr(family, name) is not None), None)


def picture(env: Environment) -> Any:
    """A picture reads the state, and a wrapper or a subclass may have changed the rules. So they inherit none."""
    id = registered_id(env)
    return None if id is None else load(registry.entries()[id].family, "picture")
