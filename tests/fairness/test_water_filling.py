import numpy as np
import pytest

from jaxcluster import fairness
from tests.fairness import harness, problems, recorded

pytestmark = pytest.mark.optimized


@pytest.mark.reference
@pytest.mark.parametrize("name", ["water_filling_perf", "water_filling_entities", "water_filling_packing"])
def test_recorded_cases(name, reference_data):
    recorded.check(name, "float64", reference_data)


@pytest.mark.parametrize(
    ("policy", "form"),
    [
        (fairness.water_filling, {}),
        (fairness.water_filling, {"entities": True}),
        (fairness.water_filling_packing, {"entities": True, "pairs": True}),
    ],
    ids=["plain", "entities", "packing"],
)
def test_matches_highs_stage_by_stage(policy, form):
    cases = [problems.draw(seed, 14, **form) for seed in range(24)]
    for case, solution in zip(cases, harness.solve(policy, cases, "float64"), strict=True):
        harness.assert_feasible(case, solution, 1e-12)
        assert solution.converged
        wanted = problems.water_filling(case)
        np.testing.assert_allclose(harness.normalised(case, solution), wanted, atol=1e-6 * wanted.max())


def test_the_order_of_jobs_changes_nothing():
    cases = [problems.draw(seed, 100) for seed in range(16)]
    moved, orders = zip(*(problems.shuffled(case, 0) for case in cases), strict=True)
    before, after = (harness.solve(fairness.water_filling, some, "float64") for some in (cases, moved))
    for first, second, order in zip(before, after, orders, strict=True):
        assert first.converged and second.converged and first.effective_throughputs.any()
        np.testing.assert_allclose(second.effective_throughputs, first.effective_throughputs[order], 1e-6)


def test_edge_cases():
    problems.check_edges(fairness.water_filling, "float64", rtol=1e-8)
    problems.check_edges(
        fairness.water_filling_packing, "float64", lambda case: harness.one_entity(problems.unable_to_pair(case)), 1e-8
    )


def test_a_fifo_entity_serves_its_jobs_in_order():
    teams = fairness.Entities(np.array([0, 0, 0, 1, 1]), np.array([3.0, 2.0]), np.array([True, False]))
    case = problems.plain([[1]] * 5, [2.5], weights=[1, 9, 9, 1, 3]) | {"entities": teams}
    (solution,) = harness.solve(fairness.water_filling, [case], "float64")
    np.testing.assert_allclose(solution.allocation[:, 0], [1, 0.5, 0, 0.25, 0.75], atol=1e-9)


def test_float32_is_close_or_says_that_it_is_not():
    cases = [problems.draw(seed, 100) for seed in range(64)]
    rough, exact = (harness.solve(fairness.water_filling, cases, dtype) for dtype in ("float32", "float64"))
    assert 48 <= sum(solution.converged for solution in rough) < 64
    for case, solution, reference in zip(cases, rough, exact, strict=True):
        harness.assert_feasible(case, solution)
        assert reference.converged
        found, wanted = harness.normalised(case, solution), harness.normalised(case, reference)
        assert not solution.converged or np.abs(found - wanted).max() <= 1e-2 * wanted.max()
