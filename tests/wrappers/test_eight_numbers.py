import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.wrappers import AutoReset, EightNumbers

TRUST = jaxcluster.make("Trust-v0", num_jobs=4, num_gpus=5, num_workers=2)


def test_each_number_means_what_the_page_says():
    blank = jax.tree.map(lambda box: np.zeros(box.shape, box.dtype), TRUST.observation_space.spaces)
    jobs = {"status": [1, 1, 1, 2], "priority": [5, 4, 3, 1], "work": [6, 10, 8, 9], "slack": [12, 5, 32, 12]}
    jobs |= {"progress": [0, 0, 0, 6.0], "visible": [True] * 4}
    seen = blank.replace(
        jobs=blank.jobs.replace(**{name: np.array(values) for name, values in jobs.items()}),
        gpus=blank.gpus.replace(used=np.array([0, 40, 0, 0, 0]), down=np.arange(5) > 2),
        workers=blank.workers.replace(running=np.array([1, 0]), ledger=np.array([[3, 2, 1, 0], [0, 2, 0, 2]])),
    )
    assert jax.jit(EightNumbers(TRUST)._encode)(seen).tolist() == pytest.approx(
        [0.5, 0.25, 0, 0.2, 0.5, 1 / 6, 0.3, 0.4]
    )


def test_the_baselines_still_play_under_auto_reset():
    env = AutoReset(EightNumbers(TRUST))
    played = jax.eval_shape(lambda: jaxcluster.rollout(env, env.baselines["blind"], jax.random.key(0), steps=3))
    assert played.observation.shape == played.info["final_observation"].shape == (3, *env.observation_space.shape)


def test_other_environments_and_orders_are_refused():
    with pytest.raises(ValueError, match="which Autotune-v0 lacks"):
        EightNumbers(jaxcluster.make("Autotune-v0"))
    with pytest.raises(ValueError, match="inside AutoReset"):
        EightNumbers(AutoReset(TRUST))
