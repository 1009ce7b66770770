"""Environments, networks and policies from what was typed."""

import functools
import inspect
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from jaxcluster.cli.parsing import Parser, Settings
from jaxcluster.core import registry
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, look_up, unknown
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import declarations, plain_values
from jaxcluster.core.trajectory import begin

SETTINGS_HELP = (
    "Any size or parameter of the environment is a flag too, such as --num-gpus 32 or "
    "--attack-probability 0.1. `jaxcluster envs` lists them."
)


def add_environment_flags(parser: Parser) -> None:
    parser.epilog = SETTINGS_HELP
    parser.add_argument("id", nargs="?", metavar="ID", help=f"an id or module:object (default {registry.DEFAULT_ID})")
    parser.add_argument("--preset", help="named parameters, such as calm, default or harsh")
    parser.add_argument("--network", metavar="MODULE:OBJECT", help="a Flax module, or a function from env to one")


def option_defaults(id: str) -> dict[str, Any]:
    build = registry.factory(id)
    accepted = inspect.signature(build).parameters
    plain = {name: entry.default for name, entry in accepted.items() if entry.kind is not entry.VAR_KEYWORD}
    return plain | {name: declared.default for name, declared in declarations(build).items()}


def environment(
    id: str | None, preset: str | None, settings: Settings, stored: Mapping[str, Any] | None = None
) -> tuple[Environment, Any]:
    """The environment and its parameters. What was typed overrides what a `stored` run has."""
    if stored is not None and id is None:
        id = stored["env"]["id"]
        if id not in registry.env_ids():
            raise UsageError(f"the run has an environment of its own, and never imports code by itself; name it: {id}")
    id = id or registry.DEFAULT_ID
    inherited = stored if stored is not None and stored["env"]["id"] == id else {"env": {"options": {}}}
    env = registry.make(id, **{**inherited["env"]["options"], **settings.claim(option_defaults(id))})
    params = env.default_params if preset is None else look_up("preset", preset, env.presets)
    changes = {**({} if preset else inherited.get("params", {})), **settings.claim(plain_values(params))}
    settings.refuse_the_rest()
    return env, params.replace(**changes) if changes else params


def _users_object(name: str, kind: type, env: Environment) -> Any:
    """What "module:object" gives: an instance of `kind`, a subclass to construct, or a function of the environment."""
    found = registry.import_object(name)
    if isinstance(found, type) and issubclass(found, kind):
        try:
            found = found()
        except TypeError as error:
            raise UsageError(f"cannot construct {name} without arguments: {error}") from error
    elif inspect.isroutine(found):
        found = found(env)
    if not isinstance(found, kind):
        raise UsageError(f"{name} gave a {type(found).__name__}, not a {kind.__name__}")
    return found


def network(name: str | None, env: Environment) -> Any:
    if name is None:
        return None
    import flax.linen

    return _users_object(name, flax.linen.Module, env)


def policy(name: str, env: Environment, greedy: bool = False, network_name: str | None = None) -> Policy:
    """A baseline, a run folder or a module:object, tried in that order."""
    if name in env.baselines:
        return env.baselines[name]
    if Path(name).is_dir():
        from jaxcluster.agents import load_policy, networks, runs

        has_own = runs.RunFolder(name).read_recipe()["network"]["kind"] not in list(networks.BUILT_IN)
        return load_policy(name, greedy=greedy, network=network(network_name, env) if has_own else None)
    if "/" in name or Path(name).exists():
        raise UsageError(f"there is no run folder at {name}")
    if ":" in name:
        return _users_object(name, Policy, env)
    raise unknown("policy", name, env.baselines)


def require_fit(env: Environment, policies: Mapping[str, Policy]) -> None:
    """Traces one action of each policy that is not a baseline, so that a misfit shows before any long work."""

    def first_action(policy: Policy) -> Any:
        player = begin(env, policy, jax.random.key(0), env.default_params)
        seen = env.unwrap_state(player.state) if policy.privileged else player.timestep.observation
        return policy.act(jax.random.key(1), player.memory, seen)[1]

    def shapes(action: Any) -> list[tuple[int, ...]]:
        return [leaf.shape for leaf in jax.tree.leaves(action)]

    for name in policies.keys() - env.baselines.keys():
        found = shapes(jax.eval_shape(functools.partial(first_action, policies[name])))
        needed = shapes(jax.eval_shape(env.action_space.sample, jax.random.key(0)))
        if sum(map(math.prod, found)) != sum(map(math.prod, needed)):
            raise UsageError(f"{name} gives actions of shape {found}, and {env.id} needs {needed}")
