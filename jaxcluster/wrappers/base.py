"""The wrapper that changes nothing."""

import contextvars
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import jax

from jaxcluster.core.curriculum import Curriculum, Dial, DifficultyRule
from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.frozen import copy_with
from jaxcluster.core.policy import Policy
from jaxcluster.core.spaces import Space

_ADAPTING: contextvars.ContextVar[Environment | None] = contextvars.ContextVar("adapting", default=None)
_TUNED = ("steps", "optimizer", "learning_rate", "entropy_weight", "value_weight", "discount", "gae_lambda")


class Wrapper(Environment):
    """Passes everything on to `env`. Derive from it, and override what differs.

    Args:
        env: The environment to wrap.
    """

    def __init__(self, env: Environment) -> None:
        self.env = env
        self.id, self.max_steps, self.truncates = env.id, env.max_steps, env.truncates
        self.evaluation_episodes, self.notes = env.evaluation_episodes, env.notes

    def reset(self, key: jax.Array, params: Any) -> tuple[Any, TimeStep]:
        return self.env.reset(key, params)

    def step(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, TimeStep]:
        return self.env.step(key, state, action, params)

    def inner_state(self, state: Any) -> Any:
        """The state of `self.env` within `state`. Override it in a wrapper that adds to the state."""
        return state

    def evaluation_params(self, params: Any, episode: jax.Array) -> Any:
        return self.env.evaluation_params(params, episode)

    def metrics(self, state: Any) -> dict[str, jax.Array]:
        return self.env.metrics(self.inner_state(state))

    @property
    def informs_critic(self) -> bool:
        """Whether the inner hidden state still applies. With a `step` of its own a wrapper may have changed the
        reward or the state, so it must set this to True itself.
        """
        return type(self).step is Wrapper.step

    def critic_potential(self, state: Any, params: Any) -> jax.Array | None:
        return self.env.critic_potential(self.inner_state(state), params) if self.informs_critic else None

    def critic_features(self, state: Any, params: Any) -> Any:
        return self.env.critic_features(self.inner_state(state), params) if self.informs_critic else None

    def _rewards_by_part(self, before: Any, action: Any, after: Any, params: Any) -> jax.Array | None:
        if not self.informs_critic:
            return None
        return self.env._rewards_by_part(self.inner_state(before), action, self.inner_state(after), params)

    def unwrap_state(self, state: Any) -> Any:
        return self.env.unwrap_state(self.inner_state(state))

    def episodic(self, *, own_reward: bool = False) -> Environment:
        inner = self.env.episodic(own_reward=own_reward)
        return self if inner is self.env else copy_with(self, env=inner)

    def _wrapper_chain(self) -> Iterator[Environment]:
        yield self
        yield from self.env._wrapper_chain()

    @property
    def unwrapped(self) -> Environment:
        return self.env.unwrapped

    @property
    def observation_space(self) -> Space:
        return self.env.observation_space

    @property
    def action_space(self) -> Space:
        return self.env.action_space

    @property
    def default_params(self) -> Any:
        return self.env.default_params

    @property
    def presets(self) -> Mapping[str, Any]:
        """Those of `env`. If this wrapper has a class of parameters of its own, what it adds keeps its default."""
        presets = self.env.presets
        if type(self).presets is not Wrapper.presets or self is _ADAPTING.get():
            return presets  # the subclass is making its own presets, or its default_params, out of these
        token = _ADAPTING.set(self)
        try:
            own = self.default_params
        finally:
            _ADAPTING.reset(token)
        if type(own) is type(self.env.default_params):
            return presets
        changes = {name: _as_changes(preset, own) for name, preset in presets.items()}
        return {name: dataclasses.replace(own, **one) for name, one in changes.items() if one} | {"default": own}

    @property
    def baselines(self) -> Mapping[str, Policy]:
        return self.env.baselines

    @property
    def dials(self) -> tuple[Dial, ...]:
        return self.env.dials

    @property
    def controller(self) -> Curriculum | DifficultyRule | None:
        return self.env.controller

    @property
    def training_defaults(self) -> Mapping[str, Any]:
        """Those of `env`, less any that were tuned with hidden state which this wrapper keeps from the critic."""
        bare, hooks = type(self.unwrapped), ("critic_potential", "critic_features")
        withheld = not self.informs_critic and any(getattr(bare, one) is not getattr(Environment, one) for one in hooks)
        return {name: value for name, value in self.env.training_defaults.items() if not (withheld and name in _TUNED)}


def _fields(params: Any) -> dict[str, Any]:
    fields = dataclasses.fields(params) if dataclasses.is_dataclass(params) else ()
    return {field.name: getattr(params, field.name) for field in fields if field.init}


def _as_changes(preset: Any, own: Any) -> dict[str, Any]:
    """For parameters that hold the inner ones in a field, or that have their fields too. Otherwise there are none."""
    fields = _fields(own)
    holders = {name: preset for name, value in fields.items() if type(value) is type(preset)}
    return holders or {name: value for name, value in _fields(preset).items() if name in fields}
