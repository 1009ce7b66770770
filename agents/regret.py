"""The curriculum `regret`: it spends episodes where the best baseline earns most beyond the agent."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float32, Int32

from jaxcluster.agents.baseline_games import BaselineGames, Games
from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.level_buffer import LevelBuffer, replay_weights
from jaxcluster.agents.shards import Shards
from jaxcluster.core.curriculum import Curriculum, Level, Outcomes
from jaxcluster.core.dials import CALM, HARSH
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, look_up
from jaxcluster.core.keys import Stream
from jaxcluster.core.policy import Policy, require_suited, rivals

_BEYOND_THE_ENDS = 0.5  # new levels are drawn this far past each end of a dial and clipped, so a sixth lie on each
_LEAST_LEVELS, _MOST_LEVELS = 64, 4096
_UPDATES_PER_GAME = 12  # in which baselines finish the longest episode, unless the agent needs more
_BASELINE_STEPS = 0.4  # of all baselines together, for each step of the agent


class RegretState(struct.PyTreeNode):
    buffer: LevelBuffer
    games: Games  # the new levels that the baselines are still playing
    deck: Int32[Array, " cards"]  # places in the buffer, each as often as its replay weight asks
    regret: Float32[Array, ""]  # the highest in the buffer


def baselines_of(env: Environment, config: TrainConfig) -> list[Policy]:
    """Those that `regret_baselines` names, or else the environment's `rivals`."""
    named = [look_up("baseline", name, env.baselines) for name in config.regret_baselines.split()]
    if not (chosen := named or list(rivals(env.baselines).values())):
        raise UsageError(f"the regret curriculum needs a baseline that is not costly, and {env.id or 'this'} has none")
    for policy in chosen:
        require_suited(policy, env)
    return chosen


@dataclasses.dataclass(frozen=True)
class Regret(Curriculum):
    """Prioritised level replay, with a level's regret measured against the baselines on the same episode.

    The baselines keep playing new levels, which then join the buffer. Most of the agent's episodes replay one of
    those, and the others are new levels of its own.
    """

    env: Environment
    config: TrainConfig
    shards: Shards

    @property
    def _baselines(self) -> BaselineGames:
        return BaselineGames(self.env.episodic(), baselines_of(self.env, self.config))

    @property
    def _steps(self) -> int:
        """Of each game in an update. Few steps of many games need the fewest kernels on an accelerator."""
        return min(-(-self.env.max_steps // _UPDATES_PER_GAME), self.config.rollout_length)

    def init(self, key: jax.Array, params: Any) -> RegretState:
        baselines, levels = self._baselines, int(np.clip(self.config.num_envs, _LEAST_LEVELS, _MOST_LEVELS))
        affordable = _BASELINE_STEPS * self.config.batch_size / (self._steps * len(baselines.policies))
        return RegretState(
            buffer=LevelBuffer.empty(levels, len(self.env.dials), len(baselines.policies)),
            games=baselines.idle(int(np.clip(affordable, 1, levels // 2)), params),
            deck=jnp.zeros(levels, jnp.int32),
            regret=jnp.float32(0),
        )

    def _new_levels(self, stream: Stream, *count: int) -> tuple[jax.Array, jax.Array]:
        """Their dials and seeds. The ends matter: at a probability of exactly 0, other play is best."""
        wide = (HARSH + 2 * _BEYOND_THE_ENDS) * stream.uniform(*count, len(self.env.dials)) - _BEYOND_THE_ENDS
        return jnp.clip(wide, CALM, HARSH), stream.bits(*count)

    def draw(self, key: jax.Array, state: RegretState, params: Any) -> Level:
        stream, buffer = Stream(key), state.buffer
        place = state.deck[stream.integers(0, len(state.deck) - 1)]
        replay = buffer.filled[place] & (stream.uniform() < self.config.regret_replay)
        dials, seed = self._new_levels(stream)
        return Level(
            dials=jnp.where(replay, buffer.dials[place], dials),
            seed=jnp.where(replay & ~buffer.played[place], buffer.seeds[place], seed),
            tag=jnp.where(replay, place, len(state.deck)),
        )

    def update(self, key: jax.Array, state: RegretState, outcomes: Outcomes, params: Any) -> RegretState:
        stream, baselines, level, config = Stream(key), self._baselines, outcomes.level, self.config

        def play(games: Games, dials: jax.Array, seeds: jax.Array) -> Games:
            return baselines.advanced(baselines.renewed(games, dials, seeds, params), self._steps, params)

        games = self.shards.divided(play, state.games, *self._new_levels(stream, len(state.games.seeds)))
        buffer = state.buffer.with_returns(
            outcomes.finished, level.tag, level.seed, outcomes.returns, outcomes.value_error
        )
        buffer = buffer.with_levels(games.over, games.dials, games.seeds, games.returns)
        regrets, errors = buffer.regrets()
        measured, guessed = (
            replay_weights(scores, buffer.ages, buffer.filled, config.regret_temperature, config.regret_staleness)
            for scores in (regrets, errors)
        )
        weights = config.regret_measured * measured + (1 - config.regret_measured) * guessed
        cards = (jnp.arange(len(weights), dtype=jnp.float32) + stream.uniform()) / len(weights)
        deck = jnp.sum(jnp.cumsum(weights)[:-1] <= cards[:, None], 1, jnp.int32)
        highest = jnp.where(buffer.played.any(), jnp.where(buffer.played, regrets, -jnp.inf).max(), 0)
        return RegretState(buffer, games, deck, highest)

    def report(self, state: RegretState) -> dict[str, jax.Array]:
        return {"highest_regret": state.regret}
