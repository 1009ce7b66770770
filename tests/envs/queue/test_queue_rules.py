import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.errors import UsageError
from jaxcluster.core.fusion import makes_one_kernel
from jaxcluster.core.settings import Params, param
from jaxcluster.envs.queue import generator
from jaxcluster.workloads import Trace
from tests.envs.queue.cases import awkward_trace, plain_starts

JOBS, WINDOW, EPISODES = 48, 5, 8
TRACE = awkward_trace(500, seed=0, gap=25)
ENV = jaxcluster.make("Queue-v0", trace=TRACE, gpus=8, num_jobs=JOBS, window=WINDOW, gpus_per_node=2)


class Always(Params, jaxcluster.Policy):
    """One action; or for -9, any, legal or not."""

    action: int = param(0)

    def act(self, key, memory, observation):
        return memory, jnp.where(self.action == -9, jax.random.randint(key, (), -1, WINDOW + 2), self.action)


@jax.jit
def play(policy, params):
    """Every state and timestep of some episodes."""

    def episode(key):
        def step(now, key):
            action = policy.act(key, (), now[0] if policy.privileged else now[1].observation)[1]
            return (ENV.step(key, now[0], action, params),) * 2

        return jax.lax.scan(step, ENV.reset(key, params), jax.random.split(key, ENV.max_steps))[1]

    return jax.vmap(episode)(jax.random.split(jax.random.key(0), EPISODES))


@functools.cache
def visited():
    """The states of random play at which there is something to decide, with their observations."""
    states, timesteps = jax.device_get(play(Always(action=-9), ENV.default_params))
    return jax.tree.map(lambda leaf: leaf[timesteps.decision], (states, timesteps.observation))


def window_of(trace, first):
    return Trace(
        **{name: getattr(trace, name)[first : first + JOBS] for name in ("submit", "duration", "size", "limit")}
    )


@pytest.mark.parametrize("load", [1, 2])
def test_easy_starts_each_job_when_the_plain_simulator_does(load):
    states, timesteps = jax.device_get(play(ENV.baselines["easy"], ENV.default_params.replace(load=load)))
    assert timesteps.terminated[:, -1].all()
    for episode in range(EPISODES):
        jobs = window_of(TRACE, states.jobs.number[episode, -1, 0])
        starts = plain_starts(jobs, 8, "easy", load)
        np.testing.assert_array_equal(states.started[episode, -1], starts)
        wait = starts - jobs.submit // load
        slowdown = np.maximum(1, (wait + jobs.duration) / np.maximum(jobs.duration, 10))
        assert timesteps.reward[episode].sum() == pytest.approx(-slowdown.mean(), rel=1e-5)
        assert timesteps.info["wait_cost"][episode].sum() == pytest.approx(wait.mean() / 3600, rel=1e-5)
        for event in ("started", "finished"):
            numbers = timesteps.info[event][episode]
            np.testing.assert_array_equal(np.sort(numbers[numbers >= 0]), states.jobs.number[episode, -1])


def test_time_is_exact_after_fifteen_years():
    late = 15 * 365 * 86400 + 1
    shifted = ENV.default_params.trace.replace(submit=ENV.default_params.trace.submit + late * (np.arange(500) > 0))
    params = ENV.default_params.replace(trace=jax.tree.map(np.int32, shifted), first_job=0)
    started = play(ENV.baselines["easy"], params)[0].started[0, -1]
    jobs = dataclasses.replace(window_of(TRACE, 0), submit=shifted.submit[:JOBS])
    np.testing.assert_array_equal(started, plain_starts(jobs, 8, "easy"))


def test_with_faults_the_rewards_add_up_to_the_metrics_and_no_gpu_is_used_twice():
    long = ENV.default_params.trace.replace(duration=ENV.default_params.trace.duration * 40)
    costs = {"checkpoint_interval": 500, "checkpoint_cost": 30, "restart_cost": 70}
    params = ENV.default_params.replace(trace=long, fault_multiplier=150, **costs)
    states, timesteps = jax.device_get(play(ENV.baselines["easy"], params))
    metrics = jax.jit(jax.vmap(ENV.metrics))(jax.tree.map(lambda leaf: leaf[:, -1], states))
    ended = timesteps.terminated[:, -1]
    assert ended.sum() >= 4 and metrics["restarts"][ended].sum() >= 4
    np.testing.assert_allclose(timesteps.reward.sum(1)[ended], -metrics["bounded_slowdown"][ended], rtol=1e-4)
    np.testing.assert_allclose(3600 * timesteps.info["wait_cost"].sum(1), metrics["wait"], rtol=1e-4)
    np.testing.assert_array_equal(states.running.size.sum(2) + states.free, states.up)
    assert states.free.min() >= 0 and states.up.min() < 8000 == states.up.max()
    assert (metrics["goodput"] < 500 / 530 + 0.02).all()


