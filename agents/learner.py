"""Training as pure functions, which can be jitted, and vmapped over seeds, settings and parameters."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float32, Int32, UInt32

from jaxcluster.agents import critic, curriculum, levels, models, ppo
from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.memory import as_seen_by
from jaxcluster.agents.optimizers import optimizer
from jaxcluster.agents.shards import Shards
from jaxcluster.agents.stacker import Stacker
from jaxcluster.core import dials
from jaxcluster.core.curriculum import Curriculum, Level, Outcomes
from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.errors import UsageError
from jaxcluster.core.fusion import accelerator_barrier
from jaxcluster.core.keys import Stream, fold_in
from jaxcluster.core.trees import select
from jaxcluster.dynamics.loops import if_any
from jaxcluster.wrappers import EpisodeStatistics

_TRAINING = 2**32 - 1  # folded into the seed; `evaluate` folds in episode numbers, which stay far below it


class Episode(struct.PyTreeNode):
    """One of the episodes in progress."""

    state: Any
    observation: Any  # as the model's features
    decision: Bool[Array, ""]
    difficulty: dict[str, jax.Array]  # the curriculum's changes to the parameters, kept to the episode's end
    carry: Any  # of a recurrent network
    level: Level | None = None  # as the curriculum drew it, if it has a seed or the curriculum wants it back
    value_error: Float32[Array, ""] | None = None  # summed up to the last rollout's end, if the curriculum wants it


class TrainState(struct.PyTreeNode):
    """All that a run needs in order to go on."""

    key: UInt32[Array, " words"]  # raw key data, from which each update derives its own
    update: Int32[Array, ""]  # steps are counted on the host, where they cannot overflow
    weights: Any
    critic: Any  # the weights that read hidden state, which no policy has
    optimizer: Any
    value_scale: ppo.ValueScale
    curriculum: Any
    episodes: Episode


class Totals(struct.PyTreeNode):
    """Sums over some updates."""

    finished: Int32[Array, ""]  # episodes
    episode: dict[str, jax.Array]  # over those episodes
    loss: dict[str, jax.Array]  # over the updates
    shares: Float32[Array, "dials marks"]  # of the episodes in progress, over the updates


class Report(struct.PyTreeNode):
    """What came of an update, or of a chunk of them."""

    update: Int32[Array, ""]  # how many have been made in all
    episodes: Int32[Array, ""]  # how many finished
    sums: dict[str, jax.Array]  # over those: `return`, `length` and the metrics
    losses: dict[str, jax.Array]  # means
    curriculum: dict[str, jax.Array]  # its own report, and where on the dials the episodes were
    learning_rate: Float32[Array, ""]  # of the last update
    finite: Bool[Array, ""]  # all that has been learned

    @property
    def means(self) -> dict[str, jax.Array]:
        """`sums` for each episode; NaN where none finished."""
        return {name: total / self.episodes for name, total in self.sums.items()}


def _changed(params: Any, difficulty: dict[str, jax.Array]) -> Any:
    return params.replace(**difficulty) if difficulty else params


def _forks(key: jax.Array, indices: jax.Array) -> jax.Array:
    return jax.vmap(fold_in, (None, 0))(key, indices)


@dataclasses.dataclass(frozen=True)
class Learner:
    """With several `shards`, its methods are for the inside of a `shard_map` that splits the episodes."""

    env: Environment
    network: nn.Module
    shards: Shards = ppo.ALONE
    own_curriculum: Curriculum | None = dataclasses.field(default=None, compare=False)  # in place of a built-in one

    def curriculum(self, config: TrainConfig) -> Curriculum:
        return curriculum.choose(self.env, config, self.own_curriculum, self.shards)

    @property
    def _env(self) -> Environment:
        return EpisodeStatistics(as_seen_by(self.network, self.env.episodic()))

    @property
    def model(self) -> models.Model:
        return models.model_of(self.network)

    def init(self, seed: Any, params: Any, config: TrainConfig) -> TrainState:
        if self.model.by_part and config.shared_episodes > 1:
            raise UsageError(f"shared_episodes does not go with {type(self.network).__name__}, which values each part")
        root = jax.random.fold_in(jax.random.key(seed), _TRAINING)
        for_weights, for_episodes, for_updates = jax.random.split(root, 3)
        progress = levels.first_state(self.curriculum(config), fold_in(root, 0), params)
        episodes = self._begin(_forks(for_episodes, self.shards.episodes(config.num_envs)), progress, params, config)
        first = jax.tree.map(lambda leaf: leaf[0], episodes)
        hidden = critic.hidden_of(self._env, first.state, params, config, self.model.by_part)
        weights = (
            models.initial_weights(self.network, fold_in(for_weights, 0), first.observation),
            critic.initial_weights(fold_in(for_weights, 1), hidden),
        )
        if not isinstance(self.model, models.WholeBatchModel):
            models.require_fit(self.network, weights[0], first.observation, self.env.action_space)
        return TrainState(
            key=jax.random.key_data(for_updates),
            update=jnp.int32(0),
            weights=weights[0],
            critic=weights[1],
            optimizer=optimizer(config, weights).init(ravel_pytree(weights)[0]),
            value_scale=ppo.ValueScale.initial(),
            curriculum=progress,
            episodes=self._with_features(episodes),
        )

    def layout(self, whole: Any, split: Any) -> TrainState:
        """A state with `split` for the parts that devices divide among them, and `whole` for all others."""
        return TrainState(**{field.name: whole for field in dataclasses.fields(TrainState)} | {"episodes": split})

    def _with_features(self, episodes: Episode) -> Episode:
        return episodes.replace(observation=self.model.by_episode(self.model.features(episodes.observation)))

    def _begin(self, keys: jax.Array, progress: Any, params: Any, config: TrainConfig) -> Episode:
        plan = self.curriculum(config)

        def begin(key: jax.Array) -> Episode:
            difficulty, level = levels.draw(plan, self.env, fold_in(key, 0), progress, params)
            state, timestep = self._env.reset(levels.reset_key(level, fold_in(key, 1)), _changed(params, difficulty))
            carry = models.first_carry(self.network, timestep.observation)
            error = jnp.float32(0) if plan.follows_episodes else None
            return Episode(state, timestep.observation, timestep.decision, difficulty, carry, level, error)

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
        loss, shares = jax.tree.map(
            lambda total: total / jnp.maximum(jnp.float32(count), 1), (totals.loss, totals.shares)
        )
        return state, self.report(state, totals.replace(loss=loss, shares=shares), config, updates)

    def report(self, state: TrainState, totals: Totals, config: TrainConfig, updates: Any) -> Report:
        learned = ravel_pytree((state.weights, state.critic, state.optimizer, state.value_scale))[0]
        shares = {
            dials.share_column(dial.name, mark): totals.shares[row, column]
            for row, dial in enumerate(dials.moved_by(self.env, state.episodes.difficulty))
            for column, mark in enumerate(dials.MARKS)
        }
        return Report(
            update=state.update,
            episodes=totals.finished,
            sums=totals.episode,
            losses=totals.loss,
            curriculum=levels.report(self.curriculum(config), state.curriculum) | shares,
            learning_rate=jnp.asarray(ppo.annealed(config, state.update - 1, updates).learning_rate),
            finite=jnp.isfinite(learned).all(),
        )

    def update(self, state: TrainState, params: Any, config: TrainConfig, updates: Any) -> tuple[TrainState, Totals]:
        """One rollout, what the curriculum makes of it, and the gradient steps on it."""
        key, shards = fold_in(jax.random.wrap_key_data(state.key), state.update), self.shards
        now, group = ppo.annealed(config, state.update, updates), config.shared_episodes
        if group > 1:
            keys = _forks(fold_in(key, 0), shards.episodes(config.num_envs) // group)
            state = state.replace(episodes=self._with_features(self._begin(keys, state.curriculum, params, config)))
        episodes, (inputs, hidden, steps), (measures, level, statistics, ended) = self.collect(
            fold_in(key, 1), state, params, now
        )
        last_value = self.values(state, episodes, params, config)
        samples, value_scale = ppo.to_samples(steps, hidden, last_value, state.value_scale, config, shards)
        weights, descent, loss = ppo.update_parameters(
            self.model, (state.weights, state.critic), state.optimizer, inputs, samples, now, shards
        )

        value_error: Any = None
        if state.episodes.value_error is not None:
            surprise = jnp.maximum(ppo.raw_advantages(samples, steps, value_scale), 0)
            surprise, done = (surprise.mean(1), steps.done[:, 0]) if self.model.by_part else (surprise, steps.done)
            errors, carried = levels.running_sums(state.episodes.value_error, surprise, done)
            episodes, value_error = episodes.replace(value_error=carried), errors / statistics["length"]
        metrics = {name: values for name, values in statistics.items() if name not in ("return", "length")}
        outcomes = Outcomes(ended, level, statistics["return"], statistics["length"], metrics, value_error, measures)
        outcomes = ppo.flat_batch(jax.tree.map(shards.joined, outcomes))
        state = state.replace(
            update=state.update + 1,
            weights=weights[0],
            critic=weights[1],
            optimizer=descent,
            value_scale=value_scale,
            curriculum=levels.next_state(self.curriculum(config), fold_in(key, 2), state.curriculum, outcomes, params),
            episodes=episodes,
        )
        sums = jax.tree.map(lambda values: jnp.where(ended, values, 0).sum(dtype=jnp.float32), statistics)
        sums, shares = shards.sum((sums, dials.shares(self.env, params, episodes.difficulty) / shards.count))
        return state, Totals(outcomes.finished.sum(dtype=jnp.int32), sums, loss, shares)

    def collect(self, key: jax.Array, state: TrainState, params: Any, config: TrainConfig) -> tuple[Episode, Any, Any]:
        """A rollout of [steps, episodes].

        It gives the episodes as they then are; the network's inputs, the critic's and the experience; and the
        curriculum's measure, the levels, the statistics and where episodes ended.
        """
        env, plan, model = self._env, self.curriculum(config), self.model

        def play(key: jax.Array, now: Episode, action: Any) -> tuple[Episode, Any, TimeStep, Any]:
            """The episode to go on with, the state that the action led to, what came of it, and how it stands."""
            for_step = levels.step_key(now.level, now.state.length, fold_in(key, 1))
            last, timestep = env.step(for_step, now.state, action, _changed(params, now.difficulty))
            told = now.level if plan.follows_episodes else None
            outcome = plan.measure(env.unwrap_state(last)), told, timestep.info["episode"], timestep.done
            if config.growing_episodes:
                cut = Stream(fold_in(key, 4)).uniform() < -jnp.expm1(-timestep.elapsed / config.first_horizon)
                timestep = timestep.replace(truncated=timestep.truncated | cut)
            last, outcome = accelerator_barrier((last, outcome))
            drawn = levels.draw(plan, self.env, fold_in(key, 2), state.curriculum, params)
            difficulty, level = select(timestep.done, drawn, (now.difficulty, now.level))
            for_reset = levels.reset_key(level, fold_in(key, 3))
            following, fresh = env.restart(for_reset, last, timestep, _changed(params, difficulty))
            carry = models.first_carry(self.network, fresh.observation)
            going_on = Episode(following, fresh.observation, fresh.decision, difficulty, carry, level, now.value_error)
            return going_on, last, timestep, outcome

        roots, stack = _forks(key, self.shards.episodes(config.num_envs)), Stacker()

        def step(episodes: Episode, index: jax.Array) -> tuple[Episode, Any]:
            """Within the loop, features and carries are laid out for the model."""
            keys, hidden = jax.vmap(fold_in, (0, None))(roots, index), self._hidden(episodes, params, config)
            episodes, hidden = accelerator_barrier((episodes, hidden))
            for_actions = jax.vmap(fold_in, (0, None))(keys, 0)
            carry, choice = model.act(state.weights, episodes.carry, episodes.observation, for_actions)
            following, last, timestep, outcome = jax.vmap(play)(
                keys, episodes.replace(observation=None, carry=None), choice.action
            )

            def bootstrap_value(otherwise: jax.Array) -> jax.Array:
                reached = episodes.replace(state=last, observation=model.features(timestep.observation), carry=carry)
                return jnp.where(goes_on, self._values(state, reached, params, config), otherwise)

            beyond, goes_on = jnp.zeros_like(choice.value), timestep.truncated & ~timestep.terminated
            if env.truncates or config.growing_episodes:
                beyond = if_any(goes_on.any(), bootstrap_value, beyond)
            reward = self._rewards(episodes, choice.action, last, timestep, params, config)
            experience = ppo.Experience(
                decision=episodes.decision,
                log_prob=choice.log_prob,
                value=choice.value,
                potential=hidden.potential,
                reward=jnp.broadcast_to(jnp.asarray(reward, jnp.float32), choice.value.shape),
                elapsed=jnp.asarray(timestep.elapsed, jnp.float32),
                done=timestep.done,
                bootstrap_value=beyond,
            )
            stacked = stack.pack((None if model.by_part else experience, outcome))
            following = following.replace(
                observation=model.features(following.observation),
                carry=model.select(timestep.done, model.laid_out(following.carry), carry),
            )
            inputs = ppo.Inputs(episodes.observation, choice.taken, episodes.carry)
            return following, (inputs, hidden.features, stacked, experience if model.by_part else None)

        indices = jnp.arange(config.rollout_length, dtype=jnp.int32)
        with jax.named_scope("rollout"):
            episodes, (inputs, hidden, scalars, parts) = jax.lax.scan(
                step, _relaid(state.episodes, model.laid_out), indices
            )
        steps, outcomes = stack.unpack(scalars)
        if model.by_part:
            steps = jax.tree.map(lambda leaf: leaf if leaf.ndim == 3 else leaf[:, None], parts)
        of_all_steps = critic.Hidden(steps.potential, None if hidden is None else hidden.swapaxes(0, 1))
        steps = steps.replace(value=_in_returns(state, steps.value, of_all_steps))
        return _relaid(episodes, model.by_episode), (inputs, hidden, steps), outcomes

    def _rewards(
        self, episodes: Episode, action: Any, reached: Any, timestep: TimeStep, params: Any, config: TrainConfig
    ) -> jax.Array:
        """Those of each part if the network values parts and may know them, and otherwise the episodes' own."""

        def one(before: Any, action: Any, after: Any, difficulty: dict[str, jax.Array]) -> jax.Array | None:
            return self._env._rewards_by_part(before, action, after, _changed(params, difficulty))

        if not self.model.by_part or config.credit == "plain":
            return timestep.reward
        parts = jax.vmap(one, out_axes=-1)(episodes.state, action, reached, episodes.difficulty)
        return timestep.reward if parts is None else parts

    def _hidden(self, episodes: Episode, params: Any, config: TrainConfig) -> critic.Hidden:
        def one(state: Any, difficulty: dict[str, jax.Array]) -> critic.Hidden:
            return critic.hidden_of(self._env, state, _changed(params, difficulty), config, self.model.by_part)

        return jax.vmap(one, out_axes=-1)(episodes.state, episodes.difficulty)

    def values(self, state: TrainState, episodes: Episode, params: Any, config: TrainConfig) -> jax.Array:
        """The return that the critic expects of each episode from here on."""
        return self._values(state, _relaid(episodes, self.model.laid_out), params, config)

    def _values(self, state: TrainState, laid_out: Episode, params: Any, config: TrainConfig) -> jax.Array:
        output = self.model.value(state.weights, laid_out.carry, laid_out.observation)
        return _in_returns(state, output, self._hidden(laid_out, params, config))


def _relaid(episodes: Episode, move: Callable[[Any], Any]) -> Episode:
    return episodes.replace(observation=move(episodes.observation), carry=move(episodes.carry))


def _in_returns(state: TrainState, output: jax.Array, hidden: critic.Hidden) -> jax.Array:
    value = state.value_scale.to_returns(output + critic.correction(state.critic, hidden.features))
    return value if hidden.potential is None else value + hidden.potential
