"""What can be checked of the scripts for `Fleet-v0` without their long runs."""

import types

import pytest

import jaxcluster
from scripts import bench_fleet, bench_fleet_agent, rerun_fleet_published, show_fleet_lying


def test_the_published_rows_are_repeated_until_no_job_lacks_a_slot(monkeypatch):
    def evaluate(env, policy, episodes, seed, params):
        assert (params.arrival_gap, params.duration_scale, params.lie_probability) == (900, 1, 0)
        figures = {"delayed_jobs": env.num_slots < 1000, "unfinished_jobs": 0, "average_jct": env.num_slots + seed}
        return types.SimpleNamespace(metrics={name: [value] for name, value in figures.items()})

    monkeypatch.setattr(jaxcluster, "evaluate", evaluate, raising=False)
    assert rerun_fleet_published.average_jcts("max_min", 4, [0, 1], 256) == [1024, 1025]


@pytest.mark.parametrize(
    ("script", "words", "message"),
    [
        (bench_fleet, "absent absent", "cannot read the throughput file"),
        (bench_fleet, "a b --checkout nowhere", "has no scheduler"),
        (rerun_fleet_published, "absent", "cannot read the throughput file"),
        (bench_fleet_agent, "--out nowhere --baselines maxmin", "did you mean 'max_min'"),
        (show_fleet_lying, "--factors -1", "overstatement must be between"),
    ],
)
def test_mistakes(script, words, message, capsys):
    with pytest.raises(SystemExit):
        script.main(words.split())
    assert message in capsys.readouterr().err
