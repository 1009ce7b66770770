"""Single steps, worked by hand from docs/autotune.md."""

import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.envs.autotune import ACTIONS, dynamics, features, generator
from jaxcluster.envs.autotune.observe import observe
from jaxcluster.envs.autotune.types import Draws

PARAMS = jaxcluster.make("Autotune-v0").default_params
QUIET = Draws(np.full(3, 0.5, np.float32), *np.float32([0.99, 0, 0.99, 0.99, 0]))  # no event, and no drift
START = jax.device_get(jax.jit(generator.draw_start, static_argnums=1)(jax.random.key(0), 16))


def situation(high=0, medium=0, low=0, drift=0, age=0, hour=0, **pool):
    """Eight GPUs, unless `pool` says otherwise."""
    return START.replace(
        start=np.int32(12 * hour),
        waiting=np.diag(np.float32([high, medium, low])),
        age=np.full(3, age, np.float32),
        drift=np.float32(drift),
        pool=START.pool.replace(**{name: np.int32(value) for name, value in pool.items()}),
    )


@jax.jit
def _transition(state, action, draws, params):
    after, reward, terms = dynamics.transition(state, action, draws, params)
    return after, terms | {"reward": reward, "seen": observe(after, True)}


def step(state, action="do_nothing", arrival_rate=0, **draws):
    draws = QUIET.replace(**{name: np.float32(value) for name, value in draws.items()})
    params = PARAMS.replace(arrival_rate=arrival_rate)
    return jax.device_get(_transition(state, np.int32(ACTIONS.index(action)), draws, params))


def queues(state):
    return pytest.approx(state.waiting.sum(1).tolist(), abs=0.01)


def test_service_goes_by_priority_after_what_low_priority_work_holds():
    after, result = step(situation(500, 400, 1000))
    assert queues(after) == [0, 300, 800]
    throughput, latency = (750 + 100 + 100) / 1000, 0.1 * (300 + 400 + 0.4 * 950) / 1000
    expected = {"throughput": throughput, "latency": latency, "cost": 0.24, "reward": throughput - latency - 0.24}
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    urgency = (300 * 2 / 8 + 800 * 2 / 36) / 1100
    assert result["seen"] == pytest.approx([0, 0.06, 0.08, 1, urgency, 0.5, 0, 0, 0.5, 0.5, 0, 0, 0, 0])


def test_preempting_frees_the_pool_and_loses_half_of_the_low_priority_work_served():
    assert queues(step(situation(500, 400, 1000), "preempt_low")[0]) == [0, 100, 1000]
    assert step(situation(high=400, low=1000), "preempt_low")[1]["seen"][7] == pytest.approx(0.25)


def test_promoting_and_demoting_move_half_as_far_as_there_is_room():
    assert queues(step(situation(900, 400, 400, up=0, down=1), "promote")[0]) == [1000, 500, 200]
    assert queues(step(situation(900, 400, 400, up=0, down=1), "demote")[0]) == [450, 650, 600]


@pytest.mark.parametrize(
    ("action", "served", "cost"),
    [("batch_up", 920, 1), ("batch_down", 640, 1), ("throughput_mode", 1120, 1.6), ("lightweight_mode", 480, 0.7)],
)
def test_a_setting_changes_the_speed_and_the_price(action, served, cost):
    after, result = step(situation(medium=2000), action)
    assert (after.tally.served, result["cost"]) == pytest.approx((served, 0.24 * cost))


def test_a_mode_lasts_four_steps_and_the_lightweight_one_removes_drift():
    state, drifts = situation(drift=0.6), []
    for action in ["lightweight_mode"] + ["do_nothing"] * 4:
        state = step(state, action, drift=0.5)[0]
        drifts.append(state.drift)
    assert drifts == pytest.approx([0.5, 0.4, 0.3, 0.2, 0.205])
    assert step(situation(), "throughput_mode", drift=0.5)[0].drift == pytest.approx(0.02)
    assert step(situation(medium=100, drift=0.5))[1]["failures"] == pytest.approx(0.5 * 0.3 * 0.25)


