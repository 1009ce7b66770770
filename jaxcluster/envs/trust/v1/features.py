"""The features that `Trust-v1` adds. Stored agents depend on their order and scale. A batch may be the last axis."""

import jax
import jax.numpy as jnp

from jaxcluster.dynamics.scheduling import Entities
from jaxcluster.envs.trust import features
from jaxcluster.envs.trust.constants import RUNNING
from jaxcluster.envs.trust.v1.views import JobView, Prices

MEAN_PRIORITY = 3  # so a job is worth its priority over this, in average job values


def price_level(price: jax.Array) -> jax.Array:
    """0 near the default price of a verification, and about -1 and 1 at a tenth and at ten times that."""
    return jnp.clip(jnp.log(4 * price + 0.03) / 2, -2, 2)


def extended(shared: Entities, jobs: JobView, prices: Prices) -> Entities:
    placed = jobs.status >= RUNNING
    by_job = {
        "uncertified": placed * (jobs.progress - jobs.certified) / 12,
        "check_price": placed * jnp.minimum(MEAN_PRIORITY * prices.verify_cost / jobs.priority.clip(1), 2),
    }
    of_cluster = {
        "verify_cost": price_level(prices.verify_cost),
        "info_cost": jnp.minimum(prices.info_cost, 2),
        "discovery_probability": prices.discovery_probability,
    }
    return features.extended(shared, jobs=by_job, cluster=of_cluster)
