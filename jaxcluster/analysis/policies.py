"""What the public functions accept for an environment, its parameters and some policies."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import jax

from jaxcluster.core import registry, spaces, tables
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, argument, look_up, unknown
from jaxcluster.core.files import Location
from jaxcluster.core.game import OPTION, AdversarySide
from jaxcluster.core.policy import PRETRAINED, Policy, require_suited
from jaxcluster.core.trajectory import begin

Policies = Mapping[str, Policy | Location] | Iterable[Policy | Location] | Policy | Location
Log = Callable[[str], None]

WARNING = "warning: "


def only_warnings(message: str) -> None:
    """The `Log` of a caller who gave none."""
    if message.startswith(WARNING):
        warnings.warn(message.removeprefix(WARNING), stacklevel=2)


def resolve_env(env: Environment | str, params: Any) -> tuple[Environment, Any]:
    """`params` may also be the name of a preset, or a mapping of changes to the defaults."""
    env = registry.make(env) if isinstance(env, str) else env
    if not isinstance(env, Environment):
        raise UsageError(f"expected an id or a jaxcluster.Environment, not {env!r}")
    if isinstance(params, str):
        return env, look_up("preset", params, env.presets)
    if isinstance(params, Mapping) and not isinstance(env.default_params, Mapping):
        return env, env.default_params.replace(**params)
    return env, env.default_params if params is None else params


def by_name(policies: Policies | None, env: Environment) -> dict[str, Any]:
    """One that is given without a name goes by its path or by its class. None stands for the baselines."""
    policies = list(env.baselines) if policies is None else policies
    if isinstance(policies, Mapping):
        return {str(name): policy for name, policy in policies.items()}
    listed: Any = policies if isinstance(policies, Iterable) and not isinstance(policies, str) else [policies]
    named: dict[str, Any] = {}
    for policy in listed:
        is_text = isinstance(policy, str | os.PathLike)
        name = os.fspath(policy) if is_text else type(policy).__name__
        if name in named and not is_text:
            raise UsageError(f"two policies go by the name {name}; give them in a dictionary, with a name for each")
        named[name] = policy
    return named


def trained_on(policies: Iterable[Any]) -> dict[str, Any] | None:
    """The environment and sizes of the first run among the policies."""
    for policy in policies:
        if isinstance(policy, str | os.PathLike) and Path(policy, "config.json").is_file():
            from jaxcluster.agents.runs import RunFolder  # here, so that baselines do not wait for Flax

            return {"env": RunFolder(policy).read_recipe()["env"]}
    return None


def resolve_policies(
    policies: Policies | None,
    env: Environment,
    greedy: bool = False,
    network: Any = None,
    log: Log = only_warnings,
    params: Any = None,
) -> dict[str, Policy]:
    """The policies by name, each known to fit `env`; by default its baselines. `network` is for runs with their own."""
    given, baselines = by_name(policies, env), env.baselines
    if not given:
        raise UsageError("there are no policies to play")
    found = {name: _policy(one, env, greedy, network, log) for name, one in given.items()}
    if network is not None and not any(getattr(one, "network", None) is network for one in found.values()):
        raise UsageError(f"{argument('network')} is for a run with a network of its own, and no policy is one")
    for name, policy in found.items():
        if not (isinstance(given[name], str) and given[name] in baselines):
            _require_fit(name, policy, env, env.default_params if params is None else params)
    return found


def _policy(given: Any, env: Environment, greedy: bool, network: Any, log: Log) -> Policy:
    """Text names a baseline, `pretrained`, a run folder or a module:object, tried in that order."""
    if isinstance(given, Policy):
        return given
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"expected a jaxcluster.Policy, its name or a run's folder, not {given!r}")
    if given in env.baselines:
        return env.baselines[str(given)]
    if given == PRETRAINED or Path(given).is_dir():
        return _agent(given, env, greedy, network, log)
    if not isinstance(given, str) or "/" in given or Path(given).exists():
        raise UsageError(f"there is no run folder at {given}")
    if ":" in given:
        return registry.import_instance(given, Policy, env)
    raise unknown("policy", given, [*env.baselines, PRETRAINED])


def _agent(run: Location, env: Environment, greedy: bool, network: Any, log: Log) -> Policy:
    from jaxcluster.agents import load_policy, rebuild, recipe, runs  # here, so that baselines do not wait for Flax

    if run == PRETRAINED:
        return load_policy(run, greedy=greedy, env=env)
    stored, name = runs.RunFolder(run).read_recipe(), env.id or type(env).__name__
    if recipe.attacked_in(stored) is not None and not isinstance(env, AdversarySide):
        raise UsageError(f"{run} holds an adversary, and no scheduler; give it as {argument(OPTION)}")
    if missing := rebuild.left_out(stored, env):
        log(f"{WARNING}{run} was trained in {', '.join(missing)}, and plays here in {name} without it")
    if others := rebuild.other_options(stored, env):
        log(f"{run} was trained with other options: {tables.settings(others)}")
    return load_policy(run, greedy=greedy, network=network if recipe.has_own_network(stored) else None, env=env)


def _require_fit(name: str, policy: Policy, env: Environment, params: Any) -> None:
    """Traces one action, so that a misfit shows before any long work."""
    require_suited(policy, env)

    def first_action() -> Any:
        player = begin(env, policy, jax.random.key(0), params)
        seen = env.unwrap_state(player.state) if policy.privileged else player.timestep.observation
        return policy.act(jax.random.key(1), player.memory, seen)[1]

    spaces.require_same_size(name, jax.eval_shape(first_action), env.action_space)
