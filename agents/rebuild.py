"""A run's environment and parameters, built again from its recipe. No code that the run names is ever imported."""

import os
from collections.abc import Mapping
from typing import Any

from jaxcluster.agents.adversaries import side_as_trained
from jaxcluster.agents.recipe import attacked_in
from jaxcluster.core import catalogue, families, registry
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, argument

Recipe = Mapping[str, Any]


def wrappers_of(recipe: Recipe) -> list[str]:
    """The module:class of each wrapper that a run was trained in."""
    names = recipe["env"]["wrappers"] or []
    return [str(name) for name in (names if isinstance(names, list) else [names])]


def stored_id(recipe: Recipe) -> str:
    """The run's id, if that is all that it takes to build its environment."""
    id = families.canonical(str(recipe["env"]["id"]))
    if id not in registry.env_ids():
        name = id if ":" in id else f"the module:Class that is registered as {id}"
        raise UsageError(f"the run has an environment of its own, and never imports code by itself; name it: {name}")
    if wrappers := wrappers_of(recipe):
        raise UsageError(
            f"the run was trained inside {', '.join(wrappers)}, and never imports code by itself; name a "
            f"module:function that builds the wrapped environment, or name {id} to go without the wrapper"
        )
    return id


def is_of(recipe: Recipe, id: str | None) -> bool:
    """Whether the run is of this environment, under either its registered id or its module:object."""
    return families.same_id(recipe["env"]["id"], id)


def make(recipe: Recipe, id: str, changes: Mapping[str, Any]) -> Environment:
    """The environment `id` with these options, on top of the run's if it has that id too."""
    options = {**(recipe["env"]["options"] if is_of(recipe, id) else {}), **changes}
    for name, value in options.items():
        if isinstance(value, dict) and "in_memory" in value:
            raise UsageError(
                f"the run was given its {name} in memory, and does not hold that data; "
                f"name a file with {argument(name)}, or give that data again from Python"
            )
    return registry.make(id, **options)


def params_of(recipe: Recipe, env: Environment) -> Any:
    """The default parameters of `env`, with the values that the run had."""
    values = recipe.get("params")
    return env.default_params.replace(**values) if values else env.default_params


def as_trained(recipe: Recipe) -> tuple[Environment, Any]:
    """The very environment and parameters of a run, so its files must be where they were, and unchanged."""
    id, options, digests = stored_id(recipe), recipe["env"]["options"], recipe["env"].get("sha256", {})
    for name in digests:
        if not os.path.exists(str(options.get(name))):
            raise UsageError(f"its {name} is no longer at {options.get(name)}")
    env = make(recipe, id, {})
    for name, digest in digests.items():
        if registry.digests_of(env).get(name) != digest:
            raise UsageError(f"its {name} has changed since the run began")
    return env if attacked_in(recipe) is None else side_as_trained(recipe, env), params_of(recipe, env)


def left_out(recipe: Recipe, env: Environment) -> list[str]:
    """The user's own code that a run was trained in, and that `env` lacks."""
    id = str(recipe["env"]["id"])
    built_in = any(id in (known, entry.entry_point) for known, entry in catalogue.BUILT_IN.items())
    present = set()
    for layer in env._wrapper_chain():
        kind = type(layer)  # a script that trains is `__main__`, and has another name when it is imported
        classes = {f"{module}:{kind.__qualname__}" for module in (kind.__module__, "__main__")}
        present |= {layer.id, families.registered_id(layer), *classes}
    own = [*wrappers_of(recipe), *[id] * (not built_in)]
    return [name for name in own if present.isdisjoint({name, families.canonical(name)})]


def other_options(recipe: Recipe, env: Environment) -> dict[str, Any]:
    """The run's values of the options that `env` has otherwise, if that is the run's and not a built-in one.

    Such an environment must always be named, which does not bring the run's options with it.
    """
    if families.canonical(str(env.id)) in catalogue.BUILT_IN or not is_of(recipe, env.id):
        return {}
    now, then = registry.options_of(env), recipe["env"]["options"]
    return {
        name: value for name, value in then.items() if not isinstance(value, dict | list) and now.get(name) != value
    }
