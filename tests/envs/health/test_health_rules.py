import collections

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.lineup import lineup
from jaxcluster.envs.health import Order, gangs, generator
from jaxcluster.envs.health.observe import observe
from jaxcluster.workloads import Trace
from tests.envs.health.plain_model import Cluster

SHARES = dict.fromkeys(["lemon_share", "slow_share", "corrupt_share", "liar_share"], 0.15) | {"corrupt_share": 0.55}
WILD = SHARES | {"fault_multiplier": 20, "onset_days": 2, "notice_hours": 4, "job_hours": 9, "restart_hours": 0.6}
# The mean and the standard deviation over 256 episodes of an independent model, on calm, default and harsh.
MODELLED = {
    "reactive": [(0.9523, 0.0023), (0.7697, 0.0818), (0.4632, 0.0699)],
    "periodic": [(0.9241, 0.0022), (0.8238, 0.0636), (0.5763, 0.0738)],
    "diagnose": [(0.9523, 0.0023), (0.8478, 0.0629), (0.5842, 0.0788)],
    "oracle": [(0.9523, 0.0023), (0.9471, 0.0033), (0.9173, 0.0153)],
}


def test_lockstep_with_a_plain_model_and_all_node_hours_are_accounted_for():
    env = jaxcluster.make("Health-v0", num_nodes=37, gangs=[9, 6, 4, 2, 1], max_steps=400)
    params = env.default_params.replace(**WILD, false_alarm_probability=0.1)
    rng = np.random.default_rng(0)
    actions = rng.choice(np.arange(-1, 6, dtype=np.int32), (400, 37), p=[0.01, 0.9, 0.05, 0.015, 0.01, 0.005, 0.01])

    def step(state, now):
        after, timestep = env.step(now[0], state, now[1], params)
        return after, (generator.draw_step(jax.random.clone(now[0]), 37, 5), timestep)

    @jax.jit
    def play(key):
        first = env.reset(key, params)[0]
        last, steps = jax.lax.scan(step, first, (jax.random.split(jax.random.key(1), 400), actions))
        return first, env.metrics(last), steps

    first, metrics, steps = jax.device_get(play(jax.random.key(0)))
    model, sound = Cluster(first, params), 0
    for hour, orders in enumerate(actions.tolist()):
        draws, timestep = jax.tree.map(lambda leaf, hour=hour: leaf[hour], steps)
        pairs = zip(model.nodes, orders, strict=True)
        sound += sum(order == Order.REPAIR and not (node.away or node.defect) for node, order in pairs)
        work, shown = model.step(orders, draws)
        assert timestep.reward * 37 * 400 == pytest.approx(work, abs=1e-3), hour
        for name in shown[0]:
            expected = [float(node[name]) for node in shown]
            np.testing.assert_allclose(getattr(timestep.observation.nodes, name), expected, 1e-5, err_msg=name)
    assert len(model.events - collections.Counter()) == 14 and metrics["sound_nodes_repaired"] == sound > 0
    losses = [value for name, value in metrics.items() if name.startswith("lost_to_")]
    assert min(losses) > 0 and sum(losses) + metrics["goodput"] * 37 * 400 == pytest.approx(37 * 400)
    assert metrics["goodput"] == pytest.approx(steps[1].reward.sum(), 1e-5)


@pytest.mark.optimized
@pytest.mark.parametrize("name", MODELLED)
def test_returns_agree_with_an_independent_model(name, env=jaxcluster.make("Health-v0")):  # noqa: B008
    policy = lineup({one: env.baselines[one] for one in MODELLED}, observe)[name]
    for params, (mean, deviation) in zip(env.presets.values(), MODELLED[name], strict=True):
        played = jaxcluster.evaluate(env, policy, 64, 5, params)
        assert abs(played.returns.mean() - mean) < 4.5 * deviation * (1 / 64 + 1 / 256) ** 0.5
    found = played.metrics["hours_to_find"].mean()
    assert found < 24 if name == "oracle" else found > 200


