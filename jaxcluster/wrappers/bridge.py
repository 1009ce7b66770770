"""What the adapters share: an environment in the forms that other libraries expect."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax

from jaxcluster.core import families, registry
from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.errors import UsageError, look_up
from jaxcluster.core.flat_action import FlatAction, by_default
from jaxcluster.core.settings import require_own_params
from jaxcluster.core.spaces import Space, Tree
from jaxcluster.dynamics.arrays import one_hot
from jaxcluster.wrappers.flat_observation import flat_space, flatten


def flat_action_of(env: Environment) -> FlatAction:
    build = families.part(env, "flat_action")
    if build is None and isinstance(env.action_space, Tree):  # it has no default, so a changed observation is let pass
        build = families.part(env.unwrapped, "flat_action")
    if build is None:
        return by_default(env.action_space)
    registry.require_arguments(f"the flat_action of {env.id}, which is given the environment alone,", build, env)
    if not isinstance(flat := build(env), FlatAction):
        raise UsageError(f"the flat_action of {env.id} gave a {type(flat).__name__}, not a FlatAction")
    return flat


@dataclasses.dataclass(frozen=True)
class Bridge:
    """Equal bridges share their compiled code."""

    env: Environment
    flat_observation: bool
    flat_action: bool

    @classmethod
    def of(cls, env: Environment | str, flat_observation: bool, flat_action: bool, options: dict[str, Any]) -> "Bridge":
        if isinstance(env, str):
            env = registry.make(env, **options)
        elif not isinstance(env, Environment):
            raise UsageError(f"expected an id or a jaxcluster.Environment, not {env!r}")
        elif options:
            raise UsageError(f"options such as {next(iter(options))} go with an id, not with a built environment")
        return cls(env.episodic(), flat_observation, flat_action)

    @functools.cached_property
    def actions(self) -> FlatAction:
        return flat_action_of(self.env) if self.flat_action else FlatAction(self.env.action_space)

    @property
    def observation_space(self) -> Space:
        return flat_space(self.env.observation_space) if self.flat_observation else self.env.observation_space

    def params(self, given: Any, current: Any = None) -> Any:
        """Parameters themselves, the name of a preset, or changes to the current ones."""
        current = self.env.default_params if current is None else current
        if isinstance(given, str):
            return look_up("preset", given, self.env.presets)
        if given is None or isinstance(given, Mapping):
            return current.replace(**given) if given else current
        require_own_params(given, current)
        return given

    def step(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, TimeStep]:
        return self.env.step(key, state, self.actions.decode(action), params)

    def view(self, observation: Any) -> Any:
        return flatten(self.env.observation_space, observation) if self.flat_observation else observation

    def info(self, timestep: TimeStep) -> dict[str, Any]:
        """The timestep's `info`, with the fields that other libraries have no place for, and any mask.

        Where the action will be ignored the mask leaves one, so that a masked policy learns nothing there.
        It is never empty.
        """
        info = {**timestep.info, "elapsed": timestep.elapsed, "decision": timestep.decision}
        mask = self.actions.mask(timestep.observation)
        if mask is None:
            return info
        only = one_hot(self.actions.fallback(mask), len(mask))
        return info | {"action_mask": only | mask & timestep.decision}
