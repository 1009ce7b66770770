"""Environments, networks and policies from what was typed."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from jaxcluster.analysis.policies import resolve_policies
from jaxcluster.cli import output
from jaxcluster.cli.parsing import Parser, Settings
from jaxcluster.core import registry
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, look_up, with_flags
from jaxcluster.core.game import OPTION
from jaxcluster.core.policy import PRETRAINED, Policy
from jaxcluster.core.settings import plain_values

_SETTINGS_HELP = (
    "Any size or parameter of the environment is a flag too, such as --num-gpus 32 or "
    "--attack-probability 0.1. `jaxcluster envs` lists them."
)


def add_id_and_preset(parser: Parser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help=f"an id or module:object (default {registry.DEFAULT_ID})")
    add_preset(parser)


def add_environment_flags(parser: Parser) -> None:
    add_id_and_preset(parser)
    add_network(parser)


def add_preset(parser: Parser) -> None:
    parser.epilog = _SETTINGS_HELP
    parser.add_argument("--preset", help="named parameters, such as calm, default or harsh")


def add_network(parser: Parser) -> None:
    parser.add_argument("--network", metavar="MODULE:OBJECT", help="a Flax module, or a function from env to one")


def add_policy_flags(parser: Parser, use_of_several: str) -> None:
    help = f"a baseline, {PRETRAINED}, a run or module:object; repeat it to {use_of_several} (default: baselines)"
    parser.add_argument("--policy", action="append", metavar="NAME_OR_RUN", help=help)
    parser.add_argument("--greedy", action="store_true", help="trained agents make each choice by its likeliest option")


def add_logger_flags(parser: Parser) -> None:
    parser.add_argument("--tensorboard", action="store_true", help="also log to the folder tensorboard in --out")
    parser.add_argument("--callback", metavar="MODULE:FUNCTION", help="call function(row) with each row of the log")


def _made(make: Callable[..., Environment], typed: dict[str, Any]) -> Environment:
    """An adversary that is typed as module:object is imported here, since no option imports code by itself."""
    name = typed.get(OPTION)
    if not isinstance(name, str) or ":" not in name or os.path.exists(name):
        return make(**typed)
    without = make(**typed | {OPTION: None})
    if without._game is None:
        return make(**typed)
    return make(**typed | {OPTION: registry.import_instance(name, Policy, without)})


def environment(
    id: str | None, preset: str | None, settings: Settings, stored: Mapping[str, Any] | None = None
) -> tuple[Environment, Any]:
    """The environment and its parameters. What was typed overrides what a stored run has."""
    if stored is None:
        id = id or registry.DEFAULT_ID
        env = _made(functools.partial(registry.make, id), settings.claim(registry.option_defaults(id)))
        params = env.default_params
    else:
        from jaxcluster.agents import rebuild, recipe  # here, so that baselines do not wait for Flax

        if recipe.attacked_in(stored) is not None:
            raise UsageError(
                "that run holds an adversary, and no scheduler; play against it with --adversary, "
                "or go on with it with attack --resume"
            )
        id = id or rebuild.stored_id(stored)
        env = _made(lambda **typed: rebuild.make(stored, id, typed), settings.claim(registry.option_defaults(id)))
        params = rebuild.params_of(stored, env) if rebuild.is_of(stored, id) else env.default_params
    params = params if preset is None else look_up("preset", preset, env.presets)
    changes = settings.claim(plain_values(params))
    settings.refuse_the_rest()
    for note in env.notes:
        output.note(with_flags(note))
    return env, params.replace(**changes) if changes else params


def network(name: str | None, env: Environment) -> Any:
    if name is None:
        return None
    import flax.linen

    return registry.import_instance(name, flax.linen.Module, env)


def policies(
    names: Iterable[str], env: Environment, greedy: bool = False, network_name: str | None = None
) -> dict[str, Policy]:
    return resolve_policies(names, env, greedy, network(network_name, env), output.note)