def test_evaluate_plays_a_rule_as_the_steps_do():
    """On a CPU it has a loop of its own. Some of these episodes are cut off, and most lose runs to faults."""
    env = dataclasses.replace(ENV, max_steps=150)
    long = env.default_params.trace.replace(duration=env.default_params.trace.duration * 40)
    params = env.default_params.replace(trace=long, fault_multiplier=150, restart_cost=70)
    rule, wrapped = env.baselines["random"], jaxcluster.wrappers.Wrapper(env)
    assert bool(env._playout(rule)) == makes_one_kernel() and not wrapped._playout(rule)
    quick, stepped = (jaxcluster.evaluate(one, rule, 16, 0, params).columns() for one in (env, wrapped))
    assert 0 < np.count_nonzero(quick["unfinished_jobs"]) < 16 and quick["restarts"].sum() > 16
    for name in quick:
        np.testing.assert_allclose(quick[name], stepped[name], rtol=1e-5, err_msg=name)


def test_the_mask_is_true_exactly_where_the_step_accepts():
    states, seen = jax.tree.map(lambda leaf: leaf[::5], visited())
    actions = np.arange(-1, WINDOW + 2)

    def attempt(state, action):
        return ENV.step(jax.random.key(0), state, action, ENV.default_params)[1].info

    info = jax.jit(jax.vmap(jax.vmap(attempt, (None, 0)), (0, None)))(states, actions)
    np.testing.assert_array_equal(~info["illegal_action"], np.pad(seen.action_mask, [(0, 0), (1, 1)]))
    takes, may_wait = seen.action_mask[:, :-1], seen.action_mask[:, -1]
    numbers = np.take_along_axis(states.jobs.number, states.window, 1)
    np.testing.assert_array_equal(info["started"][:, 1:-2][takes], numbers[takes])
    np.testing.assert_array_equal(info["started"][:, -2] < 0, may_wait)
    assert 0 < may_wait.mean() < 1


def test_the_window_holds_the_oldest_job_and_the_shortest_that_do_and_do_not_fit():
    states, seen = visited()
    crowded = 0
    for index in range(len(states.now)):
        state, jobs = jax.tree.map(lambda leaf, index=index: leaf[index], (states, seen.jobs))
        oldest, *rest = np.flatnonzero(state.started[: state.arrived] < 0)
        rest.sort(key=lambda row: state.jobs.estimate[row])
        fit, blocked = ([row for row in rest if (state.jobs.size[row] <= state.free) == kind] for kind in (True, False))
        shown = [oldest, *fit[: max(2, 4 - len(blocked))], *blocked[: max(2, 4 - len(fit))]]
        assert state.window.tolist() == shown + [-1] * (WINDOW - len(shown))
        np.testing.assert_array_equal(jobs.estimate[jobs.present], TRACE.limit[state.jobs.number[shown]])
        assert (jobs.ready_in[jobs.size * 1000 <= state.free] == 0).all()
        crowded += len(fit) > 2 and len(blocked) > 2
    assert crowded > 20


def test_reserve_starts_the_shortest_job_that_leaves_room_for_short_ones():
    states, policy = visited()[0], ENV.baselines["reserve"].replace(kept_share=0.25, short_seconds=30.0)
    picks, held_back = jax.jit(jax.vmap(policy.pick, (None, 0)))(jax.random.key(0), states), 0
    for index, pick in enumerate(picks.tolist()):
        size, estimate, free = states.jobs.size[index], states.jobs.estimate[index], states.free[index]
        fit = [row for row in range(states.arrived[index]) if states.started[index, row] < 0 and size[row] <= free]
        may = [row for row in fit if estimate[row] <= 30 or size[row] <= free - 2000 or free == 8000]
        assert pick == min(may, key=estimate.__getitem__, default=-1)
        held_back += not may
    assert 20 < held_back < len(picks) - 20