@pytest.mark.parametrize("count", [3, 23, 50])
def test_gangs_are_reduced_and_filled_alike_however_many_they_are(count):
    rng = np.random.default_rng(count)
    gang, flags = rng.integers(-1, count, 70, np.int32), rng.integers(8, size=70, dtype=np.int32)
    values, vacancies = rng.random(70, np.float32), rng.integers(2, size=count, dtype=np.int32) + (count == 3)
    free = (gang < 0) | (rng.random(70) < 0.2)

    @jax.jit
    def reduced():
        parts = zip([gangs.total, gangs.largest, gangs.anywhere], [values, values, flags], strict=True)
        results = [function(jnp.asarray(given), gang, count) for function, given in parts]
        return results, gangs.of_own(jnp.arange(count), gang, -1), gangs.placed(gang, free, vacancies, jnp.int32(40))

    results, own, (placed, taken) = reduced()
    for result, given, combine in zip(
        results, [values, values, flags], [np.add, np.maximum, np.bitwise_or], strict=True
    ):
        np.testing.assert_allclose(
            result, [combine.reduce(given[gang == one], initial=0) for one in range(count)], 1e-5
        )
    np.testing.assert_array_equal(own, gang)
    expected, slots = gang.copy(), np.repeat(np.arange(count), vacancies)
    order = [node for node in np.roll(np.arange(70), -40) if free[node]][: len(slots)]
    expected[order] = slots[: len(order)]
    np.testing.assert_array_equal(placed, expected)
    np.testing.assert_array_equal(taken, np.bincount(slots[: len(order)], minlength=count))


def test_extra_spares_come_off_the_gangs_in_proportion():
    resized = jax.jit(lambda extra: gangs.resized(jnp.array([64, 32, 24]), 128, extra))
    assert [resized(extra).tolist() for extra in (0, 30, -99, 999)] == [
        [64, 32, 24],
        [48, 24, 18],
        [68, 34, 26],
        [0] * 3,
    ]


@pytest.mark.parametrize(("nodes", "sizes"), [(1, None), (5, []), (9, "20, 3"), (300, [2] * 100)])
def test_every_policy_takes_any_cluster(nodes, sizes):
    env = jaxcluster.make("Health-v0", num_nodes=nodes, gangs=sizes)
    assert bool(env.notes) == (nodes == 9)
    for policy in (env.baselines["strikes"], jaxcluster.agents.load_policy("pretrained")):
        played = jax.eval_shape(lambda key, one=policy: jaxcluster.rollout(env, one, key, steps=2), jax.random.key(0))
        assert played.action.shape == (2, nodes)


def test_a_log_gives_each_size_its_share_of_the_node_hours(tmp_path):
    """The jobs of 16, 4 and 1 nodes hold a half, a quarter and a quarter."""
    (tmp_path / "jobs.csv").write_text("submit,duration,size\n0,200,128\n5,400,30\n9,1600,8\n")
    env = jaxcluster.make("Health-v0", num_nodes=64, trace=tmp_path / "jobs.csv")
    assert env._sizes == (16, 16, 4, 4, 4, 4) and "75% of the trace's node-hours" in env.notes[-1]
    huge = jaxcluster.make("Health-v0", num_nodes=16, trace=Trace([0], [10], [800]))
    assert huge._sizes == (15,) and "larger than all the gangs together (1)" in huge.notes[-1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--gangs 4,x", "such as 64,32,32"),
        ("--gangs 0", "from 1 to"),
        ("--gangs 4 --trace {log}", "leave --gangs out"),
        ("--trace {log}", "no job of the trace spans several"),
        ("--unit cpu", "no effect without trace"),
    ],
)
def test_a_mistake_is_named(words, message, command, tmp_path):
    (tmp_path / "jobs.csv").write_text("submit,duration,size\n0,200,8\n")
    assert message in command(f"evaluate Health-v0 {words.format(log=tmp_path / 'jobs.csv')}", 2)[1]
