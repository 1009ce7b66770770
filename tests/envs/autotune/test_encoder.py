import types

import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.envs.autotune import StateEncoder

ENCODER = StateEncoder()
QUEUES = {"high": 250, "medium": 500, "low": 30_000}
GAUGES = {"gpu_utilization": 85, "avg_sla_urgency": 0.3, "cost_pressure": 7, "drift_score": -1, "failure_rate": 0.02}
EXPECTED = np.array([0.25, 0.1, 1, 0.85, 0.3, 1, 0, 0.02], np.float32)


def test_the_ways_in_agree():
    scheduler = types.SimpleNamespace(get_all_queue_sizes=lambda: QUEUES)
    raw = {f"queue_{name}": length for name, length in QUEUES.items()} | GAUGES
    for vector in (
        jaxcluster.envs.autotune.StateEncoder().from_metrics({"queue_lengths": QUEUES, "other": "kept out", **GAUGES}),
        ENCODER.from_scheduler(scheduler, GAUGES),
        jax.jit(ENCODER.encode)(**raw),
    ):
        np.testing.assert_allclose(vector, EXPECTED, rtol=1e-6, strict=True)
    assert ENCODER.from_scheduler(scheduler)[2:5].tolist() == [1, 0.5, 0]


def test_the_default_state_and_the_bounds():
    assert ENCODER.default().tolist() == jax.jit(ENCODER.encode)().tolist() == [0, 0, 0, 0.5, 0, 0, 0, 0]
    assert [bound.tolist() for bound in ENCODER.bounds] == [[0] * 8, [1] * 8]


def test_utilization_above_one_is_a_percentage_and_raw_values_broadcast():
    given, expected = np.array([-3, 0.4, 1, 1.5, 100, 250, np.inf]), [0, 0.4, 1, 0.015, 1, 1, 1]
    batch = jax.jit(ENCODER.encode)(gpu_utilization=given, queue_low=5000)
    np.testing.assert_allclose(batch[:, 3], expected, rtol=1e-6)
    np.testing.assert_allclose(batch, [ENCODER.from_scheduler(Low(), {"gpu_utilization": x}) for x in given], rtol=1e-6)


class Low:
    def get_all_queue_sizes(self):
        return {"low": np.int64(5000)}


def test_queue_bounds_can_be_set_and_one_below_or_at_zero_gives_zero():
    assert StateEncoder(500, 0, -1).from_metrics({"queue_lengths": QUEUES})[:3].tolist() == [0.5, 0, 0]
    assert ENCODER.from_metrics({"queue_lengths": {"high": -5, "low": 10**400}})[:3].tolist() == [0, 0, 1]


def test_the_values_beside_the_vector():
    assert ENCODER.context({}) == {"tenant_count": 0.001, "avg_job_latency_ms": 1 / 60}
    assert list(ENCODER.context({"tenant_count": 2000, "avg_job_latency_ms": 6000}).values()) == [1, 0.1]


@pytest.mark.parametrize("bad", [float("nan"), np.float32("nan"), "0.5", None, True, 1j])
def test_what_is_no_number_is_refused_by_its_key(bad):
    for key, call in {
        "drift_score": lambda: ENCODER.from_metrics({"drift_score": bad}),
        "medium": lambda: ENCODER.from_metrics({"queue_lengths": {"medium": bad}}),
        "queue_low": lambda: ENCODER.encode(queue_low=bad),
        "tenant_count": lambda: ENCODER.context({"tenant_count": bad}),
        "max_queue_high": lambda: StateEncoder(bad),
    }.items():
        with pytest.raises(ValueError, match=key):
            call()


def test_other_mistakes_name_their_cause():
    for message, call in {
        "metrics must be a dictionary": lambda: ENCODER.from_metrics([1]),
        "queue_lengths must be a dictionary": lambda: ENCODER.from_metrics({"queue_lengths": 3}),
        "no method get_all_queue_sizes": lambda: ENCODER.from_scheduler(QUEUES),
        "did you mean 'queue_high'": lambda: ENCODER.encode(queue_hi=1),
        "max_queue_low must be finite": lambda: StateEncoder(max_queue_low=np.inf),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
