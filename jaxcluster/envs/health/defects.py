"""What each defect does, and which tests see it."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxcluster.envs.health.types import Defect, HealthParams, Order

DAY = 24
LEMON_CRASHES = LIES = 0.5 / DAY  # in an hour
SLOWEST, LEAST_SLOW = 1 / 3, 0.9
RAREST_SPOILING = 0.01 / DAY  # a corrupt node spoils from once to 100 times as often
# A test sees a defect whose stealth is below this.
SEEN_BY = {
    Order.QUICK_TEST: {Defect.LEMON: 0.1, Defect.SLOW: 0.6, Defect.CORRUPT: 0.1},
    Order.LONG_TEST: {Defect.LEMON: 0.5, Defect.SLOW: 0.9, Defect.CORRUPT: 0.4},
}


def drawn(uniform: jax.Array, params: HealthParams, scale: ArrayLike = 1) -> jax.Array:
    """A `Defect` for each uniform number, each kind with its share times `scale`, or less if they would exceed 1."""
    defect, below = jnp.zeros(uniform.shape, jnp.int32), jnp.float32(0)
    shares = params.lemon_share, params.slow_share, params.corrupt_share, params.liar_share
    scale = jnp.minimum(scale, 1 / jnp.maximum(sum(shares), jnp.float32(1e-9)))
    for share in shares:
        below += share * scale
        defect += uniform >= below
    return jnp.where(defect < len(Defect) - 1, defect + 1, int(Defect.NONE))


def strength(defect: jax.Array, severity: jax.Array) -> jax.Array:
    """A slow node's speed, and any other's chance to do its harm in an hour."""
    speed = SLOWEST + severity * (LEAST_SLOW - SLOWEST)
    spoiling = RAREST_SPOILING * jnp.exp(severity * np.float32(np.log(100)))
    steady = jnp.where(defect == Defect.LEMON, np.float32(LEMON_CRASHES), np.float32(LIES))
    return jnp.where(defect == Defect.SLOW, speed, jnp.where(defect == Defect.CORRUPT, spoiling, steady))


def is_seen(defect: jax.Array, stealth: jax.Array, test: ArrayLike) -> jax.Array:
    """Whether the test that this order starts sees the defect."""
    seen = jnp.zeros(defect.shape, bool)
    for order, limits in SEEN_BY.items():
        for kind, limit in limits.items():
            seen |= (test == order) & (defect == kind) & (stealth < limit)
    return seen


def share_spoilt(chance: ArrayLike, notice_hours: ArrayLike) -> jax.Array:
    """The share of a job's work that is lost to a node which spoils it with this chance in an hour."""
    odds = jnp.multiply(chance, notice_hours)
    return odds / (1 + odds)


def harm(defect: jax.Array, strength: jax.Array, params: HealthParams) -> jax.Array:
    """The share of a gang's work that each node costs it in the long run."""
    crashing = strength * (params.checkpoint_hours / 2 + params.restart_hours)
    spoiling = jnp.where(defect == Defect.NONE, 0, share_spoilt(strength, params.notice_hours))
    return jnp.where(defect == Defect.SLOW, 1 - strength, jnp.where(defect == Defect.LEMON, crashing, spoiling))
