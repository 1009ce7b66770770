import numpy as np
import pytest

from jaxcluster import fairness
from tests.fairness import harness, problems, recorded

NAMES = ["isolated", "proportional", "max_min_agnostic", "water_filling_agnostic"]
pytestmark = pytest.mark.optimized


@pytest.mark.reference
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", NAMES)
def test_recorded_cases(name, dtype, reference_data):
    recorded.check(name, dtype, reference_data)


@pytest.mark.parametrize(
    ("name", "times"),
    list(zip(NAMES, [[1, 1, 1 / 3], [1, 1, 1], [1, 1 / 2, 1 / 8], [1, 1, 1 / 2]], strict=True)),
)
def test_a_case_worked_by_hand(name, times):
    case = problems.plain([[1, 2], [0, 0], [5, 1]], [1, 3], scale_factors=[1, 1, 4], weights=[2, 1, 1])
    (solution,) = harness.solve(getattr(fairness, name), [case], "float32")
    np.testing.assert_allclose(solution.allocation, np.outer(times, [1 / 4, 3 / 4]), rtol=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_nothing_to_share_gives_zeros(name):
    cases = [problems.EDGES[edge][0] for edge in ("no GPUs at all", "every job masked")]
    for solution in harness.solve(getattr(fairness, name), cases, "float32"):
        assert solution.converged and solution.objective == 0 and not solution.allocation.any()


def test_agnostic_entities_match_highs():
    cases = [harness.agnostic(problems.draw(seed, 10, entities=True)) for seed in range(24)]
    for case, solution in zip(cases, harness.solve(fairness.water_filling_agnostic, cases, "float32", 12), strict=True):
        harness.assert_feasible(case, solution)
        np.testing.assert_allclose(harness.normalised(case, solution), problems.water_filling(case), atol=1e-5)
