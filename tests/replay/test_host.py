"""The baselines on the host give what `Queue-v0` gives."""

import numpy as np
import pytest

from jaxcluster.envs.queue import baselines
from jaxcluster.envs.queue.types import QueueParams
from jaxcluster.envs.queue.workload import Outages, Workload
from jaxcluster.replay import causes, engines, simulate
from jaxcluster.replay.host import queues
from jaxcluster.replay.host.first_fit import FirstFit
from jaxcluster.replay.plan import Plan, Setting
from jaxcluster.workloads import FaultLog, Trace
from tests.envs.queue.cases import awkward_trace

PARAMS = QueueParams(checkpoint_interval=40, checkpoint_cost=3, restart_cost=10)


def assert_as_on_the_device(plan, policies):
    on_host = engines.simulate(plan, policies)
    for policy, ours, theirs in zip(policies, on_host, simulate.simulate(plan, policies), strict=True):
        assert engines.is_built_in(policy)
        for one, other in zip(ours, theirs, strict=True):
            np.testing.assert_equal(vars(one) | {"causes": None}, vars(other), type(policy).__name__)
            assert sum(one.causes) == one.wait.sum(dtype=np.int64)
    return on_host


def test_every_baseline_with_and_without_faults():
    policies = baselines.by_name(commit=False, oracle=False)
    assert set(map(type, policies.values())) == queues.QUEUES.keys()
    policies |= {"reserve": baselines.Reserve(kept_share=0.25, short_seconds=60)}
    settings = Setting({None: 8}), Setting({None: 40}, load=2, fault_multiplier=1000)
    plan = Plan(Workload.of(awkward_trace(300, seed=4), False), settings, PARAMS, gpus_per_node=1, seed=3)
    schedules = assert_as_on_the_device(plan, list(policies.values()))
    assert len({calm.wait.sum() for calm, _ in schedules}) == len(policies)
    for calm, harsh in schedules:
        counted, calm.causes = calm.causes, None
        assert harsh.restarts.sum() > 0 and causes.seconds(plan, plan.pools()[:1], calm) == counted


def test_commit_and_a_fault_log():
    """The last outage never ends, and leaves too little for the largest jobs."""
    trace = awkward_trace(200, seed=5)
    log = FaultLog(node=[0, 1, 2, 0, 1], start=[-9, 500, 520, 3000, 7000], end=[200, 900, 1500, 3100, np.inf])
    options = {"outages": Outages.of(log, 3, 3, trace), "gpus_per_node": 4, "commit": True}
    plan = Plan(Workload.of(trace, False), (Setting({None: 10}),), PARAMS, **options)
    for (schedule,) in assert_as_on_the_device(plan, [baselines.Random(), baselines.FairShare(), baselines.Sjf()]):
        assert schedule.restarts.any() and schedule.status.any()


def test_random_gives_equal_chances_in_a_long_queue():
    jobs = 3 * queues._MOST_HASHED
    trace = Trace(submit=[0] * jobs, duration=[1] * jobs, size=[1] * jobs)
    start = engines.simulate(Plan(Workload.of(trace, False), (Setting({None: 1}),)), [baselines.Random()])[0][0].start
    assert sorted(start) == list(range(jobs))
    assert (start < jobs / 2).reshape(4, -1).mean(1) == pytest.approx([0.5] * 4, abs=0.06)


def test_a_subclass_of_a_baseline_is_not_taken_for_it():
    class Mine(baselines.Fcfs):
        pass

    assert not engines.is_built_in(Mine())


def test_the_backfill_tree_finds_what_a_scan_finds():
    """The backlog grows and empties twice, and some jobs come back, as they do after a fault."""
    rng, tree, waiting = np.random.default_rng(0), FirstFit(), {}
    for row in range(2000):
        for new in {row, *rng.integers(row + 1, size=int(rng.random() < 0.1)).tolist()} - waiting.keys():
            waiting[new] = int(rng.integers(1, 100))
            tree.add(new, waiting[new])
        for longest in rng.integers(120, size=1 if row % 1000 < 700 else 4).tolist():
            first = min((row for row, estimate in waiting.items() if estimate <= longest), default=-1)
            assert tree.first(longest) == first
            if first >= 0 and rng.random() < 0.8:
                tree.remove(first)
                del waiting[first]
