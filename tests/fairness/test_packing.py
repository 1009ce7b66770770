import numpy as np
import pytest

from jaxcluster import fairness
from tests.fairness import harness, problems, recorded

pytestmark = pytest.mark.optimized
FORMS = {"pairs": fairness.max_min_packing, "job_types": fairness.max_min_job_type}


@pytest.mark.reference
@pytest.mark.parametrize("name", ["max_min_packing", "max_min_job_type"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_recorded_cases(name, dtype, reference_data):
    recorded.check(name, dtype, reference_data)


@pytest.mark.parametrize("form", FORMS)
def test_optimal_and_feasible_in_any_order(form):
    cases = [problems.draw(seed, 20, **{form: True}) for seed in range(24)]
    optima = [problems.max_min(case) for case in cases] * 2
    cases += [problems.shuffled(case, 0)[0] for case in cases]
    for case, optimum, solution in zip(cases, optima, harness.solve(FORMS[form], cases, "float32"), strict=True):
        harness.assert_feasible(case, solution)
        assert solution.converged
        np.testing.assert_allclose([solution.objective, harness.least_level(case, solution)], optimum, 1e-3)


def test_edge_cases():
    def of_one_type(case):
        jobs, types = case["throughputs"].shape
        return {**case, "job_types": np.zeros(jobs, int), "type_pair_throughputs": np.zeros((1, 1, types))}

    problems.check_edges(fairness.max_min_packing, "float32", problems.unable_to_pair)
    problems.check_edges(fairness.max_min_job_type, "float32", of_one_type)


def test_only_gangs_of_one_size_share():
    beside = np.full((2, 2, 1), 0.8)
    cases = [problems.plain([[1], [1]], [1], pair_throughputs=beside, scale_factors=[1, gang]) for gang in (1, 2)]
    together, apart = harness.solve(fairness.max_min_packing, cases, "float32")
    np.testing.assert_allclose(together.pair_allocation[..., 0], [[0, 1], [1, 0]], atol=1e-4)
    np.testing.assert_allclose(together.effective_throughputs, 0.8, atol=1e-4)
    np.testing.assert_allclose(apart.effective_throughputs, [1 / 2, 1 / 4], atol=1e-4)
