import numpy as np
import pytest
from scipy import optimize

from jaxcluster import fairness
from scripts.benchmarks.fairness import Highs
from tests.fairness import harness, problems, recorded

pytestmark = pytest.mark.optimized
both = pytest.mark.parametrize("dtype", ["float32", "float64"])


def solve(cases, dtype="float64"):
    return harness.solve(fairness.strategy_proof, cases, dtype)


def undiscounted(case, solution):
    return harness.normalised(case, solution) / solution.discount_factors


@pytest.mark.reference
@both
def test_recorded_cases(dtype, reference_data):
    recorded.check("strategy_proof", dtype, reference_data)


@both
def test_edge_cases(dtype):
    problems.check_edges(fairness.strategy_proof, dtype, rtol=1e-3 if dtype == "float32" else 1e-5)


def test_the_product_is_greatest_in_any_order():
    """It is greatest exactly if no feasible shares raise the jobs' throughputs by a positive fraction on average."""
    cases = [problems.draw(seed, 32) for seed in range(16)]
    moved, orders = zip(*(problems.shuffled(case, 0) for case in cases), strict=True)
    for case, solution, other, order in zip(cases, solve(cases), solve(moved, "float32"), orders, strict=True):
        harness.assert_feasible(case, solution)
        assert solution.converged and other.converged
        highs, jobs = Highs(case), order.size
        costs = -(1 / undiscounted(case, solution)) @ highs.gain
        assert -optimize.linprog(costs, highs.rows.tocsr()[jobs:], highs.limits).fun == pytest.approx(jobs, 1e-6)
        np.testing.assert_allclose(other.discount_factors, solution.discount_factors[order], 1e-3)


def test_a_discount_is_what_the_job_costs_the_others():
    case = problems.draw(8, 8)
    others = ~np.eye(len(case["weights"]), dtype=bool)
    everyone, *without = solve([case, *({**case, "mask": mask} for mask in others)])
    gains = [x.effective_throughputs / np.where(x.discount_factors > 0, x.discount_factors, 1) for x in without]
    together = everyone.effective_throughputs / everyone.discount_factors
    wanted = [np.prod(together[mask] / gain[mask]) for mask, gain in zip(others, gains, strict=True)]
    assert min(wanted) < 0.9
    np.testing.assert_allclose(everyone.discount_factors, wanted, 1e-5)


def test_lying_never_pays():
    rng = np.random.default_rng(0)
    for seed in range(16):
        case = problems.draw(seed, 6) if seed % 2 else problems.plain(rng.uniform(1, 3, (2, 2)), [0.25, 0.25])
        lies = [{**case, "throughputs": case["throughputs"].copy()} for _ in range(3)]
        for lie, size in zip(lies, (0.1, 0.5, 2), strict=True):
            lie["throughputs"][0] *= rng.lognormal(0, size, case["capacity"].size)
        honest, *lying = (harness.effective(case, solution)[0] for solution in solve([case, *lies]))
        assert max(lying) <= honest * (1 + 1e-6)


def test_the_discount_undoes_a_lie_that_would_pay():
    case, lie = (problems.plain([[claimed, 1], [3, 1]], [0.25, 0.25]) for claimed in (2, 2.9))
    honest, lying = solve([case, lie])
    assert undiscounted(case, lying)[0] > 1.1 * undiscounted(case, honest)[0]
    assert harness.effective(case, lying)[0] < harness.effective(case, honest)[0]
