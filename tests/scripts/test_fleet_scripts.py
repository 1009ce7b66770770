"""What can be checked of the benchmarks of `Fleet-v0` without their long runs."""

import types

import jaxcluster
from scripts.benchmarks import fleet_published


def test_the_published_rows_are_repeated_until_no_job_lacks_a_slot(monkeypatch):
    def evaluate(env, policy, episodes, seed, params):
        assert (params.arrival_gap, params.duration_scale, params.lie_probability) == (900, 1, 0)
        figures = {"delayed_jobs": env.num_slots < 1000, "unfinished_jobs": 0, "average_jct": env.num_slots + seed}
        return types.SimpleNamespace(metrics={name: [value] for name, value in figures.items()})

    monkeypatch.setattr(jaxcluster, "evaluate", evaluate, raising=False)
    assert fleet_published.average_jcts("max_min", 4, [0, 1], 256) == [1024, 1025]
