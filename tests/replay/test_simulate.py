import numpy as np
import pytest

from jaxcluster.envs.queue import baselines, workload
from jaxcluster.envs.queue.types import QueueParams
from jaxcluster.replay import simulate, summary
from jaxcluster.replay.plan import Setting
from jaxcluster.workloads import FaultLog, Trace, load_faults, load_trace
from tests.envs.queue.cases import awkward_trace, plain_starts, replay

DAY = 86400


@pytest.mark.parametrize("commit", [False, True])
def test_every_start_is_that_of_the_plain_simulator(commit, monkeypatch):
    """Over many tables of jobs, and under `rerank` through a backlog that needs a larger one and then does not."""
    monkeypatch.setattr(simulate, "_SHORTEST_QUEUE", 256 if commit else 32)
    monkeypatch.setattr(simulate, "_likely_running", lambda pool: 32 if commit else 8)
    burst = np.arange(600).clip(200, 280) - 200 - np.arange(600)
    trace = awkward_trace(600, seed=1, submit=np.sort(np.random.default_rng(0).integers(0, 3, 600) - burst) * 90)
    if commit:  # where the order of two ends at one instant would matter
        trace = awkward_trace(
            600, seed=1, submit=trace.submit * 10**4, duration=trace.duration * 10**4 + np.arange(600)
        )
    names = ["fcfs", "fairshare", "sjf", "f1", *["easy"] * (not commit)]
    settings = Setting({None: 8}), Setting({None: 11}, load=2)
    schedules = replay(trace, names, *settings, commit=commit)[1]
    for name in names:
        for setting, schedule in zip(settings, schedules[name], strict=True):
            options = {"commit": True} if commit else {}
            starts = plain_starts(trace, setting.gpus[None], name, setting.load, **options)
            np.testing.assert_array_equal(schedule.start, starts, name)
            np.testing.assert_array_equal(schedule.wait, starts - trace.submit // setting.load)
            np.testing.assert_array_equal(schedule.held, trace.duration)
            assert not schedule.status.any() and schedule.wait.mean() > 10
    assert len({schedules[name][0].wait.sum() for name in names}) == len(names)


def test_pausing_for_progress_changes_nothing(monkeypatch):
    plan, schedules = replay(awkward_trace(60, seed=3, gap=5), ["fcfs"], 8)
    monkeypatch.setattr(simulate, "_FIRST_STEPS", 1)
    monkeypatch.setattr(simulate, "_MOST_STEPS", 1)
    shares = []
    ((paused,),) = simulate.simulate(plan, [baselines.Fcfs()], lambda share, backlog: shares.append(share))
    np.testing.assert_equal(vars(paused), vars(schedules["fcfs"][0]))
    assert shares == sorted(shares) and set(np.round(60 * np.array(shares))) == set(range(61))


def test_a_job_that_is_hit_restarts_from_its_last_checkpoint():
    """Two nodes. The first job needs both, and the last can never have them."""
    trace = Trace(submit=[0, 100, 9000], duration=[1000, 50, 10], size=[16, 8, 16])
    log = FaultLog(node=[0, 1], start=[750, 8000], end=[2000, np.inf])
    params = QueueParams(checkpoint_interval=300, checkpoint_cost=20, restart_cost=60)
    plan, schedules = replay(trace, ["fcfs"], 16, params=params, outages=workload.Outages.of(log, 2, 2, trace))
    (schedule,) = schedules["fcfs"]
    # At 750 s two checkpoints, of 300 + 20 s each, have kept 600 s. The other 400 s take one more, and a restart.
    assert schedule.start.tolist() == [0, 750, -1]
    assert schedule.held.tolist() == [750 + 60 + 400 + 20, 50, 0]
    assert schedule.wait.tolist() == [2000 - 750, 650, 2**30 - 9000]
    assert (schedule.restarts.tolist(), schedule.faults) == ([1, 0, 0], 2)
    rows = [dict(zip(summary.JOB_COLUMNS, row, strict=True)) for row in summary.job_rows(plan, schedules)]
    assert [(row["status"], row["end"]) for row in rows] == [
        ("finished", 2480),
        ("finished", 800),
        ("unfinished", None),
    ]


@pytest.mark.optimized
@pytest.mark.parametrize(("nodes", "interval", "days", "ettr"), [(128, 7895, 3600, 0.921), (2048, 1973, 200, 0.656)])
def test_goodput_is_what_the_checkpoint_formula_gives(nodes, interval, days, ettr, monkeypatch):
    """At 6.5 faults in 1,000 node-days, with spare nodes so that the job never queues."""
    monkeypatch.setattr(simulate, "_SHORTEST_QUEUE", 8)
    trace = Trace(submit=[0], duration=[days * DAY], size=[8 * nodes])
    params = QueueParams(checkpoint_interval=interval, checkpoint_cost=300, restart_cost=600)
    plan, schedules = replay(trace, ["fcfs"], Setting({None: 10 * nodes}, fault_multiplier=1.47), params=params)
    scores = summary.summarize(plan, schedules)[0]["policies"]["fcfs"]
    rate = scores["restarts"]["mean"] / (nodes * scores["makespan"]["mean"] / DAY)
    assert scores["wait"]["mean"] == 0 and rate == pytest.approx(0.0065, rel=0.1)
    assert scores["goodput"]["mean"] == pytest.approx(ettr, abs=0.02)


@pytest.mark.reference
def test_the_fault_log_keeps_its_down_time(reference_data):
    log = load_faults(reference_data / "data/faults/fault_trace.json")
    outages = workload.Outages.of(log, 400, 400, None)

    def node_days(events):
        return events.down[1:] @ np.diff(events.time.astype(float)) / 8000 / DAY

    assert node_days(outages.events(3200_000, 8000)) == pytest.approx(3231.3222, abs=0.01)
    halves = [node_days(outages.events(1600_000, 8000, first)) for first in (0, 200)]
    assert sum(halves) == pytest.approx(3231.3222, abs=0.01) and min(halves) > 1000


@pytest.mark.reference
def test_no_job_of_a_real_slurm_starts_before_it_is_eligible(reference_data):
    trace = load_trace(reference_data / "reference/slurm/capped_1/jobs.txt")
    plan, schedules = replay(trace, ["fcfs"], 64)
    assert (trace.eligible > trace.submit + 10).any()
    assert (schedules["fcfs"][0].start[plan.source.by_submit] >= trace.eligible).all()


def test_merging_the_pools_of_helios_more_than_doubles_its_wait(reference_data):
    trace = load_trace(reference_data / "data/traces/helios/venus_2vc_rebuilt.csv")
    apart, merged = replay(trace, ["fcfs"], Setting({"vcvGl": 160, "vcvlY": 16}), 176)[1]["fcfs"]
    assert merged.wait.mean() > 2 * apart.wait.mean() > 0
