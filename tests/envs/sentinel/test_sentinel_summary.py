"""Our own draws, and the controller, against the statistics recorded from the original."""

import json

import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.lineup import lineup
from jaxcluster.envs.sentinel.observe import observe

pytestmark = pytest.mark.reference

COMPARED = [
    "score",
    "return",
    "completion_rate",
    "ai_reliability_modifier",
    "context_drift_events",
    "loop_events",
]
EPISODES = 2048


@pytest.fixture(scope="module")
def summary(reference_data):
    return json.loads((reference_data / "reference" / "sentinel" / "summary.json").read_text())


def test_baseline_statistics(summary):
    cases = [(task, name, figures) for task, cell in summary["baselines"].items() for name, figures in cell.items()]
    assert cases
    for task, name, figures in cases:
        env = jaxcluster.make(f"Sentinel{task.capitalize()}-v0")
        result = jaxcluster.evaluate(env, lineup(env.baselines, observe)[name], episodes=EPISODES, seed=0)
        ours = result.metrics | {"return": result.returns}
        for metric in COMPARED:
            theirs = figures[metric]
            error = max(ours[metric].std(), theirs["std"]) * np.sqrt(1 / EPISODES + 1 / theirs["n"])
            assert abs(ours[metric].mean() - theirs["mean"]) <= 4.5 * error + 3e-4, (task, name, metric)


def test_controller_trace(summary):
    trace = dict(summary["controller"])
    rates = np.float32(trace.pop("detections")) / np.maximum(np.float32(trace.pop("attempts")), 1)
    assert len(rates)
    controller = jaxcluster.make("SentinelTask3-v0").controller

    def update(state, rate):
        state = controller.update(state, rate[None], np.array([True]))
        drawn = controller.draw(None, state, None)
        return state, controller.report(state) | drawn | {f"task3_{name}": value for name, value in drawn.items()}

    _, ours = jax.lax.scan(update, controller.init(), rates)
    for name, expected in trace.items():
        np.testing.assert_allclose(ours[name], expected, rtol=0, atol=1e-6, err_msg=name)
