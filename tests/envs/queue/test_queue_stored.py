"""A run of release 0.1 lacks what `Queue-v0` has gained since."""

import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.agents import TrainConfig, checkpoint, recipe
from jaxcluster.agents.defaults import default_network
from jaxcluster.agents.families.queue import WindowNetwork
from jaxcluster.core.errors import UsageError
from jaxcluster.core.trees import named_arrays

ENV = jaxcluster.make("Queue-v0", num_jobs=5, window=3)


def test_the_waiting_jobs_of_its_episodes_are_worked_out():
    like = {"episodes": jax.eval_shape(ENV.reset, jax.random.key(0), ENV.default_params)[0]}
    arrays = named_arrays(jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), like))
    old = {name: array for name, array in arrays.items() if name.split(".")[1] not in ("queued", "front")}
    old |= {"episodes.started": np.int32([0, -1, 9, -1, -1]), "episodes.jobs.size": np.int32([10, 11, 12, 13, 14])}
    state = checkpoint.restore(old, like, "the checkpoint")["episodes"]
    assert state.queued.row[state.front :].tolist() == [1, 3, 4]
    assert state.queued.size[state.front :].tolist() == [11, 13, 14]
    del old["episodes.started"]
    with pytest.raises(UsageError, match="holds nothing"):
        checkpoint.restore(old, like, "the checkpoint")


def test_it_goes_on_with_its_network_and_the_defaults_of_the_newer_options():
    def described(env):
        return recipe.describe(env, env.default_params, TrainConfig(), default_network(env, TrainConfig(), older=True))

    old = described(ENV)
    assert old["network"]["kind"] == WindowNetwork.__name__
    del old["env"]["options"]["busy_start"], old["env"]["options"]["cooldown_jobs"]
    recipe.require_same(old, described(ENV), "run")
    with pytest.raises(UsageError, match="cooldown_jobs was 0 and is now 1"):
        recipe.require_same(old, described(jaxcluster.make("Queue-v0", num_jobs=5, window=3, cooldown_jobs=1)), "run")
