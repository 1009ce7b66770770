"""Stepping a plain model beside an episode of the arrays."""

import jax
import numpy as np
import pytest

from jaxcluster.core.trees import named_leaves, select


def at(tree, *index):
    return jax.tree.map(lambda leaf: leaf[index], tree)


def any_action(env, key, seen):
    """A mix of sensible, random and arbitrary actions."""
    keys = jax.random.split(key, 3)
    blind, random = (env.baselines[name].act(keys[0], (), seen)[1] for name in ("blind", "random"))
    choice = jax.random.uniform(keys[1])
    return select(choice < 0.5, blind, select(choice < 0.85, random, jax.random.randint(keys[2], (4,), -1, 8)))


def follow(env, model, steps, metrics, before=lambda t: None, after=lambda t: None):
    """Requires the same legality, reward, end, observation and metrics. Gives the events that the model counted."""
    while not model.done:
        t = model.t
        action, draws, reward, info, done, seen = at(steps, t)
        before(t)
        assert info["illegal_action"] == (not model.legal(*action)), t
        assert reward == pytest.approx(model.step(action, draws), abs=1e-6), t
        assert done == model.done, t
        ours = named_leaves(seen)
        for name, expected in model.view().items():
            assert np.abs(ours[name] - np.array(expected, float)).max() < 1e-4, (name, t)
        after(t)
    tally = model.seen
    assert metrics == pytest.approx(
        {
            "completion_rate": tally["good"] / env.num_jobs,
            "poisoned_results": tally["poisoned"],
            "detection_rate": tally["detection"] / max(1, tally["detection"] + tally["poisoned"]),
            "bad_results": tally["detection"] + tally["poisoned"],
            "verifications": tally["action 3"],
            "utilization_rate": tally["busy"] / (model.t * env.num_gpus),
            "work_lost": tally["work lost"],
        },
        abs=2e-3,
    )
    return tally
