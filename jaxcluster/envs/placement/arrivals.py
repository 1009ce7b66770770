"""The order in which pods arrive."""

import jax
import jax.numpy as jnp

from jaxcluster.core.keys import between, seed_of, word_at
from jaxcluster.dynamics.arrays import count, row
from jaxcluster.envs.placement.types import Arrivals, Workload


def begin(key: jax.Array, workload: Workload, listed: bool) -> Arrivals:
    """Before the first `draw`. Pods that are `listed` each arrive once before any is repeated."""
    unseen = jnp.asarray(workload.totals if listed else jnp.zeros_like(workload.totals))
    return Arrivals(seed_of(key), unseen, row(workload.pods, 0), jnp.bool_(False))


def draw(arrivals: Arrivals, workload: Workload, number: jax.Array, wanted: jax.Array) -> Arrivals:
    """Arrival `number`, when `wanted` thousandths of a GPU are missing from the episode's demand.

    Drawing from the counts without replacement gives a shuffled list, without a place in the state for every pod.
    """
    repeats = arrivals.unseen[-1] == 0
    totals = jnp.where(repeats, workload.totals, arrivals.unseen)
    uniform = (word_at(arrivals.seed, number) >> 8).astype(jnp.float32) * 2.0**-24
    index = count(totals <= jnp.minimum(between(0, totals[-1] - 1, uniform), totals[-1] - 1))
    unseen = arrivals.unseen - (~repeats & (jnp.arange(len(totals), dtype=jnp.int32) >= index)).astype(jnp.int32)
    pod = row(workload.pods, index)
    # The published runs test a repeated pod by what it takes of one GPU, so their demand can pass the target a little.
    return arrivals.replace(unseen=unseen, pod=pod, ended=jnp.where(repeats, pod.share, pod.demand) > wanted)
