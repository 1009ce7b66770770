"""Environments, networks and policies from what was typed."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jax

from jaxcluster.cli import output
from jaxcluster.cli.parsing import Parser, Settings
from jaxcluster.core import catalogue, registry
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, look_up, unknown
from jaxcluster.core.policy import PRETRAINED, Policy, require_suited
from jaxcluster.core.settings import plain_values
from jaxcluster.core.trajectory import begin

_SETTINGS_HELP = (
    "Any size or parameter of the environment is a flag too, such as --num-gpus 32 or "
    "--attack-probability 0.1. `jaxcluster envs` lists them."
)


def add_environment_flags(parser: Parser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help=f"an id or module:object (default {registry.DEFAULT_ID})")
    add_preset_and_network(parser)


def add_preset_and_network(parser: Parser) -> None:
    parser.epilog = _SETTINGS_HELP
    parser.add_argument("--preset", help="named parameters, such as calm, default or harsh")
    parser.add_argument("--network", metavar="MODULE:OBJECT", help="a Flax module, or a function from env to one")


def add_policy_flags(parser: Parser, use_of_several: str) -> None:
    help = f"a baseline, {PRETRAINED}, a run or module:object; repeat it to {use_of_several} (default: baselines)"
    parser.add_argument("--policy", action="append", metavar="NAME_OR_RUN", help=help)
    parser.add_argument("--greedy", action="store_true", help="trained agents make each choice by its likeliest option")


def add_logger_flags(parser: Parser) -> None:
    parser.add_argument("--tensorboard", action="store_true", help="also log to the folder tensorboard in --out")
    parser.add_argument("--callback", metavar="MODULE:FUNCTION", help="call function(row) with each row of the log")


def environment(
    id: str | None, preset: str | None, settings: Settings, stored: Mapping[str, Any] | None = None
) -> tuple[Environment, Any]:
    """The environment and its parameters. What was typed overrides what a `fusion_barrier` run has."""
    if stored is not None and id is None:
        id = stored["env"]["id"]
        if id not in registry.env_ids():
            raise UsageError(f"the run has an environment of its own, and never imports code by itself; name it: {id}")
        if wrappers := _wrappers(stored):
            raise UsageError(
                f"the run was trained inside {', '.join(wrappers)}, and never imports code by itself; name a "
                f"module:function that builds the wrapped environment, or name {id} to go without the wrapper"
            )
    id = id or registry.DEFAULT_ID
    inherited = stored if stored is not None and stored["env"]["id"] == id else {"env": {"options": {}}}
    options = {**inherited["env"]["options"], **settings.claim(registry.option_defaults(id))}
    if stored is not None:
        from jaxcluster.agents import recipe

        recipe.require_stored(options)
    env = registry.make(id, **options)
    params = env.default_params if preset is None else look_up("preset", preset, env.presets)
    changes = {**({} if preset else inherited.get("params", {})), **settings.claim(plain_values(params))}
    settings.refuse_the_rest()
    for note in env.notes:
        output.note(note)
    return env, params.replace(**changes) if changes else params


def _wrappers(run: Mapping[str, Any]) -> list[str]:
    """The module:class of each that a run was trained in."""
    names = run["env"]["wrappers"] or []
    return [str(name) for name in (names if isinstance(names, list) else [names])]


def _left_out(run: Mapping[str, Any], env: Environment) -> list[str]:
    """The user's own code that a run was trained in, and that `env` lacks."""
    id = str(run["env"]["id"])
    own = [] if id in (*catalogue.BUILT_IN, *(entry.entry_point for entry in catalogue.BUILT_IN.values())) else [id]
    present = set()
    for layer in env._layers():
        kind = type(layer)  # a script that trains is `__main__`, and has another name when it is imported
        present |= {layer.id, f"{kind.__module__}:{kind.__qualname__}", f"__main__:{kind.__qualname__}"}
    return [name for name in [*_wrappers(run), *own] if name not in present]


def trained_on(names: list[str]) -> dict[str, Any] | None:
    """The environment and sizes of the first run among the policies."""
    for name in names:
        if Path(name, "config.json").is_file():
            from jaxcluster.agents.runs import RunFolder

            return {"env": RunFolder(name).read_recipe()["env"]}
    return None


def network(name: str | None, env: Environment) -> Any:
    if name is None:
        return None
    import flax.linen

    return registry.import_instance(name, flax.linen.Module, env)


def policies(
    names: Iterable[str], env: Environment, greedy: bool = False, network_name: str | None = None
) -> dict[str, Policy]:
    """The policies by name, each known to fit the environment."""
    own_network = network(network_name, env)
    found = {name: _policy(name, env, greedy, own_network) for name in names}
    if own_network is not None and not any(getattr(one, "network", None) is own_network for one in found.values()):
        raise UsageError("--network is for a run with a network of its own, and no --policy is one")
    for name in found.keys() - env.baselines.keys():
        _require_fit(name, found[name], env)
    return found


def _policy(name: str, env: Environment, greedy: bool, own_network: Any) -> Policy:
    """A baseline, `pretrained`, a run folder or a module:object, tried in that order."""
    if name in env.baselines:
        return env.baselines[name]
    if name == PRETRAINED:
        from jaxcluster.agents import load_policy

        return load_policy(name, greedy=greedy)
    if Path(name).is_dir():
        from jaxcluster.agents import load_policy, recipe, runs

        run = runs.RunFolder(name).read_recipe()
        if missing := _left_out(run, env):
            output.note(f"warning: {name} was trained in {', '.join(missing)}, and plays here in {env.id} without it")
        return load_policy(name, greedy=greedy, network=own_network if recipe.has_own_network(run) else None)
    if "/" in name or Path(name).exists():
        raise UsageError(f"there is no run folder at {name}")
    if ":" in name:
        return registry.import_instance(name, Policy, env)
    raise unknown("policy", name, [*env.baselines, PRETRAINED])


def _require_fit(name: str, policy: Policy, env: Environment) -> None:
    """Traces one action, so that a misfit shows before any long work."""
    require_suited(policy, env)

    def first_action() -> Any:
        player = begin(env, policy, jax.random.key(0), env.default_params)
        seen = env.unwrap_state(player.state) if policy.privileged else player.timestep.observation
        return policy.act(jax.random.key(1), player.memory, seen)[1]

    found, needed = (
        [leaf.shape for leaf in jax.tree.leaves(jax.eval_shape(action))]
        for action in (first_action, lambda: env.action_space.sample(jax.random.key(0)))
    )
    if sum(map(math.prod, found)) != sum(map(math.prod, needed)):
        raise UsageError(f"{name} gives actions of shape {found}, and {env.id} needs {needed}")
