"""No score rewards doing nothing: idling, however slowly, never beats the best baseline."""

import json

import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.lineup import lineup
from jaxcluster.core.settings import Params, param
from jaxcluster.envs.queue import observe
from jaxcluster.envs.queue.types import Pick
from jaxcluster.workloads import GavelTrace, Throughputs

EPISODES, DRAWS = 8, 16


class Always(Params, jaxcluster.Policy):
    number: int = param(0)

    def act(self, key, memory, observation):
        return memory, jnp.int32(self.number)


class IdleExecutors(Params, jaxcluster.Policy):
    """Idles this many in a step, or with 0 all that are on offer."""

    count: int = param(0)

    def act(self, key, memory, observation):
        return memory, jnp.where(self.count == 0, observation.idle, jnp.array([-1, 0, self.count]))


class NobodyEligible(jaxcluster.Policy):
    def act(self, key, memory, observation):
        return memory, observation.action(0, False)


def drawn(params, choices):
    """The parameters as they are, and then with each drawn from its values."""
    random = np.random.default_rng(0)
    yield {}, params
    for _ in range(DRAWS):
        changes = {name: values[random.integers(len(values))] for name, values in choices.items()}
        yield changes, params.replace(**changes)


def play(env, policies, params):
    return {
        name: jaxcluster.evaluate(env, policy, EPISODES, params=params).columns() for name, policy in policies.items()
    }


def assert_idling_loses(results, idlers, metrics, where):
    """In the mean return, and in the mean of each of `metrics`, where lower is better."""
    for metric, sign in {"return": -1, **dict.fromkeys(metrics, 1)}.items():
        costs = {name: sign * columns[metric].mean(dtype=float) for name, columns in results.items()}
        best = min(cost for name, cost in costs.items() if name not in idlers)
        assert all(costs[name] >= best - 1e-6 * abs(best) for name in idlers), (metric, costs, where)


DAG = {
    "arrival_gap": [0, 25, 5000, 86400],
    "moving_delay": [0, 2, 3600],
    "warmup_delay": [0, 1, 3600],
    "fault_multiplier": [0, 0, 20, 1000],
    "straggler_probability": [0, 0.2, 1],
    "straggler_slowdown": [1, 3, 100],
}


def dag(folder, stage, **options):
    (folder / "jobs.json").write_text(json.dumps({"jobs": [{"stages": [stage]}]}))
    env = jaxcluster.make("Dag-v0", trace=folder / "jobs.json", **options)
    return env, lineup({"fair": env.baselines["fair"], "idle": IdleExecutors(), "drip": IdleExecutors(count=1)})


MANY_TASKS = {"tasks": 40, "duration": [1, 600]}, {"num_jobs": 3, "initial_jobs": 1, "num_slots": 2}
ONE_TASK = {"tasks": 1, "duration": 60_000}, {"num_jobs": 1, "num_executors": 1}


@pytest.mark.parametrize(("stage", "options"), [MANY_TASKS, ONE_TASK])
def test_dag(tmp_path, stage, options):
    (env, policies), cut = dag(tmp_path, stage, **options), 0
    choices = {name: values for name, values in DAG.items() if hasattr(env.default_params, name)}
    for where, params in drawn(env.default_params, choices):
        results = play(env, policies, params)
        assert_idling_loses(results, ["idle", "drip"], ["average_jct", "longest_jct", "makespan"], where)
        for own in results.values():
            np.testing.assert_allclose(own["return"], -own["average_jct"] * env.num_jobs / 100, rtol=1e-3)
        cut += np.count_nonzero(results["fair"]["unfinished_jobs"])
    assert cut


def test_dag_charges_a_policy_that_uses_up_the_steps(tmp_path):
    env, policies = dag(tmp_path, MANY_TASKS[0], **MANY_TASKS[1])
    results = play(env, policies, env.default_params)
    assert (results["drip"]["length"] == env.max_steps).all() and not results["fair"]["unfinished_jobs"].any()
    # 3 jobs of 40 tasks, each at its longest and after a move and a warm-up, with a margin of 2.
    assert (results["drip"]["average_jct"] >= 2 * 3 * 40 * 603).all()


def test_dag_gives_a_slow_task_its_true_time_or_truncates(tmp_path):
    env, policies = dag(tmp_path, ONE_TASK[0], **ONE_TASK[1])
    for slowdown in 3, 17, 20, 50, 100:
        results = play(env, policies, env.default_params.replace(straggler_probability=1, straggler_slowdown=slowdown))
        fair, seconds = results["fair"], 2 + 60_001 * slowdown
        assert (fair["unfinished_jobs"] == (seconds > 2**30 / 1000)).all() and not fair["stall_rate"].any()
        np.testing.assert_allclose(fair["average_jct"], min(seconds, 2 + 2**30 / 1000), rtol=1e-6)
        np.testing.assert_allclose(results["idle"]["average_jct"], 2 * seconds, rtol=1e-6)


