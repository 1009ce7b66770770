import math

import numpy as np
import pytest

import jaxcluster
from jaxcluster.envs.queue.types import QueueParams
from jaxcluster.envs.queue.workload import Outages, Workload
from jaxcluster.replay import engines
from jaxcluster.replay.plan import Plan, Setting
from jaxcluster.replay.schedule import CAUSES
from jaxcluster.replay.slurm.policy import Slurm
from jaxcluster.workloads import FaultLog, Trace
from jaxcluster.workloads.traces.sacctmgr import Qos
from jaxcluster.workloads.traces.sinfo import Node
from tests.replay import plain_slurm

BOTH, ONLY_A = frozenset("ab"), frozenset("a")
NODES = Node(8, ONLY_A), Node(4, BOTH), Node(8, BOTH), Node(8, ONLY_A), Node(8, BOTH)
SHAPES = [(1, 1), (1, 1), (2, 1), (4, 1), (8, 1), (2, 2), (9, 2), (16, 2), (12, 3)]  # GPUs and nodes
LIMITED = {"normal": Qos(1, user_gpus=16, jobs=7), "high": Qos(5, user_jobs=2, gpus=20)}
UNLIMITED = {"normal": Qos(), "high": Qos()}


def random_trace(seed, jobs=70):
    """With ties, held jobs, and time limits that are wrong in both directions."""
    rng = np.random.default_rng(seed)
    (size, nodes), duration = np.array(SHAPES)[rng.integers(len(SHAPES), size=jobs)].T, rng.integers(1, 12, jobs) * 5
    return Trace(
        *(5 * rng.poisson(1, jobs).cumsum(), duration, size),
        limit=np.ceil(duration * rng.choice([0.5, 1, 2, 5], jobs)),
        deferral=rng.choice([0, 0, 0, 35], jobs),
        nodes=nodes,
        **{name: rng.choice(values, jobs) for name, values in [("user", list("xyz")), ("partition", list("aab"))]},
        qos=rng.choice(["normal", "normal", "high"], jobs),
    )


def schedule_of(trace, setting, policy=None, **options):
    plan = Plan(Workload.of(trace, oracle=False), (setting,), **options)
    return plan, engines.simulate(plan, [policy or Slurm()])[0][0]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("qos", "policy", "cap"),
    [
        (UNLIMITED, Slurm(), None),
        (UNLIMITED, Slurm(backfill_depth=0), 17),
        (LIMITED, Slurm(backfill_depth=2), None),
        (LIMITED, Slurm(fair_share=True, half_life=100), None),
    ],
)
def test_every_start_and_every_cause_is_that_of_the_plain_rules(qos, policy, cap, seed):
    trace = random_trace(seed)
    plan, schedule = schedule_of(trace, Setting({None: 36}, user_cap=cap, nodes=NODES), policy, qos=qos)
    allowed = [tuple(at for at, node in enumerate(NODES) if name in node.partitions) for name in trace.partition]
    numbers = trace.eligible, range(len(trace)), trace.duration, trace.limit, trace.size, trace.nodes
    jobs = list(map(plain_slurm.Job, *np.array(numbers, int).tolist(), allowed, trace.user, trace.qos))
    options = policy.backfill_depth, cap or math.inf, policy.fair_share and policy.half_life
    starts, causes = plain_slurm.simulate(jobs, [node.gpus for node in NODES], qos, *options)
    assert schedule.start[plan.source.by_submit].tolist() == starts
    assert schedule.causes == [causes[cause] for cause in CAUSES]
    assert sum(schedule.causes) == schedule.wait.sum() and causes["scattered"]
    assert bool(causes["limit"]) == (qos is LIMITED or bool(cap))


def test_jobs_of_one_second_go_by_id_and_array_index():
    trace = Trace(submit=[0] * 4, duration=[10] * 4, size=[8] * 4, id=["10", "9_10", "9_2", "8"])
    assert schedule_of(trace, Setting({None: 8}))[1].start.tolist() == [30, 20, 10, 0]


def test_a_long_job_runs_in_pieces_that_queue_anew():
    """The first job overran its own limit by 5 s, which makes no piece of its own."""
    trace = Trace(submit=[0, 50], duration=[205, 30], size=[8, 8], limit=[200, 900])
    schedule = schedule_of(trace, Setting({None: 8}, max_time=100))[1]
    assert (schedule.start.tolist(), schedule.wait.tolist(), schedule.held.tolist()) == ([0, 100], [30, 50], [205, 30])


def test_maxwall_stands_for_a_missing_limit_and_cuts_no_job():
    """The last job can be backfilled only if it is known to end within 60 s."""
    columns = {"size": [4, 8, 4], "limit": [100, 900, np.nan], "qos": ["", "", "short"]}
    trace, setting = Trace(submit=[0, 1, 2], duration=[100, 10, 70], **columns), Setting({None: 8})
    assert schedule_of(trace, setting)[1].start[2] == 110
    schedule = schedule_of(trace, setting, qos={"normal": Qos(), "short": Qos(time=60)})[1]
    assert (schedule.start[2], schedule.held[2]) == (2, 70)


def test_a_fault_stops_the_jobs_of_its_node_alone():
    trace = Trace(submit=[0, 0], duration=[1000, 1000], size=[8, 8])
    outages = Outages(np.array([1]), np.array([750.0]), np.array([900.0]), 2, ())
    params = QueueParams(checkpoint_interval=300, restart_cost=60)
    schedule = schedule_of(trace, Setting({None: 16}), outages=outages, params=params)[1]
    assert (schedule.held.tolist(), schedule.wait.tolist()) == ([1000, 750 + 60 + 400], [0, 150])
    assert (schedule.restarts.tolist(), schedule.faults, schedule.causes) == ([0, 1], 1, [150, 0, 0, 0])


def test_a_job_is_unfinished_if_its_node_never_comes_back():
    trace, log = Trace(submit=[0, 0], duration=[9, 9], size=[16, 8]), FaultLog(node=[0], start=[-5], end=[np.inf])
    slurm = jaxcluster.replay_trace(trace, 16, "slurm", fault_log=log).policies["slurm"]
    assert slurm.jobs.status.tolist() == ["unfinished", "finished"] and slurm.jobs.wait.tolist() == [2**30, 0]


def test_jobs_that_can_never_start_are_counted():
    trace = Trace(submit=[0] * 4, duration=[10] * 4, size=[4, 16, 19, 24], user=list("abcd"), nodes=[4, 1, 3, 3])
    result = jaxcluster.replay_trace(trace, 20, user_cap=[None, 8])
    free, capped = (setting.policies["slurm"] for setting in result.settings)
    assert free.jobs.status.tolist() == ["finished", "finished", "too_large", "too_large"]
    assert (free.left_out, capped.left_out) == ({"too_large": 1}, {"too_large": 1, "over_limit": 1})
    assert "1 jobs fit on no set of nodes and 1 jobs exceed a limit" in str(result) and "spreads them" in str(result)


@pytest.mark.reference
def test_slurm_comes_near_the_recordings_of_a_real_one(reference_data):
    found = []
    for jobs in (reference_data / "reference/slurm").glob("*/jobs.txt"):
        files = {name: jobs.with_name(f"{name}.txt") for name in ("nodes", "qos")}
        found.append(jaxcluster.replay_trace(jobs, policies="slurm", **files).verdict.policies["slurm"])
    assert len(found) >= 7
    assert np.mean([abs(one.mean_error) for one in found]) <= 0.12
    assert np.mean([one.correlation for one in found]) >= 0.90
