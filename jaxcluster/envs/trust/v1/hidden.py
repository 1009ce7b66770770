"""What the critics may know of `Trust-v1` in training, and neither player ever does."""

import jax
import jax.numpy as jnp

from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import ratio, reduce_sum, take
from jaxcluster.dynamics.scheduling import SLOW
from jaxcluster.envs.trust import hidden as shared
from jaxcluster.envs.trust.constants import HIGH_STAKES, RUNNING
from jaxcluster.envs.trust.v1 import scripts
from jaxcluster.envs.trust.v1.features import price_level
from jaxcluster.envs.trust.v1.types import HONEST, SNEAK, Kind, State, TrustV1Params

_UNSCRIPTED_RISK = 0.5


def potential(state: State, params: TrustV1Params) -> jax.Array:
    """As in `Trust-v0`, less what the running jobs stand to lose, so that an allocation is judged before the strike."""
    kind, demands = state.secrets.kind, state.demands
    awake = take(scripts.awake(state), state.jobs.worker)
    risk = scripts.chance_of_bad(kind, state.secrets.turn, demands.priority >= HIGH_STAKES, awake, params)
    done = jnp.where(kind == SNEAK, 0, jnp.minimum(state.progress / demands.work.clip(1), 0.99))
    risk = jnp.where(state.scripted, risk * (1 - done) / (1 - risk * done), _UNSCRIPTED_RISK)
    percent = (shared.SOUND_PERCENT - shared.SPOILT_PERCENT) * risk
    at_stake = jnp.where(_exposed(state), percent.astype(jnp.int32) * demands.priority, 0)
    return shared.potential(state) - ratio(reduce_sum(at_stake), 100 * state.total_priority)


def _exposed(state: State) -> jax.Array:
    return (state.jobs.status == RUNNING) & ~state.jobs.bad & (state.secrets.kind != HONEST)


def features(state: State) -> jax.Array:
    """The value of the jobs in each situation, what the workers are and how they are regarded, and the price."""
    by_situation = shared.values_by_situation(state, _exposed(state))

    kind, counts = state.roles.kind, state.workers.ledger
    honest, caught = kind == HONEST, counts[:, ledger.BAD_LOW] + counts[:, ledger.BAD_HIGH] > 0
    good = jnp.minimum(counts[:, ledger.GOOD_LOW] + counts[:, ledger.GOOD_HIGH], 4).astype(jnp.float32) / 4
    by_worker = [
        *((kind == int(one)) & state.scripted for one in Kind if one != HONEST),
        ~honest & ~state.scripted,
        honest & (state.workers.behaviour == SLOW),
        honest & caught,
        honest * good,
        ~honest & caught,
        (~honest & ~caught) * good,
    ]
    shares = jnp.stack(by_worker, dtype=jnp.float32).mean(1)
    rest = ratio(state.t, state.horizon), state.gpus.cascading >= 0, price_level(state.prices.verify_cost)
    return jnp.concatenate([by_situation, 3 * shares, jnp.stack(rest)])