FLEET = {
    "round_seconds": [1, 360, 86400],
    "arrival_gap": [0, 900, 10**7],
    "duration_scale": [1e-4, 0.1, 100],
    "failure_probability": [0, 0.01, 1],
    "lie_probability": [0, 0.4],
    "gang_probability": [0, 1],
    "unfairness_weight": [0, 0, 1000],
}


def test_fleet():
    env = jaxcluster.make(
        "Fleet-v0", gpus="1,2", num_jobs=10, num_slots=3, max_steps=60, warmup_jobs=4, measured_jobs=3
    )
    policies, cut = lineup({"shortest": env.baselines["shortest_remaining"], "idle": NobodyEligible()}), 0
    metrics = ["average_jct", "tail_jct", "liar_jct", "finish_time_fairness", "worst_finish_time_fairness"]
    for where, params in drawn(env.default_params, FLEET):
        results = play(env, policies, params)
        assert_idling_loses(results, ["idle"], metrics, where)
        cut += np.count_nonzero(results["shortest"]["unfinished_jobs"])
    assert 0 < cut < EPISODES * (DRAWS + 1)


def test_fleet_charges_jobs_in_a_slot_in_the_queue_and_yet_to_come():
    table = Throughputs(("slow", "fast"), ["a"], [1], [[1.0], [4.0]])
    trace = GavelTrace(model=["a"] * 3, steps=[1000, 2000, 4000], size=[1] * 3, weight=[1] * 3, submit=[0, 100, 10**6])
    env = jaxcluster.make("Fleet-v0", throughputs=table, trace=trace, num_slots=1, max_steps=5)
    result, seconds = jaxcluster.evaluate(env, NobodyEligible(), 1, params=env.presets["calm"]), 5 * 360 + 7000
    expected = {"average_jct": seconds / 3600, "tail_jct": seconds / 3600, "unfinished_jobs": 3, "on_time_rate": 0}
    expected["worst_finish_time_fairness"] = seconds / (1000 / 2.5)
    assert {name: result.metrics[name][0] for name in expected} == pytest.approx(expected)
    assert result.returns[0] == pytest.approx(-seconds / 3600)


QUEUE = {
    "load": [0.01, 0.8, 100],
    "fault_multiplier": [0, 1, 10, 1000],
    "checkpoint_interval": [60, 3600, 10**8],
    "checkpoint_cost": [0, 600],
    "restart_cost": [0, 600, 86400],
}


class AlwaysWaits(jaxcluster.Policy):
    """In the form of a baseline, so that it can share a program with one."""

    privileged = True

    def act(self, key, memory, state):
        return memory, Pick(observe.decode(state, jnp.int32(state.layout.window))[0])


def queue(**options):
    env = jaxcluster.make("Queue-v0", num_jobs=32, window=4, **options)
    return env, lineup({"fcfs": env.baselines["fcfs"], "sjf": env.baselines["sjf"], "idle": AlwaysWaits()})


BY_WAIT = {"gpus": 8, "objective": "wait", "discipline": "commit"}


@pytest.mark.parametrize("options", [{"gpus": 16, "max_steps": 40}, BY_WAIT | {"max_steps": 8}], ids=str)
def test_queue(options):
    env, policies = queue(**options)
    headline, unit = ("wait", 3600) if env.objective == "wait" else ("bounded_slowdown", 1)
    for where, params in drawn(env.default_params, QUEUE):
        results = play(env, policies, params)
        assert results["fcfs"]["unfinished_jobs"].any()
        assert_idling_loses(results, ["idle"], ["bounded_slowdown", "wait"], where)
        for own in results.values():
            np.testing.assert_allclose(own["return"], -own[headline] / unit, rtol=1e-3)


def test_queue_scores_waiting_alike_wherever_it_is_cut_off():
    cut, whole = (
        play(env, policies, env.presets["calm"].replace(checkpoint_cost=60))["idle"]
        for env, policies in (queue(**BY_WAIT, max_steps=8), queue(**BY_WAIT))
    )
    assert cut["unfinished_jobs"].all() and not whole["unfinished_jobs"].any()
    for metric in "return", "bounded_slowdown", "wait", "longest_wait", "makespan":
        np.testing.assert_allclose(cut[metric], whole[metric], rtol=1e-5, err_msg=metric)


AUTOTUNE = {
    "arrival_rate": [100, 800, 3000],
    "burst_probability": [0, 0.02, 0.06],
    "failure_probability": [0, 0.002, 0.01],
    "drift_rate": [0, 0.005, 0.012],
    "cost_weight": [0, 0.03, 0.1],
}


def test_autotune():
    env = jaxcluster.make("Autotune-v0")
    policies = lineup({**env.baselines, "idle": Always(), "illegal": Always(number=-1)})
    for where, params in drawn(env.default_params, AUTOTUNE):
        results = play(env, policies, params)
        for own in results.values():
            own["unserved"] = 1 - own["served_rate"]
        assert_idling_loses(results, ["idle", "illegal"], ["unserved"], where)
