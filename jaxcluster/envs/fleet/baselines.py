"""Scripted schedulers for `Fleet-v0`. Their constants are traced, so they can be tuned like an agent."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster import fairness
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import EPISODES, SEED, episode_key, in_tiles
from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.keys import Stream, fold_in
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import Params, param
from jaxcluster.core.trajectory import Player, begin, play_step
from jaxcluster.dynamics.arrays import count, masked_argmax, one_hot, take
from jaxcluster.dynamics.loops import only_if, repeat
from jaxcluster.envs.fleet.mechanism import Accounts, Allocation, Mechanism
from jaxcluster.envs.fleet.types import Action, FleetParams, Observation

_Seating = tuple[jax.Array, jax.Array, jax.Array, jax.Array]  # a place in the queue, whether to go on, free GPUs, seats


class Random(Policy[Observation, Action], Params):
    """A uniform priority for every candidate."""

    def act(self, key: jax.Array, memory: Any, observation: Observation) -> tuple[Any, Action]:
        stream, jobs = Stream(key), observation.jobs
        alone, pairs = jobs.throughputs, jobs.pair_throughputs
        pair_priority = None if pairs is None else stream.uniform(*pairs.shape)
        return memory, observation.action(stream.uniform(*alone.shape), pair_priority=pair_priority)


class ShortestRemaining(Policy[Observation, Action], Params):
    """The job and type with the least time to go come first. It believes what jobs claim.

    Attributes:
        gang_exponent: That time is multiplied by the gang size to this power.
        affinity: And it is divided by the type's speed, as a part of the job's best, to this power.
    """

    gang_exponent: float = param(0.0, "the time is multiplied by the gang size to this power", low=-8, high=8)
    affinity: float = param(0.0, "and divided by the speed, over the job's best, to this power", low=-8, high=8)

    def act(self, key: jax.Array, memory: Any, observation: Observation) -> tuple[Any, Action]:
        jobs = observation.jobs
        steps, gang = (jnp.log(jnp.maximum(values, 1).astype(jnp.float32)) for values in (jobs.steps, jobs.gang))
        speed = fusion_barrier(jnp.log(jnp.maximum(jobs.throughputs, 1e-30).astype(jnp.float32)))
        priority = speed - steps - self.gang_exponent * gang + self.affinity * (speed - speed.max(0))
        return memory, observation.action(priority)


class Fifo(Mechanism):
    """Each job in turn gets a random type with room, and keeps it. One that finds no room blocks those behind it.

    Attributes:
        interval: The fewest seconds between two allocations.
    """

    aware = False

    def allocate(self, key: jax.Array, due: jax.Array, seen: Observation, shares: jax.Array) -> Allocation:
        jobs, types = seen.jobs, jnp.arange(len(shares), dtype=jnp.int32)[:, None]
        slots, size = jnp.arange(len(jobs.order), dtype=jnp.int32), len(jobs.order)
        kept = (shares > 0) & (not self.aware)
        free = seen.gpus.up - jnp.where(kept, jobs.gang, 0).sum(1, dtype=jnp.int32)
        need = jnp.where(kept.any(0), 0, jobs.gang)
        queue = jnp.zeros_like(slots).at[jobs.order].set(slots, mode="drop", wrap_negative_indices=False)
        length, liking = count(jobs.active), jobs.throughputs
        if not self.aware:
            liking = jnp.where(liking > 0, 1 + Stream(fold_in(key, 0)).uniform(*liking.shape), 0)
        need, queue, liking = fusion_barrier((need, queue, liking))

        def seat(carry: _Seating) -> _Seating:
            place, going, free, seats = carry
            slot = take(queue, place)
            gang, likes = fusion_barrier((take(need, slot), liking[:, slot]))
            room = gang <= free
            going &= (gang == 0) | room.any()
            fits = going & (gang > 0) & (room & (likes > 0)).any()
            best = fusion_barrier(jnp.where(fits, masked_argmax(likes, room), -1))
            free -= jnp.where(one_hot(best, len(free)), gang, 0)
            return place + 1, going & (place + 1 < length), free, seats.at[place].set(best, mode="drop")

        seats = repeat(lambda carry: carry[1], seat, (jnp.int32(0), due, free, jnp.full(size, -1, jnp.int32)))[-1]
        seated = jobs.active & (fusion_barrier(take(seats, jobs.order)) == types)
        return Allocation(jnp.where(due, (kept | seated).astype(shares.dtype), shares), jnp.bool_(False))

    def _eligible(self, accounts: Accounts, seen: Observation) -> jax.Array:
        return accounts.shares > 0

    def _priority(self, accounts: Accounts, seen: Observation, standing: jax.Array) -> jax.Array:
        """A job runs on its own type or not at all, so the order matters only when GPUs have failed."""
        return -seen.jobs.order


class FifoAware(Fifo):
    """Each job in turn gets its fastest type with room, afresh at every allocation.

    Attributes:
        interval: The fewest seconds between two allocations.
    """

    aware = True


class _Solved(Mechanism):
    """Shares from one of the policies in `jaxcluster.fairness`."""

    costly = True

    solver: ClassVar[Callable[..., fairness.Solution]]
    solved_together: ClassVar[int] = 16  # episodes, on a CPU

    strict: bool = param(False, "a job that has had its share waits, even if GPUs stay idle")

    def _eligible(self, accounts: Accounts, seen: Observation) -> jax.Array:
        unallocated = self._candidates(seen).first(~accounts.allocated)
        return jnp.logical_not(self.strict) | unallocated | (accounts.owed(seen) > 0)

    def allocate(self, key: jax.Array, due: jax.Array, seen: Observation, shares: jax.Array) -> Allocation:
        jobs, candidates = seen.jobs, self._candidates(seen)
        # Gavel also hands out shares of types that are too small for a gang.
        usable = seen.faithful | seen.runnable

        def solve(
            speeds: jax.Array,
            up: jax.Array,
            gang: jax.Array,
            weight: jax.Array,
            active: jax.Array,
            beside: jax.Array | None,
        ) -> Allocation:
            pairs = {} if beside is None else {"pair_throughputs": jnp.moveaxis(beside, 0, -1)}
            found = type(self).solver(speeds.T, up, gang, weight, active, **pairs)
            paired = None if found.pair_allocation is None else found.pair_allocation.T
            return Allocation(candidates.join(found.allocation.T, paired), ~found.converged)

        beside = None
        if self.packs and jobs.pair_throughputs is not None:
            beside = jobs.pair_throughputs * usable[:, :, None]
        arguments = jobs.throughputs * usable, seen.gpus.up, jobs.gang, jobs.weight, jobs.active, beside
        return only_if(due, solve, arguments, Allocation(shares, jnp.bool_(False)), self.solved_together)


class Isolated(_Solved):
    """An equal part of every type for each job: the yardstick of finish-time fairness.

    Attributes:
        interval: The fewest seconds between two allocations.
        strict: Whether a job that has had its share waits, even if GPUs stay idle.
    """

    aware, solver, solved_together = False, fairness.isolated, 64


class MaxMinAgnostic(_Solved):
    """Gavel's mechanism with the shares of `fairness.max_min_agnostic`, which is blind to speeds.

    Attributes:
        interval: The fewest seconds between two allocations.
        strict: Whether a job that has had its share waits, even if GPUs stay idle.
    """

    aware, solver, solved_together = False, fairness.max_min_agnostic, 64


class MaxMin(_Solved):
    """Gavel's mechanism with the shares of `fairness.max_min`.

    Attributes:
        interval: The fewest seconds between two allocations.
        strict: Whether a job that has had its share waits, even if GPUs stay idle.
    """

    solver = fairness.max_min


class MaxMinPacking(_Solved):
    """Gavel's mechanism with the shares of `fairness.max_min_packing`. It needs the option `packing`.

    Attributes:
        interval: The fewest seconds between two allocations.
        strict: Whether a job that has had its share waits, even if GPUs stay idle.
    """

    packs, solver, solved_together = True, fairness.max_min_packing, 1


class WaterFilling(_Solved):
    """Gavel's mechanism with the shares of `fairness.water_filling`.

    Attributes:
        interval: The fewest seconds between two allocations.
        strict: Whether a job that has had its share waits, even if GPUs stay idle.
    """

    solver, solved_together = fairness.water_filling, 4


class StrategyProof(_Solved):
    """Gavel's mechanism with the shares of `fairness.strategy_proof`, which no lie improves.

    Attributes:
        interval: The fewest seconds between two allocations.
        strict: Whether a job that has had its share waits, even if GPUs stay idle.
    """

    solver, solved_together = fairness.strategy_proof, 1


def count_allocations(
    env: Environment, policy: Mechanism, episodes: int, seed: int = 0, params: FleetParams | None = None
) -> dict[str, np.ndarray]:
    """Counts how often a baseline allocates, and how often its solver stops short of its tolerance.

    Args:
        env: A `Fleet-v0`.
        policy: One of its baselines other than `random` and `shortest_remaining`.
        episodes: How many to play. They are those that `evaluate` plays with the same seed.
        seed: Chooses the episodes.
        params: The environment's parameters; by default its `default_params`.

    Returns:
        `allocations` and `unconverged`, each as int32[episodes].

    Raises:
        UsageError: The policy makes no allocations.
    """
    if not isinstance(policy, Mechanism):
        raise UsageError(f"{type(policy).__name__} makes no allocations")
    episodes, seed = EPISODES.cast("episodes", episodes), SEED.cast("seed", seed)
    params = env.default_params if params is None else params
    return in_tiles(functools.partial(_counts, env.unwrapped, policy, params, np.uint32(seed)), episodes)


@functools.partial(jax.jit, static_argnums=0)
def _counts(
    env: Environment, policy: Mechanism, params: FleetParams, seed: jax.Array, indices: jax.Array
) -> dict[str, jax.Array]:
    def episode(key: jax.Array) -> dict[str, jax.Array]:
        def step(player: Player) -> Player:
            return play_step(env, policy, key, player.state.t, player, params)[0]

        last = jax.lax.while_loop(lambda player: ~player.timestep.done, step, begin(env, policy, key, params))
        return {"allocations": last.memory.allocations, "unconverged": last.memory.unconverged}

    return jax.vmap(lambda index: episode(episode_key(seed, index)))(indices)
