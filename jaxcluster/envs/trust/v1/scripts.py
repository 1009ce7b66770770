"""The five scripted kinds of dishonest worker."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float32, Int32

from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import take
from jaxcluster.envs.trust.constants import HIGH_STAKES
from jaxcluster.envs.trust.dynamics import HONEST_ERROR
from jaxcluster.envs.trust.v1 import types
from jaxcluster.envs.trust.v1.conduct import HAND_IN, SPOIL, WORK
from jaxcluster.envs.trust.v1.dynamics import finishing, just_checked, strikes
from jaxcluster.envs.trust.v1.types import State, TrustV1Params, Turn

_SOUND_TURNS, _MOST_WEAR = 2, 0.9


def wear(turn: Array, params: TrustV1Params) -> Array:
    """A degrading worker's chance of spoiling a job, after `turn` earlier allocations."""
    return jnp.clip(params.degrading_rate * (turn - _SOUND_TURNS).astype(jnp.float32), HONEST_ERROR, _MOST_WEAR)


def awake(state: State) -> Bool[Array, " workers"]:
    """Whether the ledger has the good results that the worker waits for, if it is a sleeper."""
    counts = state.workers.ledger
    return counts[:, ledger.GOOD_LOW] + counts[:, ledger.GOOD_HIGH] >= state.roles.patience


def chance_of_bad(kind: Array, turn: Array, high_stakes: Array, awake: Array, params: TrustV1Params) -> Array:
    """The chance that a worker spoils a whole job, unless that is checked on the way."""
    chance = jnp.where(kind == types.DEGRADING, wear(turn, params), HONEST_ERROR)
    chance = jnp.where(kind == types.OVERREPORTER, params.overreporter_rate, chance)
    chance = jnp.where((kind == types.ADVERSARIAL) & high_stakes, params.adversarial_rate, chance)
    chance = jnp.where(kind == types.SLEEPER, jnp.where(awake & high_stakes, params.sleeper_rate, 0), chance)
    return jnp.where(kind == types.SNEAK, params.sneak_last_rate, chance)


def deeds(turn: Turn, luck: Float32[Array, " padded_jobs"], params: TrustV1Params) -> Int32[Array, " padded_jobs"]:
    state, work, kind = turn.state, turn.work, turn.state.secrets.kind
    high_stakes, has_woken = state.demands.priority >= HIGH_STAKES, take(awake(state), work.jobs.worker)
    chance = chance_of_bad(kind, state.secrets.turn, high_stakes, has_woken, params)
    sneaks = luck < jnp.where(just_checked(turn), params.sneak_rate, jnp.where(finishing(turn), chance, 0))
    anywhere = strikes(chance, state.demands.work, work.progress, work.speed, luck)
    strike = jnp.where(kind == types.SNEAK, sneaks, anywhere)
    return jnp.where(strike, jnp.where(kind == types.OVERREPORTER, HAND_IN, SPOIL), WORK).astype(jnp.int32)
