"""Runs cases in padded batches, so that they share compilations, and scores the shares in float64."""

import functools

import jax
import numpy as np

from jaxcluster import fairness

TYPES, ENTITIES, JOB_TYPES = 5, 4, 24
SMALL = {fairness.max_min_packing, fairness.max_min_job_type, fairness.water_filling_packing, fairness.strategy_proof}


def _grown(values, shape, fill):
    values = np.asarray(values)
    grown = np.full(shape, fill, np.result_type(values, fill))
    grown[tuple(map(slice, values.shape))] = values
    return grown


def padded(case, jobs, types=TYPES):
    """`case` with masked jobs that hold rubbish, and with further types that are fast but have no GPUs."""
    shapes = {
        "scale_factors": (jobs, -1.0),
        "weights": (jobs, np.nan),
        "capacity": (types, 0.0),
        "job_types": (jobs, -7),
        "throughputs": ((jobs, types), 1e6),
        "pair_throughputs": ((jobs, jobs, types), 1e6),
        "type_pair_throughputs": ((JOB_TYPES, JOB_TYPES, types), 1e6),
    }
    count = len(case["weights"])
    grown = {name: _grown(case[name], *shapes[name]) for name in shapes.keys() & case.keys()}
    grown["throughputs"][count:] = np.nan
    grown["mask"] = _grown(case.get("mask", np.ones(count, bool)), jobs, False)
    if teams := case.get("entities"):
        grown["entities"] = fairness.Entities(
            _grown(teams.of_job, jobs, -7), _grown(teams.weights, ENTITIES, 1.0), _grown(teams.fifo, ENTITIES, False)
        )
    return grown


def trimmed(solution, jobs, types):
    """`solution` without its padding, which must have been given nothing."""
    cuts = {
        "allocation": np.s_[:jobs, :types],
        "effective_throughputs": np.s_[:jobs],
        "pair_allocation": np.s_[:jobs, :jobs, :types],
        "discount_factors": np.s_[:jobs],
    }
    for name, cut in cuts.items():
        if (values := getattr(solution, name)) is not None:
            assert np.count_nonzero(values) == np.count_nonzero(values[cut]), name
            solution = solution.replace(**{name: values[cut]})
    return solution


@functools.cache
def batched(policy):
    return jax.jit(jax.vmap(lambda case: policy(**case)))


def solve(policy, cases, dtype, jobs=None, types=TYPES, batch=2):
    """One solution for each case. By default there is room for the policy's largest recorded case."""
    jobs = jobs or (33 if policy in SMALL else 201 if policy is fairness.water_filling else 401)

    def stack(*rows):
        return np.stack(rows).astype({"f": dtype, "i": np.int32, "b": bool}[rows[0].dtype.kind])

    solutions = []
    for first in range(0, len(cases), batch):
        some = cases[first : first + batch]
        with jax.enable_x64(dtype == "float64"):
            stacked = jax.tree.map(stack, *(padded(case, jobs, types) for case in (some * batch)[:batch]))
            together = jax.device_get(batched(policy)(stacked))
        assert together.allocation.dtype == together.objective.dtype == dtype
        for row, case in enumerate(some):
            solution = jax.tree.map(lambda leaf, row=row: leaf[row], together)
            solutions.append(trimmed(solution, *case["throughputs"].shape))
    return solutions


def beside(case):
    """[job, partner, types], however the case gives it."""
    if "job_types" in case:
        return case["type_pair_throughputs"][np.ix_(case["job_types"], case["job_types"])]
    return case["pair_throughputs"]


def effective(case, solution):
    alone = (case["throughputs"] * solution.allocation).sum(1)
    return alone if solution.pair_allocation is None else alone + (beside(case) * solution.pair_allocation).sum((1, 2))


def normalised(case, solution):
    return effective(case, solution) * case["capacity"].sum() / (case["throughputs"] @ case["capacity"])


def least_level(case, solution):
    return (normalised(case, solution) * case["scale_factors"] / case["weights"]).min()


def one_entity(case):
    """The same problem, if it has no entities, for a policy that was compiled with them."""
    everyone = np.zeros(len(case["weights"]), int)
    return {"entities": fairness.Entities(everyone, case["weights"].sum(keepdims=True), np.array([False])), **case}


def agnostic(case):
    return {**case, "throughputs": np.ones_like(case["throughputs"])}


def assert_feasible(case, solution, slack=1e-5):
    assert all(np.isfinite(leaf).all() and (leaf >= 0).all() for leaf in jax.tree.leaves(solution))
    gangs, capacity = case["scale_factors"], case["capacity"]
    time = gpus = solution.allocation.astype(np.float64)
    if (pairs := solution.pair_allocation) is not None:
        np.testing.assert_array_equal(pairs, pairs.swapaxes(0, 1))
        assert not pairs[(gangs != gangs[:, None]) | np.eye(gangs.size, dtype=bool)].any()
        time, gpus = time + pairs.sum(1, np.float64), gpus + pairs.sum(1, np.float64) / 2
    assert (time.sum(1) <= 1 + slack).all()
    assert (gangs @ gpus <= capacity + slack * np.maximum(capacity, 1)).all()