def test_a_new_gpu_is_paid_for_at_once_and_serves_three_steps_later():
    state, served = situation(low=9000), [0]
    for action in ["pool_up"] + ["do_nothing"] * 3:
        state, result = step(state, action)
        served.append(state.tally.served)
        assert result["cost"] == pytest.approx(0.27)
    assert np.diff(served) == pytest.approx([800, 800, 800, 900])


def test_the_pool_keeps_its_limits_and_gives_up_idle_gpus_first():
    assert step(situation(up=16), "pool_up")[0].pool.size == 16
    assert step(situation(up=1), "pool_down")[0].pool.size == 1
    for before, after in [({"starting": 0b11, "down": 1}, (9, 1)), ({"down": 1}, (8, 0)), ({}, (7, 0))]:
        pool = step(situation(**before), "pool_down")[0].pool
        assert (pool.up, pool.down, pool.starting) == (*after, 0)


def test_a_gpu_fails_with_its_share_of_the_work_and_is_repaired():
    after, result = step(situation(medium=400), failure=0.015)
    assert (after.pool.up, after.pool.down, result["seen"][7]) == (7, 1, 1 / 8)
    assert step(after, repair=0.08)[0].pool.up == 8 == step(situation(), failure=0.017)[0].pool.up


def test_requests_past_their_deadline_or_their_queues_limit_are_violations():
    assert step(situation(high=600, age=2, up=0, down=1))[0].tally.violated == pytest.approx(300)
    assert step(situation(medium=6000))[1]["sla_violations"] == pytest.approx(0.2, abs=1e-5)


def test_arrivals_follow_the_hour_and_a_burst_adds_to_one_priority():
    arrived = [step(situation(hour=hour), arrival_rate=100)[0].tally.arrived for hour in range(24)]
    assert (np.argmin(arrived), np.mean(arrived), max(arrived)) == pytest.approx((6, 100, 173), abs=0.5)
    after = step(situation(up=0, down=1), arrival_rate=1000, burst=0.01, burst_priority=0.5)[0]
    assert queues(after) == [225, 360 + 800, 315]
    assert (step(after)[0].burst, step(after, burst=0.16)[0].burst) == (1, -1)


BOOSTED = {"hour": 16, "batch": 3, "mode": 1, "mode_left": 3}
BEST_IN = {  # a situation, and the arrival rate
    "do_nothing": (situation(hour=16, up=4), 200),
    "batch_up": (situation(hour=16, batch=0), 435),
    "batch_down": (situation(hour=16, batch=4), 300),
    "pool_up": (situation(hour=16, up=3, batch=4), 290),
    "pool_down": (situation(hour=16, batch=0, up=16), 300),
    "promote": (situation(1000, 3000, 10_000, age=1, up=16, preempted=3, **BOOSTED), 600),
    "demote": (situation(1000, 5000, **BOOSTED), 400),
    "throughput_mode": (situation(medium=3000, age=3, hour=16), 435),
    "lightweight_mode": (situation(hour=16, drift=0.9), 300),
    "preempt_low": (situation(high=1000, age=3, hour=16), 400),
}


@pytest.mark.parametrize("best", ACTIONS)
def test_each_action_is_the_best_somewhere(best):
    def earned(action):
        (state, rate), total = BEST_IN[best], 0
        for chosen in [action] + ["do_nothing"] * 23:
            state, result = step(state, chosen, rate)
            total += result["reward"]
        return total

    returns = {action: earned(action) for action in ACTIONS}
    own = returns.pop(best)
    margin = 0 if best == "do_nothing" else 0.01  # promoting in empty queues does nothing too
    assert own >= max(returns.values()) + margin


def test_an_agents_notes_follow_the_settings():
    state, notes, follow = situation(), features.first_notes(), jax.jit(features.next_notes)
    for action in np.random.default_rng(0).integers(10, size=100, dtype=np.int32):
        state = step(state.replace(pool=state.pool.replace(up=np.int32(8))), ACTIONS[action])[0]
        notes = jax.device_get(follow(notes, action))
        for name in ("starting", "batch", "mode", "mode_left", "preempted"):
            assert getattr(notes, name) == getattr(state.pool, name)
