"""Gavel's round-based mechanism, which turns target shares of time into each round's ranking."""

import abc
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int32, Real

from jaxcluster.core.errors import UsageError
from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.keys import Stream, fold_in
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import Params, param
from jaxcluster.dynamics.arrays import count
from jaxcluster.envs.fleet.candidates import Candidates
from jaxcluster.envs.fleet.types import Action, Observation

_NOISE = 1e-3  # in the default mode, a smaller share is none, and priorities that are this close count as tied


class Allocation(NamedTuple):
    shares: Float[Array, "types candidates"]
    unconverged: Bool[Array, ""]  # they are new, and their solver stopped short of its tolerance


class Accounts(struct.PyTreeNode):
    """The mechanism's memory."""

    shares: Float[Array, "types candidates"]  # the targets
    received: Float[Array, "types candidates"]  # seconds since the last allocation, plus half a round
    deficits: Float[Array, "types candidates"]  # seconds owed from before that
    totals: Float[Array, " types"]  # of `received`, with that of the jobs which have left
    allocated: Bool[Array, " slots"]  # the last allocation saw the job
    allocated_at: Real[Array, ""]  # before the first, -1; or as in Gavel 0, which a real allocation can share
    stale: Bool[Array, ""]
    allocations: Int32[Array, ""]  # in this episode
    unconverged: Int32[Array, ""]  # of those

    def since(self, seen: Observation) -> jax.Array:
        return (seen.time - self.allocated_at).astype(self.shares.dtype)

    def owed(self, seen: Observation) -> Float[Array, "types candidates"]:
        """The seconds that each candidate would be short of its share by the middle of this round, without running."""
        half = _half_round(seen)
        return self.deficits + self.shares * (self.since(seen) + half) - (self.received - half)


class Mechanism(Policy[Observation, Action], Params):
    """Serves first the candidates that have had the least of their share. Subclasses say what the shares are."""

    aware: ClassVar[bool] = True  # of the types' speeds
    packs: ClassVar[bool] = False

    interval: float = param(1920.0, "least seconds between two allocations", low=0)

    @abc.abstractmethod
    def allocate(self, key: jax.Array, due: jax.Array, seen: Observation, shares: jax.Array) -> Allocation:
        """New shares if they are `due`, and else the old `shares`."""

    @abc.abstractmethod
    def _eligible(self, accounts: Accounts, seen: Observation) -> jax.Array:
        """bool[types, candidates]"""

    def _candidates(self, seen: Observation) -> Candidates:
        if self.packs and seen.jobs.pair_throughputs is None:
            raise UsageError("this policy needs an environment made with packing=True")
        return Candidates(len(seen.jobs.active), self.packs)

    def init(self, observation: Observation) -> Accounts:
        jobs, gpus = observation.jobs, observation.gpus
        zeros = jnp.zeros((len(gpus.up), self._candidates(observation).members.shape[1]), jobs.throughputs.dtype)
        nobody, never = jnp.zeros_like(jobs.active), jnp.zeros_like(observation.time) - (not observation.faithful)
        return Accounts(zeros, zeros, zeros, zeros[:, 0], nobody, never, jnp.bool_(True), jnp.int32(0), jnp.int32(0))

    def act(self, key: jax.Array, memory: Accounts, observation: Observation) -> tuple[Accounts, Action]:
        memory = self._reallocate(fold_in(key, 0), self._credit(memory, observation), observation)
        # The higher a type's standing, the sooner it is filled.
        standing = jnp.arange(len(memory.totals), dtype=jnp.int32)
        if not self.aware:
            lots = Stream(fold_in(key, 1)).bits(len(standing))
            standing = count(lots < lots[:, None])
        split = self._candidates(observation).split
        priority, pair_priority = split(self._priority(memory, observation, standing))
        eligible, pair_eligible = split(self._eligible(memory, observation))
        action = observation.action(priority, eligible, pair_priority)
        if self.packs:
            action = action.replace(pair_eligible=pair_eligible)
        if observation.faithful:
            action = action.replace(type_order=jnp.argsort(-standing).astype(jnp.int32), hold=~memory.allocated)
        return memory, action

    def _credit(self, accounts: Accounts, seen: Observation) -> Accounts:
        """Enters the last round, and opens accounts for newcomers."""
        jobs, candidates = seen.jobs, self._candidates(seen)
        types, (first, second) = jnp.arange(len(seen.gpus.up), dtype=jnp.int32), candidates.members
        ran = candidates.first(jobs.ran_on) == types[:, None]
        opening = _half_round(seen)
        if self.packs and jobs.partner is not None:
            ran &= candidates.first(jobs.partner) == jnp.where(first == second, -1, second)
            opening = jnp.where(seen.faithful & (first != second), 0, opening)
        stayed = jobs.active & ~jobs.new
        kept = candidates.combine(jnp.logical_and, stayed)
        return accounts.replace(
            shares=jnp.where(kept, accounts.shares, 0),
            received=jnp.where(kept, accounts.received + jnp.where(ran, candidates.first(jobs.credited), 0), opening),
            deficits=jnp.where(kept, accounts.deficits, 0),
            totals=accounts.totals + seen.gpus.credited,
            allocated=accounts.allocated & stayed,
            allocated_at=jnp.where(seen.stalled, 0, accounts.allocated_at),
            stale=accounts.stale | seen.changed,
        )

    def _reallocate(self, key: jax.Array, accounts: Accounts, seen: Observation) -> Accounts:
        half, since = _half_round(seen), accounts.since(seen)
        is_first = accounts.allocated_at == (0 if seen.faithful else -1)
        due = fusion_barrier(accounts.stale & (is_first | (since >= self.interval)))
        # The product is stored, so that it is rounded before the sum, as Gavel's is.
        owed = fusion_barrier(accounts.shares * since) if seen.faithful else accounts.shares * since
        needed = due & seen.jobs.active.any()
        shares, unconverged = self.allocate(key, needed, seen, accounts.shares)
        return Accounts(
            shares=shares,
            received=jnp.where(due, half, accounts.received),
            deficits=jnp.where(due, accounts.deficits + (owed - (accounts.received - half)), accounts.deficits),
            totals=jnp.where(due, count(seen.jobs.active).astype(half.dtype) * half, accounts.totals),
            allocated=jnp.where(due, seen.jobs.active, accounts.allocated),
            allocated_at=jnp.where(due, seen.time, accounts.allocated_at),
            stale=accounts.stale & ~due,
            allocations=accounts.allocations + needed,
            unconverged=accounts.unconverged + unconverged,
        )

    def _priority(self, accounts: Accounts, seen: Observation, standing: jax.Array) -> jax.Array:
        if seen.faithful:
            return _gavel_ranks(accounts, seen, self._candidates(seen))
        return _priorities(accounts, seen, standing)


