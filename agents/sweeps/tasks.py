"""From the settings of a configuration to the things that training takes."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxcluster.agents import curriculum, curves
from jaxcluster.agents.config import (
    BEFORE_THEY_EXISTED,
    OF_THE_NETWORK,
    TrainConfig,
    merged,
    names_code,
    with_curriculum,
)
from jaxcluster.agents.defaults import default_network
from jaxcluster.agents.learner import Learner
from jaxcluster.agents.memory import as_seen_by
from jaxcluster.agents.models import initial_weights
from jaxcluster.agents.self_play import learner_for
from jaxcluster.agents.sweeps.spec import OWN_KEYS, Spec
from jaxcluster.core import registry
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, look_up, unknown
from jaxcluster.core.previews import metric_names
from jaxcluster.core.settings import Declaration, declarations, plain_values, refuse_unknown
from jaxcluster.wrappers import CustomReward

Settings = Mapping[str, Any]
_Place = Callable[[str], AbstractContextManager[None]]

_NAMES = ("env", "preset", "network", "reward")
_TRAINING = declarations(TrainConfig)


@dataclasses.dataclass(frozen=True)
class Task:
    """One configuration. Its `config` lacks only the seed."""

    learner: Learner
    params: Any
    config: TrainConfig
    scored_env: Environment
    scored_params: dict[str, Any]  # by preset if [score] names several, else under ""
    program: Hashable  # equal for tasks that can share a compiled program

    @property
    def scored_on(self) -> dict[str, Any]:
        env, params = self.scored_env, {name: plain_values(one) for name, one in self.scored_params.items()}
        return {"env": env.id, "options": registry.options_of(env), "params": params.get("", params)}


def without_counts(config: TrainConfig) -> TrainConfig:
    """`config` without the static settings that reach a compiled program as traced values, or not at all."""
    return config.replace(steps=1, seed=0, eval_presets="")


class Builder:
    """Makes tasks. Each environment and network is built once, because compiled code is cached by them."""

    def __init__(self, spec: Spec, defaults: Mapping[str, Settings]) -> None:
        """`defaults` are the training settings for each id, from the version that began the sweep."""
        self.spec, self.defaults = spec, dict(defaults)
        self._make = functools.cache(registry.make)
        self._learners: dict[Hashable, Learner] = {}
        self._shapes = functools.cache(_weight_shapes)
        self._metrics: dict[Hashable, list[str]] = {}

    def task(self, varied: Settings) -> Task:
        settings, at = {**self.spec.fixed, **varied}, self.spec.at
        for name in _NAMES:
            with at(name):
                _require_text(name, settings.get(name, ""))
        training = {name: value for name, value in settings.items() if name in _TRAINING}
        own = {name: value for name, value in settings.items() if name not in (*_TRAINING, "network", "reward")}
        env, params = self._environment(own, at, (*_NAMES, *_TRAINING, *OWN_KEYS))
        _check(training, _TRAINING, at)
        with at("curriculum"):
            TrainConfig(curriculum=training.get("curriculum", "fixed"))
        if str(env.id) not in self.defaults:  # a member's batch is a CPU's, and members together fill an accelerator
            self.defaults[str(env.id)] = plain_values(TrainConfig.suited_to(env, "cpu"))
        with at("recurrent" if training.get("recurrent") and training.get("remember") else "minibatches"):
            config = TrainConfig(
                **merged({**BEFORE_THEY_EXISTED, **self.defaults[str(env.id)]}, with_curriculum(training))
            )
        with at("eval_presets"):
            curves.presets(env, params, config.eval_presets.split())

        shape = tuple(getattr(config, name) for name in (*OF_THE_NETWORK, "self_play"))
        own_curriculum = names_code(config.curriculum) and config.curriculum
        identity = (
            env.id,
            str(registry.options_of(env)),
            settings.get("reward"),
            settings.get("network"),
            shape,
            own_curriculum,
        )
        if identity not in self._learners:
            self._learners[identity] = self._learner(env, settings, config)
        with at("regret_baselines" if "regret_baselines" in settings else "curriculum"):
            curriculum.require_usable(env, params, config, self._learners[identity].own_curriculum)
        arrays = settings.get("preset") if any(map(np.ndim, jax.tree.leaves(params))) else None  # these are not batched
        program = identity, arrays, jax.tree.structure((params, without_counts(config)))
        learner, (scored_env, scored_params) = self._learners[identity], self._scored(own, env, params)
        with self.spec.source.at("score"):
            if scored_env is not env and self._shapes(learner, scored_env) != self._shapes(learner, env):
                raise UsageError("the network's weights depend on a size that [score] changes")
        return Task(learner, params, config, scored_env, scored_params, program)

    def is_whole(self, name: str, varied: Settings) -> bool:
        """Whether a setting of this configuration takes only whole numbers."""
        task = self.task(varied)
        known = registry.options_of(task.learner.env.unwrapped) | plain_values(task.params) | plain_values(task.config)
        declared = registry.option_defaults(task.learner.env.id or "").get(name, inspect.Parameter.empty)
        return type(known.get(name) if declared is inspect.Parameter.empty else declared) is int

    def _environment(self, settings: Settings, at: _Place, other_names: tuple[str, ...]) -> tuple[Environment, Any]:
        id = settings.get("env", registry.DEFAULT_ID)
        with at("env"):
            defaults = registry.option_defaults(id)
        options = {name: value for name, value in settings.items() if name in defaults}
        _check(options, {name: Declaration(value, static=True) for name, value in defaults.items()}, at)
        try:
            env = self._make(id, **options)
        except UsageError as error:
            with at(next((name for name in options if str(error).startswith(name)), "env")):
                raise
        with at("preset"):
            params = look_up("preset", settings["preset"], env.presets) if "preset" in settings else env.default_params
        known = plain_values(params)
        changes = {name: value for name, value in settings.items() if name not in ("env", "preset", *options)}
        for name in changes.keys() - known.keys():
            with at(name):
                raise unknown(f"setting for {id}", name, [*known, *defaults, *other_names])
        _check(changes, declarations(params), at)
        return env, params.replace(**changes) if changes else params

    def _learner(self, env: Environment, settings: Settings, config: TrainConfig) -> Learner:
        for setting in OF_THE_NETWORK:
            with self.spec.at(setting):
                if "network" in settings and setting in settings:
                    raise UsageError(f"{setting} is of the built-in network, and has no effect with one of your own")
        with self.spec.at("network"):
            name = settings.get("network")
            if name is None:
                older = "recurrent" not in self.defaults[str(env.id)]  # release 0.1 had no such setting
                network = default_network(env, config, older)
            else:
                network = registry.import_instance(name, nn.Module, env)
        with self.spec.at("reward"):
            if "reward" in settings:
                env = CustomReward(env, registry.import_function(settings["reward"]))
        with self.spec.at("curriculum"):
            own = curriculum.own_of(env, settings.get("curriculum"))
        with self.spec.at("self_play"):
            return learner_for(env, network, config, own_curriculum=own)

    def _scored(self, own: Settings, env: Environment, params: Any) -> tuple[Environment, dict[str, Any]]:
        """A member is scored where it was trained, but for what [score] changes. A preset there sets all parameters."""
        at, changes = functools.partial(self.spec.source.at, "score"), self.spec.scored_on
        scored = {"": params}
        if changes:
            with at("env"):
                if "env" in changes:
                    raise UsageError("env cannot be under [score]: a member is scored in its own environment")
            replaced = plain_values(params) if "preset" in changes else {}
            kept = {name: value for name, value in own.items() if name not in replaced}
            several = changes["preset"] if isinstance(changes.get("preset"), list) else []
            scored = {}
            for name, preset in ({name: {"preset": name} for name in several} or {"": {}}).items():
                env, params = self._environment(kept | changes | preset, at, ("preset", *self.spec.score))
                scored[name] = params
        if (metric := self.spec.score["metric"]) not in ("return", "length"):
            if env.id not in self._metrics:
                self._metrics[env.id] = metric_names(env, params)
            with at("metric"):
                refuse_unknown("metric", [metric], self._metrics[env.id])
        return env, scored


def _weight_shapes(learner: Learner, env: Environment) -> Any:
    def weights(key: jax.Array) -> Any:
        seen = as_seen_by(learner.network, env).reset(key, env.default_params)[1].observation
        return initial_weights(learner.network, key, seen)

    return jax.eval_shape(weights, jax.random.key(0))


def _require_text(name: str, value: Any) -> None:
    if not isinstance(value, str):
        raise UsageError(f"{name} must be text in quotes, not {value!r}")


def _check(values: Settings, declared: Mapping[str, Declaration], at: _Place) -> None:
    """Casts each value alone, so that a wrong one is reported at its own line."""
    for name, value in values.items():
        default = declared[name].default
        with at(name):
            if isinstance(default, str):
                _require_text(name, value)
            elif isinstance(default, bool) and not isinstance(value, bool):
                raise UsageError(f"{name} must be true or false, not {value!r}")
            elif type(default) in (int, float) and isinstance(value, bool | str):
                raise UsageError(f"{name} must be a number, not {value!r}")
            declared[name].cast(name, value)
