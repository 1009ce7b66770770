"""Seeded problems of the kinds that trouble an interior-point method, and their optima by other means."""

import numpy as np

from jaxcluster import fairness
from scripts.benchmarks.fairness import Highs
from tests.fairness import harness

KINDS = ("plain", "identical", "ties", "few models", "spread", "zeros", "empty type", "lopsided")
TIGHT = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}


def draw(seed, most, *, pairs=False, job_types=False, entities=False):
    """A problem of 2 to `most` jobs on 1 to 5 types. The kinds take turns, and the load is anything."""
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    jobs, types = rng.integers(2, most + 1), rng.choice([1, 2, 3, 3, 3, 4, 5])
    models = {"identical": 1, "few models": 3}.get(kind, min(jobs, harness.JOB_TYPES) if job_types else jobs)
    speeds = 10 ** rng.uniform(0, 4 if kind == "spread" else 1, (models, types))
    if kind == "ties":
        speeds = rng.integers(1, 4, speeds.shape).astype(float)
    capacity = np.ceil(rng.uniform(0.2, 1, types) * jobs / types * rng.choice([0.2, 0.7, 1.5, 3, 8]))
    if kind == "zeros":
        speeds *= (rng.random(speeds.shape) < 0.5) | (speeds == speeds.max(1, keepdims=True))
    if kind == "empty type" and types > 1:
        capacity[rng.integers(types)] = 0
    gangs = rng.choice([1.0, 2, 4, 8], models, p=[0.7, 0.1, 0.15, 0.05])
    weights = rng.choice([1.0, rng.choice([1, 5])], jobs)
    if kind == "lopsided":
        weights, capacity = 10 ** rng.uniform(-1, 1, jobs), np.ceil(capacity * 10 ** rng.uniform(-1, 1, types))
    model = np.arange(jobs) if models == jobs and not job_types else rng.integers(models, size=jobs)
    case = {"throughputs": speeds[model], "capacity": capacity, "scale_factors": gangs[model], "weights": weights}
    if pairs or job_types:
        slowed = (
            rng.choice([0.5, 1], (models, *speeds.shape))
            if kind == "ties"
            else rng.uniform(0.3, 1, (models, *speeds.shape))
        )
        can_share = rng.random((models, models, 1)) < 0.9
        beside = speeds[:, None] * slowed * (can_share & can_share.swapaxes(0, 1))
        by_type = {"job_types": model, "type_pair_throughputs": beside}
        case |= by_type if job_types else {"pair_throughputs": harness.beside(by_type)}
    if entities:
        count = rng.integers(1, harness.ENTITIES + 1)
        teams = rng.integers(count, size=jobs), rng.integers(1, 4, count).astype(float), rng.random(count) < 0.4
        case["entities"] = fairness.Entities(*teams)
    return case


def max_min(case):
    """The optimum by HiGHS. In job-type form, like jobs are tied to equal times beside each other."""
    if "job_types" not in case:
        return Highs(case, **TIGHT).max_min()
    highs, kinds = Highs({**case, "pair_throughputs": harness.beside(case)}, **TIGHT), case["job_types"]
    i, j, k = highs.columns

    def beside_its_like(job, gpu):
        return np.append((i != j) & (kinds[i] == kinds[j]) & ((i == job) | (j == job)) & (k == gpu), 0)

    rows = [
        beside_its_like(job, gpu) - beside_its_like(np.argmax(kinds == kinds[job]), gpu)
        for job in range(kinds.size)
        for gpu in range(case["capacity"].size)
    ]
    return highs.max_min(A_eq=np.array(rows), b_eq=np.zeros(len(rows)))


def water_filling(case):
    """Normalised throughputs by HiGHS, with a programme for every stage."""
    teams, weights = case.get("entities"), case["weights"]

    def rates(rising):
        stage = np.zeros_like(weights)
        for team in np.unique(teams.of_job[rising]):
            members = np.flatnonzero(rising & (teams.of_job == team))[: 1 if teams.fifo[team] else None]
            stage[members] = teams.weights[team] * weights[members] / weights[members].sum()
        return stage / case["scale_factors"]

    return Highs(case, **TIGHT).water_filling(rates if teams else None)


def shuffled(case, seed):
    """The same problem with its jobs in another order, and that order."""
    order = np.random.default_rng(seed).permutation(len(case["weights"]))
    moved = {name: case[name][order] for name in case.keys() & {"throughputs", "scale_factors", "weights", "job_types"}}
    if "pair_throughputs" in case:
        moved["pair_throughputs"] = case["pair_throughputs"][np.ix_(order, order)]
    return case | moved, order


def plain(throughputs, capacity, **more):
    ones = np.ones(len(throughputs))
    case = {"throughputs": throughputs, "capacity": capacity, "scale_factors": ones, "weights": ones, **more}
    return {name: np.array(values, bool if name == "mask" else float) for name, values in case.items()}


# A case, the effective throughputs that any fair and efficient policy gives, and `strategy_proof`'s discounts.
EDGES = {
    "one job": (plain([[1, 4]], [1, 1]), [4], [1]),
    "a gang larger than the cluster": (plain([[2]], [2], scale_factors=[8]), [0.5], [1]),
    "a type with no GPUs": (plain([[1, 9], [1, 9]], [1, 0]), [0.5, 0.5], [0.5, 0.5]),
    "jobs that can run nowhere": (plain([[0, 0], [0, 5], [2, 0]], [1, 0]), [0, 0, 2], [1, 1, 1]),
    "no GPUs at all": (plain([[1, 2], [3, 4]], [0, 0]), [0, 0], [1, 1]),
    "every job masked": (plain([[1, 2], [3, 4]], [1, 1], mask=[0, 0]), [0, 0], [0, 0]),
    "a masked job between two": (plain([[2], [9], [4]], [1], mask=[1, 0, 1]), [1, 0, 2], [0.5, 0, 0.5]),
    "identical jobs": (plain([[1, 3]] * 4, [1, 1]), [1] * 4, [27 / 64] * 4),
    "a spread of 10,000": (plain([[1, 1e4], [1e4, 1]], [1, 1]), [1e4, 1e4], [1, 1]),
    "units far apart": (plain([[1e-20], [1e20]], [1]), [5e-21, 5e19], [0.5, 0.5]),
}


def check_edges(policy, dtype, completed=lambda case: case, rtol=2e-4):
    cases = [completed(case) for case, _, _ in EDGES.values()]
    for name, case, solution in zip(EDGES, cases, harness.solve(policy, cases, dtype), strict=True):
        _, wanted, discounts = EDGES[name]
        if solution.discount_factors is not None:
            np.testing.assert_allclose(solution.discount_factors, discounts, rtol, err_msg=name)
            wanted = np.multiply(wanted, discounts)
        assert solution.converged and (solution.objective > 0) == any(wanted), name
        harness.assert_feasible(case, solution)
        np.testing.assert_allclose(harness.effective(case, solution), wanted, rtol, err_msg=name)


def unable_to_pair(case):
    jobs, types = case["throughputs"].shape
    return {**case, "pair_throughputs": np.zeros((jobs, jobs, types))}
