import csv

import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.wrappers import FlatPolicy
from tests.probes import Scaled, Wide

ENV = Scaled("match")


class Says(jaxcluster.Policy, jaxcluster.Params):
    coin: int = jaxcluster.param(0, low=0, high=1)

    def act(self, key, memory, observation):
        return memory, self.coin


def test_means_and_differences_are_those_of_evaluate(tmp_path):
    policies = {"tails": Says(), "<b>=heads": Says(coin=1)}
    result = jaxcluster.compare(ENV, policies, 32, 5, "harsh")
    tails, heads = (jaxcluster.evaluate(ENV, one, 32, 5, ENV.presets["harsh"]).returns for one in policies.values())
    assert result.against == "tails" and result.means["tails"]["return"].mean == tails.mean()
    mean, low, high = result.differences["<b>=heads"]["return"]
    assert mean == (heads - tails).mean() and high - mean == pytest.approx(mean - low)
    assert high - mean == pytest.approx(2.03951 * (heads - tails).std(ddof=1) / 32**0.5, rel=1e-5)
    assert "<b>=heads" in repr(result) and "&lt;b&gt;=heads" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    result.write_csv(tmp_path / "new" / "episodes.csv")
    with open(tmp_path / "new" / "episodes.csv") as file:
        assert [float(row["return"]) for row in csv.DictReader(file)] == [*tails, *heads]


def test_the_command_prints_the_functions_result(command):
    id = "tests.probes:Scaled"
    result = jaxcluster.compare(jaxcluster.make(id, rule="match"), episodes=32, params={"scale": 2})
    assert command(f"evaluate {id} --rule match --scale 2 --episodes 32 --json") == result.to_dict()


def test_a_grid_takes_arrays():
    grid = jaxcluster.evaluate_grid(Scaled("action"), Says(), {"scale": np.array([1, 2.0]), "coin": range(2)}, 32)
    assert [point.metrics["return"].mean for point in grid.points] == [0, 1, 0, 2]
    assert [(one.settings["coin"], one.fresh["gain"].mean) for one in grid.tuned] == [(1, 1), (1, 2)]
    assert "best constants" in repr(grid)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policies": []}, "no policies"),
        ({"policies": [Says(), Says(coin=1)]}, "two policies go by the name Says"),
        ({"policies": {"a": Says}}, "expected a jaxcluster.Policy"),
        ({"against": "rando"}, "did you mean 'random'"),
        ({"params": "hash"}, "did you mean 'harsh'"),
        ({"episodes": 0}, "episodes must be between"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        jaxcluster.compare(ENV, **arguments)


def test_a_flat_agent_plays_on_the_device_and_on_the_host():
    agents = {
        "device": FlatPolicy(ENV, lambda key, seen, mask: (seen[0] > 0).astype(np.int32)),
        "host": FlatPolicy(
            ENV,
            lambda seen, masks: [int(row[0] and mask[1]) for row, mask in zip(seen, masks, strict=True)],
            on_host=True,
        ),
    }
    assert {own["return"].mean for own in jaxcluster.compare(ENV, agents, 32).means.values()} == {1}
    with pytest.raises(ValueError, match="was made for the observation"):
        jaxcluster.compare(Wide(size=3), agents)


def test_a_flat_agent_sees_and_does_what_it_did_in_the_adapter():
    env, key = jaxcluster.make("Trust-v0", num_gpus=2), jax.random.key(6)  # a job is there at the start
    adapter, met = jaxcluster.wrappers.GymnaxEnv(env), []
    seen, state = adapter.reset(key)
    policy = FlatPolicy(env, lambda key, *given: met.append(given) or given[1].argmax().astype(np.int32))
    observation = jax.jit(env.reset)(key, env.default_params)[1].observation
    (_, (kind, job, gpu, worker)), (flat, mask) = jax.jit(lambda: (policy.act(key, (), observation), met[0]))()
    np.testing.assert_allclose(flat, seen, atol=1e-6)
    np.testing.assert_array_equal(mask, adapter.action_mask(state))
    masks = observation.masks
    assert (
        kind == jaxcluster.envs.trust.Action.ALLOCATE
        and masks.allocate[job]
        and masks.gpu[gpu]
        and masks.worker[worker]
    )
