import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxcluster
from jaxcluster import TimeStep, param, spaces
from jaxcluster.analysis.evolution import Search
from jaxcluster.core.settings import declarations


class AimParams(jaxcluster.Params):
    held_out: bool = param(False)
    shift: float = param(0.0, "moves the target, in held-out episodes alone")


@dataclasses.dataclass(frozen=True)
class Aim(jaxcluster.Environment):
    """One noisy shot. The best is (0.8, 7, true, 30,000)."""

    max_steps = 1
    evaluation_episodes = 64
    observation_space = spaces.Discrete(1)
    action_space = spaces.Box(-np.inf, np.inf, [4])
    default_params = AimParams()

    def evaluation_params(self, params, episode):
        return params.replace(held_out=True)

    def reset(self, key, params):
        return (0.8 - params.shift * params.held_out, jnp.float32(0)), TimeStep(jnp.int32(0))

    def step(self, key, state, action, params):
        share, count, flag, seconds = action
        miss = abs(share - state[0]) + abs(count - 7) / 10 + (1 - flag) + abs(jnp.log(seconds / 3e4)) / 5
        return (state[0], miss), TimeStep(jnp.int32(0), jax.random.normal(key) - miss, terminated=jnp.bool_(True))

    def metrics(self, state):
        return {"miss": state[1]}


class Shooter(jaxcluster.Policy, jaxcluster.Params):
    share: float = param(0.2, low=0, high=1)
    count: int = param(2, low=1, high=20)
    flag: bool = param(False)
    seconds: float = param(5000.0, low=1)

    def act(self, key, memory, observation):
        return memory, jnp.array([self.share, self.count, self.flag, self.seconds], jnp.float32)


BEST = Shooter(share=0.8, count=7, flag=True, seconds=3e4)


def test_it_finds_constants_of_every_kind_in_one_compile(compiles):
    result = jaxcluster.tune(Aim(), Shooter(), rounds=20)
    assert compiles.count("_play_points") == 1
    assert result.constants == {
        "share": pytest.approx(0.8, abs=0.05),
        "count": 7,
        "flag": True,
        "seconds": pytest.approx(3e4, rel=0.2),
    }
    fresh = jaxcluster.compare(Aim(), {"given": Shooter(), "tuned": result.policy})
    assert result.gain == pytest.approx(fresh.differences["tuned"]["return"], abs=1e-5) and result.gain.low > 2
    assert jaxcluster.tune(Aim(), Shooter(), rounds=20).constants == result.constants
    assert jaxcluster.tune(Aim(), Shooter(), rounds=20, seed=1).constants != result.constants
    assert compiles.count("_play_points") == 1 and "seconds" in repr(result) and "<table>" in result._repr_html_()


def test_it_also_starts_from_the_declared_default_and_keeps_what_is_not_beaten():
    lost = jaxcluster.tune(Aim(), BEST.replace(seconds=1e25), rounds=1)
    assert 100 < lost.constants["seconds"] < 1e6
    kept = jaxcluster.tune(Aim(), BEST)
    assert kept.policy == BEST and kept.gain.mean == 0


def test_the_search_never_meets_held_out_episodes():
    result = jaxcluster.tune(Aim(), BEST.replace(share=0.3), {"shift": 0.5})
    assert result.constants["share"] > 0.7 and result.gain.high < -0.4


def test_a_metric_a_goal_and_some_of_the_constants(command):
    line = f"tune {__name__}:Aim --policy {__name__}:Shooter --metric miss --constants count flag"
    result = command(f"{line} --goal min --json")
    assert result["constants"] == {"count": 7, "flag": True} and result["gain"]["mean"] == pytest.approx(-1.5)
    assert "20" in next(row for row in command(line).splitlines() if row.startswith("count"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policy": "random"}, "random has no constants"),
        ({"constants": ["shore"]}, "did you mean 'share'"),
        ({"constants": []}, "is empty"),
        ({"metric": "mess"}, "did you mean 'miss'"),
        ({"goal": "up"}, "unknown goal"),
        ({"population": 1}, "population must be between"),
        ({"policy": 3}, "expected a jaxcluster.Policy"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        jaxcluster.tune(Aim(), **{"policy": Shooter(), **arguments})


@given(st.integers(0, 2**32 - 1), st.integers(4, 40))
def test_every_candidate_is_within_its_limits(seed, size):
    search = Search(declarations(Shooter), vars(BEST), np.random.default_rng(seed))
    first = search.first(size)
    for rows in (first, search.following(first), search.following(first[[0] * size])):
        assert len(rows) == size
        for row in rows:
            assert Shooter(**search.constants(row)).count == row[1]
