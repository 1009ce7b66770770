"""Training as pure functions, which can be jitted, and vmapped over seeds, settings and parameters."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax.flatten_util import ravel_pytree

from jaxcluster.agents import curriculum, ppo
from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.memory import as_seen_by
from jaxcluster.agents.networks import initial_weights
from jaxcluster.core.environment import Environment
from jaxcluster.core.keys import Stream, fork
from jaxcluster.core.trees import select
from jaxcluster.dynamics.loops import if_any
from jaxcluster.wrappers import EpisodeStatistics

_TRAINING = 2**32 - 1  # folded into the seed; `evaluate` folds in episode numbers, which stay far below it


class Episode(struct.PyTreeNode):
    """One of the episodes in progress."""

    state: Any
    observation: Any
    decision: jax.Array
    difficulty: dict[str, jax.Array]  # the curriculum's changes to the parameters, kept to the episode's end


class TrainState(struct.PyTreeNode):
    """All that a run needs in order to go on."""

    key: jax.Array  # raw key data, from which each update derives its own
    update: jax.Array  # int32; steps are counted on the host, where they cannot overflow
    weights: Any
    optimizer: Any
    value_scale: ppo.ValueScale
    curriculum: Any
    episodes: Episode


class Totals(struct.PyTreeNode):
    """Sums over some updates."""

    finished: jax.Array  # int32, episodes
    episode: dict[str, jax.Array]  # over those episodes
    loss: dict[str, jax.Array]  # over the updates


class Report(struct.PyTreeNode):
    """What the host needs to know after a chunk."""

    totals: Totals
    update: jax.Array
    finite: jax.Array  # all that has been learned
    learning_rate: jax.Array  # of the last update
    curriculum: dict[str, jax.Array]


def _changed(params: Any, difficulty: dict[str, jax.Array]) -> Any:
    return params.replace(**difficulty) if difficulty else params


@dataclasses.dataclass(frozen=True)
class Learner:
    env: Environment
    network: nn.Module

    @property
    def _env(self) -> Environment:
        return EpisodeStatistics(as_seen_by(self.network, self.env.episodic()))

    def init(self, seed: Any, params: Any, config: TrainConfig) -> TrainState:
        root = jax.random.fold_in(jax.random.key(seed), _TRAINING)
        for_weights, for_episodes, for_updates = jax.random.split(root, 3)
        plan = curriculum.choose(self.env, config)
        episodes = self._begin(jax.random.split(for_episodes, config.num_envs), plan.init(), params, config)
        weights = initial_weights(self.network, for_weights, jax.tree.map(lambda leaf: leaf[0], episodes.observation))
        return TrainState(
            key=jax.random.key_data(for_updates),
            update=jnp.int32(0),
            weights=weights,
            optimizer=ppo.optimizer(config).init(weights),
            value_scale=ppo.ValueScale.initial(),
            curriculum=plan.init(),
            episodes=episodes,
        )

    def _begin(self, keys: jax.Array, progress: Any, params: Any, config: TrainConfig) -> Episode:
        def begin(key: jax.Array) -> Episode:
            difficulty = curriculum.choose(self.env, config).draw(fork(key, 0), progress, params)
            state, timestep = self._env.reset(fork(key, 1), _changed(params, difficulty))
            return Episode(state, timestep.observation, timestep.decision, difficulty)

        return jax.vmap(begin)(keys)

    def chunk(
        self, state: TrainState, params: Any, config: TrainConfig, count: Any, updates: Any
    ) -> tuple[TrainState, Report]:
        """The next `count` of a run's `updates`, in one loop on the device. Both numbers are traced."""
        update = jax.jit(lambda state: self.update(state, params, config, updates))  # so it is traced once

        def body(_: jax.Array, carry: tuple[TrainState, Totals]) -> tuple[TrainState, Totals]:
            state, totals = update(carry[0])
            return state, jax.tree.map(jnp.add, carry[1], totals)

        nothing = jax.tree.map(jnp.zeros_like, update.eval_shape(state)[1])
        state, totals = jax.lax.fori_loop(jnp.int32(0), jnp.int32(count), body, (state, nothing))
        learned = ravel_pytree((state.weights, state.optimizer, state.value_scale))[0]
        return state, Report(
            totals=totals,
            update=state.update,
            finite=jnp.isfinite(learned).all(),
            learning_rate=jnp.asarray(ppo.annealed(config, state.update - 1, updates).learning_rate),
            curriculum=curriculum.choose(self.env, config).report(state.curriculum),
        )

    def update(self, state: TrainState, params: Any, config: TrainConfig, updates: Any) -> tuple[TrainState, Totals]:
        """One rollout, what the curriculum makes of it, and the gradient steps on it."""
        for_rollout, for_order = jax.random.split(jax.random.fold_in(jax.random.wrap_key_data(state.key), state.update))
        now, group = ppo.annealed(config, state.update, updates), config.shared_episodes
        if group > 1:
            keys = jax.vmap(fork, (None, 0))(for_rollout, jnp.arange(config.num_envs, dtype=jnp.int32) // group)
            state = state.replace(episodes=self._begin(keys, state.curriculum, params, config))
        episodes, steps, (measures, statistics, ended) = self.collect(for_rollout, state, params, now)
        last_value = jax.vmap(lambda observation: self._forward(state, observation)[1])(episodes.observation)
        samples, value_scale = ppo.to_samples(steps, last_value, state.value_scale, config)
        weights, optimizer, loss = ppo.improve(for_order, self.network, state.weights, state.optimizer, samples, now)

        measures, finished = ppo.flat_batch((measures, ended))
        state = state.replace(
            update=state.update + 1,
            weights=weights,
            optimizer=optimizer,
            value_scale=value_scale,
            curriculum=curriculum.choose(self.env, config).update(state.curriculum, measures, finished),
            episodes=episodes,
        )
        sums = jax.tree.map(lambda values: jnp.where(ended, values, 0).sum(dtype=jnp.float32), statistics)
        return state, Totals(finished.sum(dtype=jnp.int32), sums, loss)

    def collect(
        self, key: jax.Array, state: TrainState, params: Any, config: TrainConfig
    ) -> tuple[Episode, ppo.Experience, Any]:
        """A rollout of [steps, episodes], with the curriculum's measure, the statistics and where episodes ended."""
        env, plan = self._env, curriculum.choose(self.env, config)

        def step(key: jax.Array, episode: Episode) -> tuple[Episode, Any]:
            distribution, value = self._forward(state, episode.observation)
            action = distribution.sample(fork(key, 0))
            last, timestep = env.step(fork(key, 1), episode.state, action, _changed(params, episode.difficulty))
            outcome = plan.measure(env.unwrap_state(last)), timestep.info["episode"], timestep.done
            if config.growing_episodes:
                cut = Stream(fork(key, 4)).uniform() < -jnp.expm1(-timestep.elapsed / config.first_horizon)
                timestep = timestep.replace(truncated=timestep.truncated | cut)
            beyond, goes_on = jnp.zeros_like(value), timestep.truncated & ~timestep.terminated
            if env.truncates or config.growing_episodes:
                beyond = if_any(
                    goes_on, lambda no: select(goes_on, self._forward(state, timestep.observation)[1], no), beyond
                )
            experience = ppo.Experience(
                observation=episode.observation,
                decision=episode.decision,
                action=action,
                log_prob=distribution.score(action)[0],
                value=value,
                reward=jnp.asarray(timestep.reward, jnp.float32),
                elapsed=jnp.asarray(timestep.elapsed, jnp.float32),
                done=timestep.done,
                value_beyond=beyond,
            )
            difficulty = select(timestep.done, plan.draw(fork(key, 2), state.curriculum, params), episode.difficulty)
            last, timestep = env.restart(fork(key, 3), last, timestep, _changed(params, difficulty))
            return Episode(last, timestep.observation, timestep.decision, difficulty), (experience, outcome)

        keys = jax.random.split(key, config.num_envs)

        def step_all(episodes: Episode, index: jax.Array) -> tuple[Episode, Any]:
            return jax.vmap(lambda key, episode: step(fork(key, index), episode))(keys, episodes)

        indices = jnp.arange(config.rollout_length, dtype=jnp.int32)
        episodes, (steps, outcomes) = jax.lax.scan(step_all, state.episodes, indices)
        return episodes, steps, outcomes

    def _forward(self, state: TrainState, observation: Any) -> tuple[Any, jax.Array]:
        distribution, value = self.network.apply({"params": state.weights}, observation)
        return distribution, state.value_scale.to_returns(value)  # type: ignore[arg-type]