def _priorities(accounts: Accounts, seen: Observation, standing: jax.Array) -> jax.Array:
    """Gavel's order as one number, with no sorting, and with the solver's noise left out of it."""
    jobs, half = seen.jobs, _half_round(seen)
    # Until the next allocation, a newcomer has an equal part of the GPUs.
    up = seen.gpus.up.astype(half.dtype)
    equal = up[:, None] / jnp.maximum((count(jobs.active) * jobs.gang).astype(half.dtype), jnp.maximum(up.sum(), 1))
    for_pairs = (0, 0), (0, accounts.shares.shape[1] - len(jobs.gang))
    shares = accounts.shares + jnp.pad(jnp.where(accounts.allocated, 0, equal), for_pairs)
    tie = accounts.deficits / (jnp.abs(accounts.deficits) + 8 * half)
    need = shares * half / jnp.maximum(accounts.received, half) * (1 + _NOISE * tie)
    need = jnp.where(shares > _NOISE, jnp.maximum(need, 2.0**-28), 2.0**-30 * (2 + tie))
    # Its eighth root varies by less than a factor of 16, so no type's priorities reach those of the next.
    return fusion_barrier(jnp.exp2(4 * standing.astype(half.dtype)))[:, None] * jnp.sqrt(jnp.sqrt(jnp.sqrt(need)))


def _half_round(seen: Observation) -> jax.Array:
    return seen.round_seconds.astype(seen.jobs.throughputs.dtype) / 2


def _gavel_ranks(accounts: Accounts, seen: Observation, candidates: Candidates) -> jax.Array:
    """Within each type: by share over the part of the time received, then by deficit, by share, and by age."""
    # Without the barrier, XLA merges this division with the next.
    fraction = fusion_barrier(accounts.received / jnp.maximum(accounts.totals, 1e-30)[:, None])
    priority = jnp.where(accounts.shares > 0, accounts.shares / jnp.where(fraction > 0, fraction, 1), 0)
    age = jnp.broadcast_to(candidates.combine(jnp.minimum, seen.jobs.order), priority.shape)
    places = jax.lax.broadcasted_iota(jnp.int32, priority.shape, 1)
    keys = -priority, -accounts.deficits, -accounts.shares, age, places
    ranked = jax.lax.sort(keys, num_keys=len(keys), is_stable=False)[-1]
    return -jnp.put_along_axis(places, ranked, places, axis=1, inplace=False)
