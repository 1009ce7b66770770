import numpy as np

from jaxcluster.envs.queue import baselines, workload
from jaxcluster.replay.plan import Plan, Setting
from jaxcluster.replay.simulate import simulate
from jaxcluster.workloads import Trace
from tests.envs.queue import plain_queue


def awkward_trace(jobs, seed, gap=40, **columns):
    """Many ties, fractional sizes, and time limits that are wrong in both directions."""
    rng = np.random.default_rng(seed)
    duration = rng.choice([3, 5, 10, 30, 70, 110, 410], jobs) * rng.integers(
        1, 3, jobs
    )  # no limit is a power, to tie f1
    columns = {
        "submit": 10 * rng.poisson(gap / 10 * rng.choice([0, 2], jobs)).cumsum(),
        "duration": duration,
        "size": rng.choice([0.25, 0.5, 1, 1, 2, 3, 4, 8], jobs),
        "limit": np.ceil(duration * rng.choice([0.5, 1, 1, 4], jobs)),
        "user": rng.choice(list("abcde"), jobs),
    } | columns
    return Trace(**columns)


def plain_starts(trace, gpus, policy, load=1, **options):
    estimate = np.where(np.isnan(trace.limit), trace.duration, trace.limit)
    origin = trace.origin / load  # which f1 reads
    columns = origin + trace.submit // load, trace.duration, estimate, 1000 * trace.size, trace.user
    jobs = [plain_queue.Job(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
    if policy == "easy":
        return np.array(plain_queue.easy(jobs, 1000 * gpus)) - origin
    return np.array(plain_queue.ranked(jobs, 1000 * gpus, policy, parts=1000, **options)) - origin


def replay(trace, names, *settings, **options):
    """The plan, and each policy's schedule under each setting. A setting may be just a number of GPUs."""
    settings = tuple(one if isinstance(one, Setting) else Setting({None: one}) for one in settings)
    plan = Plan(workload.Workload.of(trace, oracle=False), settings, **options)
    policies = baselines.by_name(plan.commit, oracle=False)
    return plan, dict(zip(names, simulate(plan, [policies[name] for name in names]), strict=True))
