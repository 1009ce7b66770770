"""Self-play: a scheduler and an adversary take turns at learning, each with the one PPO, in one compiled loop."""

import dataclasses
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int32

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.defaults import default_network
from jaxcluster.agents.frozen import frozen
from jaxcluster.agents.learner import Learner, Report, Totals, TrainState
from jaxcluster.agents.policy import Agent
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import argument
from jaxcluster.core.game import Game, game_of
from jaxcluster.core.keys import Stream, fold_in
from jaxcluster.core.policy import Policy
from jaxcluster.core.trees import named_leaves
from jaxcluster.dynamics.arrays import row, set_at

POOL_SIZE = 8  # earlier adversaries, which are taken at even intervals over the run
_LATEST_SHARE = 0.5  # of the episodes that meet the pool, those that meet the adversary as it is now
_ADVERSARY_FINAL_FRACTION = 0.5  # its rates stay high, since it must keep up with the scheduler to the end
_ADVERSARY_MINIBATCHES = 4
_OTHER_SEED = 0x9E3779B9
_ADVERSARY = "adversary_"  # begins the names of its entries in the log


class SelfPlayState(TrainState):
    """The scheduler's state, with the adversary's beside it."""

    adversary: TrainState
    pool: Any  # the weights of the earlier adversaries, along a first axis


@struct.dataclass
class Pool(Policy):
    """In each episode, one adversary: the latest, or one of the first `filled` earlier ones."""

    latest: Any
    earlier: Any
    filled: Int32[Array, ""]
    network: nn.Module = struct.field(pytree_node=False)

    def init(self, observation: Any) -> tuple[Array, Any]:
        """The member is drawn at the first choice, which has a key."""
        return jnp.int32(-1), Agent({}, self.network).init(observation)

    def act(self, key: jax.Array, memory: tuple[Array, Any], observation: Any) -> tuple[Any, Any]:
        stream, (member, own) = Stream(fold_in(key, 0)), memory
        drawn = jnp.where(stream.uniform() < _LATEST_SHARE, POOL_SIZE, stream.integers(0, self.filled - 1))
        member = jnp.where(member < 0, drawn, member)
        everyone = jax.tree.map(lambda pool, last: jnp.concatenate([pool, last[None]]), self.earlier, self.latest)
        own, action = Agent(named_leaves(row(everyone, member)), self.network).act(fold_in(key, 1), own, observation)
        return (member, own), action


def _place(update: Array, updates: Any) -> Int32[Array, ""]:
    """The last place of the pool that is filled when this update begins."""
    return jnp.minimum(update // -(-jnp.int32(updates) // POOL_SIZE), POOL_SIZE - 1)


@dataclasses.dataclass(frozen=True)
class SelfPlayLearner(Learner):
    """In each update the scheduler learns against the pool and the scripts, and then the adversary against it."""

    @property
    def _game(self) -> Game:
        return game_of(self.env, argument("self_play"))

    def _adversary(self, weights: Any, config: TrainConfig) -> tuple[Learner, TrainConfig]:
        """Against the scheduler with these weights. It has its own rates, and the scheduler's batch."""
        side = self._game.adversary_side(frozen(Agent(named_leaves(weights), self.network)))
        length = config.rollout_length
        minibatches = math.gcd(length, _ADVERSARY_MINIBATCHES)  # so each is whole steps, on any number of devices
        batch = {"num_envs": config.num_envs, "rollout_length": length, "minibatches": minibatches}
        own = TrainConfig.suited_to(side, "cpu", **batch, final_fraction=_ADVERSARY_FINAL_FRACTION)
        return Learner(side, default_network(side, own), self.shards), own

    def _scheduler(self, pool: Pool, config: TrainConfig) -> Learner:
        return Learner(self._game.against(pool, config.pool_share), self.network, self.shards, self.own_curriculum)

    def init(self, seed: Any, params: Any, config: TrainConfig) -> SelfPlayState:
        rival, settings = self._adversary({}, config)  # no episode's start reads the other side's weights
        adversary = rival.init(jnp.asarray(seed).astype(jnp.uint32) ^ jnp.uint32(_OTHER_SEED), params, settings)
        earlier = jax.tree.map(lambda leaf: jnp.stack([leaf] * POOL_SIZE), adversary.weights)
        pool = Pool(adversary.weights, earlier, jnp.int32(1), rival.network)
        own = self._scheduler(pool, config).init(seed, params, config)
        return SelfPlayState(**vars(own), adversary=adversary, pool=earlier)

    def layout(self, whole: Any, split: Any) -> SelfPlayState:
        each = super().layout(whole, split)
        return SelfPlayState(**vars(each), adversary=each, pool=whole)

    def update(self, state: Any, params: Any, config: TrainConfig, updates: Any) -> tuple[SelfPlayState, Totals]:
        latest, place = state.adversary.weights, _place(state.update, updates)
        new_place = jnp.where(place > _place(jnp.maximum(state.update - 1, 0), updates), place, -1)
        earlier = jax.tree.map(lambda pool, own: set_at(pool, new_place, own), state.pool, latest)
        pool = Pool(latest, earlier, place + 1, self._adversary({}, config)[0].network)
        state, totals = self._scheduler(pool, config).update(state, params, config, updates)

        rival, settings = self._adversary(state.weights, config)
        adversary, theirs = rival.update(state.adversary, params, settings, updates)
        figures = {"episodes": theirs.finished.astype(jnp.float32), "return": theirs.episode["return"]}
        totals = totals.replace(loss=totals.loss | {_ADVERSARY + name: value for name, value in figures.items()})
        return state.replace(adversary=adversary, pool=earlier), totals

    def report(self, state: Any, totals: Totals, config: TrainConfig, updates: Any) -> Report:
        """Among the losses is the adversary's mean return, or 0 if none of its episodes has ended."""
        report, losses = super().report(state, totals, config, updates), dict(totals.loss)
        episodes = losses.pop(f"{_ADVERSARY}episodes")
        losses[f"{_ADVERSARY}return"] /= jnp.where(episodes > 0, episodes, 1)
        finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state.adversary.weights)]).all()
        return report.replace(losses=losses, finite=report.finite & finite)


def learner_for(env: Environment, network: nn.Module, config: TrainConfig, **fields: Any) -> Learner:
    """The learner that `config` asks for."""
    if not config.self_play:
        return Learner(env, network, **fields)
    game_of(env, argument("self_play"))
    return SelfPlayLearner(env, network, **fields)
