import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxcluster.dynamics.outages import NEVER, Modelled

pytestmark = pytest.mark.optimized
DAY, NODES, YEARS = 86400, 400, 24


@functools.cache
@jax.jit
def events(multiplier):
    """The time and the change of the first events, in some clusters of nodes that each have their own size."""

    def cluster(key):
        def step(outages, _):
            after, change = outages.advance(outages.next < NEVER, multiplier)
            return after, (outages.next, change)

        return jax.lax.scan(step, Modelled.begin(key, jnp.arange(1, NODES + 1), multiplier), length=2900)[1]

    return jax.vmap(cluster)(jax.random.split(jax.random.key(0), YEARS))


def faults(multiplier):
    """For each fault within 348 days: its cluster and node, when it began, when it ended, and the node's next."""
    found = []
    for cluster, (times, changes) in enumerate(zip(*map(np.asarray, events(multiplier)), strict=True)):
        assert times[-1] > 348 * DAY and (np.diff(times) >= 0).all()
        for node in range(1, NODES + 1):
            own = np.append(times[abs(changes) == node] / DAY, [np.inf] * 2)
            found += [(cluster * NODES + node, *own[i : i + 3]) for i in range(0, len(own) - 2, 2) if own[i] < 348]
    return np.array(found).T


def test_the_model_gives_the_figures_of_the_cluster_that_it_was_fitted_to():
    node, start, end, following = faults(1.0)
    assert len(node) / YEARS == pytest.approx(596, abs=25)
    assert NODES - len(set(node)) / YEARS == pytest.approx(157, abs=7)
    assert (end.clip(max=348) - start).sum() / (YEARS * NODES * 348) == pytest.approx(0.021, abs=0.002)
    assert np.median(end - start) * 24 == pytest.approx(50.7 * np.log(2) ** (1 / 0.45), rel=0.08)
    assert (following < end + 1).mean() == pytest.approx(1 - np.exp(-0.276), abs=0.015)


def test_the_multiplier_scales_the_number_of_faults():
    assert len(faults(2.0)[0]) / len(faults(1.0)[0]) == pytest.approx(2, abs=0.1)
    assert (events(0.0)[0] == NEVER).all()
