"""Baselines that play levels beside training, a few steps in each update, however long an episode is."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float32, Int32, UInt32

from jaxcluster.core.dials import at_positions
from jaxcluster.core.environment import Environment
from jaxcluster.core.fusion import accelerator_barrier
from jaxcluster.core.policy import Policy
from jaxcluster.core.trajectory import action_key, reset_key, step_key, view_of
from jaxcluster.core.trees import select


class Games(struct.PyTreeNode):
    """Some levels, each of which every baseline is playing. All arrays begin with the axis of the levels."""

    dials: Float32[Array, "games dials"]
    seeds: UInt32[Array, " games"]
    steps: Int32[Array, " games"]  # taken so far
    done: Bool[Array, "games baselines"]
    returns: Float32[Array, "games baselines"]
    states: Any  # [games, baselines, ...]
    observations: Any  # likewise
    memories: tuple[Any, ...]  # [games, ...] for each baseline

    @property
    def over(self) -> Bool[Array, " games"]:
        return self.done.all(-1)


@dataclasses.dataclass(frozen=True)
class BaselineGames:
    """Each baseline meets the episode that `rollout` gives for the level's seed. All share one step of `env`."""

    env: Environment
    policies: Sequence[Policy]

    def idle(self, count: int, params: Any) -> Games:
        """Games that are over before they began, so that a reset need not be compiled here too."""
        dials, seeds = jnp.zeros((count, len(self.env.dials)), jnp.float32), jnp.zeros(count, jnp.uint32)
        shapes = jax.eval_shape(self._begun, dials, seeds, params)
        games = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)
        return games.replace(done=jnp.ones_like(games.done))

    def renewed(
        self, games: Games, dials: Float32[Array, "games dials"], seeds: UInt32[Array, " games"], params: Any
    ) -> Games:
        """With these levels in place of the games that are over."""
        return jax.vmap(select)(games.over, self._begun(dials, seeds, params), games)

    def advanced(self, games: Games, steps: int, params: Any) -> Games:
        keys, each = jax.vmap(jax.random.key)(games.seeds), len(self.policies)

        def play(key: jax.Array, dials: jax.Array, state: Any, action: Any) -> Any:
            return self.env.step(key, state, action, self._at(dials, params))

        def step(_: jax.Array, games: Games) -> Games:
            for_actions, for_step = (jax.vmap(key_of)(keys, games.steps) for key_of in (action_key, step_key))
            chosen = [
                jax.vmap(policy.act)(for_actions, games.memories[place], self._view(games, place))
                for place, policy in enumerate(self.policies)
            ]
            memories, actions = zip(*chosen, strict=True)
            actions = accelerator_barrier(jax.tree.map(lambda *leaves: jnp.stack(leaves, 1), *actions))
            in_a_row = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), (games.states, actions))
            played = jax.vmap(play)(jnp.repeat(for_step, each, 0), jnp.repeat(games.dials, each, 0), *in_a_row)
            states, timestep = jax.tree.map(lambda leaf: leaf.reshape(len(keys), each, *leaf.shape[1:]), played)
            return games.replace(
                steps=games.steps + 1,
                done=games.done | timestep.done,
                returns=games.returns + jnp.where(games.done, 0, timestep.reward).astype(jnp.float32),
                states=states,
                observations=timestep.observation,
                memories=memories,
            )

        return jax.lax.fori_loop(0, steps, step, games)

    def _view(self, games: Games, place: int) -> Any:
        own = jax.tree.map(lambda leaf: leaf[:, place], (games.states, games.observations))
        return jax.vmap(functools.partial(view_of, self.env, self.policies[place]))(*own)

    def _at(self, dials: jax.Array, params: Any) -> Any:
        return params.replace(**at_positions(self.env, params, dials))

    def _begun(self, dials: jax.Array, seeds: jax.Array, params: Any) -> Games:
        def begin(dials: jax.Array, seed: jax.Array) -> Games:
            state, timestep = self.env.reset(reset_key(jax.random.key(seed)), self._at(dials, params))
            once = jnp.bool_(False), jnp.float32(0), state, timestep.observation
            for_each = jax.tree.map(lambda leaf: jax.lax.broadcast(leaf, [len(self.policies)]), once)
            memories = tuple(
                policy.init(view_of(self.env, policy, state, timestep.observation)) for policy in self.policies
            )
            return Games(dials, seed, jnp.int32(0), *for_each, memories)  # type: ignore[call-arg]

        return jax.vmap(begin)(dials, seeds)