def test_true_run_times_are_hidden_where_the_trace_has_limits():
    from jaxcluster.envs.queue import observe

    states, seen = visited()
    running = states.running.replace(end=np.where(states.running.size > 0, states.running.end + 7, states.running.end))
    other = states.replace(jobs=states.jobs.replace(duration=states.jobs.duration[:, ::-1]), running=running)
    again = jax.jit(jax.vmap(lambda state: observe.observe(observe.fill_window(state))))(other)
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-5), again, seen)
    assert "oracle" not in ENV.baselines["sjf"].advantage
    told = jaxcluster.make("Queue-v0", trace=TRACE, oracle=True)
    assert [name for name, policy in told.baselines.items() if "oracle" in policy.advantage] == [
        "easy",
        "sjf",
        "f1",
        "reserve",
    ]
    np.testing.assert_array_equal(told.default_params.trace.estimate, TRACE.duration)


@pytest.mark.parametrize("action", [WINDOW, -1])
def test_waiting_for_ever_ends_all_jobs_and_does_not_pay(action):
    idle, easy = (play(policy, ENV.default_params)[1] for policy in (Always(action=action), ENV.baselines["easy"]))
    assert idle.terminated[:, -1].all()
    assert (idle.reward.sum(1) < easy.reward.sum(1)).all()


def test_training_and_evaluation_share_no_job():
    def first_jobs(key, episode):
        params = ENV.default_params
        return [ENV.reset(key, each)[0].jobs.number[0] for each in (params, ENV.evaluation_params(params, episode))]

    trained, evaluated = jax.jit(jax.vmap(first_jobs))(jax.random.split(jax.random.key(0), 2000), np.arange(2000))
    assert (trained.min(), trained.max() + JOBS) == (0, 300)
    assert (evaluated.min(), evaluated.max() + JOBS) == (300, 500)
    assert evaluated[: ENV.evaluation_episodes].tolist() == [300, 348, 396, 444]


def test_what_is_left_out_of_a_trace_is_counted():
    trace = awkward_trace(100, seed=1, partition=["a", "b"] * 50)
    env = jaxcluster.make("Queue-v0", trace=trace, gpus=4, partition="a")
    large = np.count_nonzero(trace.size[::2] > 4)
    assert env.skipped == {"other_partition": 50, "too_large": large} and large
    assert len(env.default_params.trace.size) == 50 - large
    assert any("larger than the cluster" in note for note in env.notes)


def test_generated_jobs_have_the_stated_load_sizes_and_bursts():
    jobs = jax.jit(generator.generate, static_argnums=(1, 2))(jax.random.key(0), 200_000, 1024_000, 0.5)
    submit, duration, size = np.asarray(jobs.submit), np.asarray(jobs.duration, float), np.asarray(jobs.size) / 1000
    assert size @ duration / (1024.0 * submit[-1]) == pytest.approx(0.5, rel=0.1)
    assert np.unique(size, return_counts=True)[1] / len(size) == pytest.approx(
        [0.688, 0.030, 0.134, 0.125, 0.017, 0.006], abs=0.004
    )
    assert (np.log(duration).mean(), np.log(duration).std()) == pytest.approx((6.85, 2.18), abs=0.02)
    assert np.diff(submit).min() == 0 and len(submit) / len(np.unique(submit)) == pytest.approx(7.5, rel=0.03)
    by_hour = np.bincount(submit // 3600 % 24)
    assert 6 < by_hour.max() / by_hour.min() < 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discipline": "comit"}, "did you mean 'commit'"),
        ({"gpus": 0}, "gpus must be between"),
        ({"holdout": 1}, "holdout must be"),
        ({"unit": "cpu"}, "no effect without trace"),
        ({"trace": TRACE, "num_jobs": 256}, "too few for episodes of 256"),
        ({"trace": TRACE, "partition": "a"}, "no partitions"),
        ({"trace": TRACE, "format": "swf"}, "has been read"),
        ({"trace": Trace(submit=[0, 1e12], duration=[1, 1], size=[1, 1])}, "limit is 17"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(UsageError, match=message):
        jaxcluster.make("Queue-v0", **options)


def test_faults_lower_the_signal_that_the_curriculum_watches():
    long = ENV.default_params.trace.replace(duration=ENV.default_params.trace.duration * 40)
    rates = []
    for multiplier in (0, 300):
        params = ENV.default_params.replace(trace=long, load=0.01, fault_multiplier=multiplier)
        last = jax.tree.map(lambda leaf: leaf[:, -1], play(ENV.baselines["easy"], params)[0])
        good, all_jobs = jax.vmap(ENV.dials[0].signal)(last)
        rates.append(good.sum() / all_jobs.sum())
    assert rates[1] < rates[0] - 0.05
