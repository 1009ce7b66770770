import jax
import numpy as np
import pytest

from jaxcluster import fairness
from tests.fairness import harness, problems, recorded

pytestmark = pytest.mark.optimized
both = pytest.mark.parametrize("dtype", ["float32", "float64"])


@pytest.mark.reference
@both
def test_recorded_cases(dtype, reference_data):
    recorded.check("max_min_perf", dtype, reference_data)


def test_optimal_and_feasible_in_any_order():
    cases = [problems.draw(seed, 400 if seed < 8 else 48) for seed in range(64)]
    optima = [problems.max_min(case) for case in cases] * 2
    cases += [problems.shuffled(case, 0)[0] for case in cases]
    for dtype, tolerance in (("float32", 1e-4), ("float64", 1e-7)):
        for case, optimum, solution in zip(cases, optima, harness.solve(fairness.max_min, cases, dtype), strict=True):
            harness.assert_feasible(case, solution)
            assert solution.converged
            np.testing.assert_allclose([solution.objective, harness.least_level(case, solution)], optimum, tolerance)


@both
def test_edge_cases(dtype):
    problems.check_edges(fairness.max_min, dtype)


def test_identical_jobs_get_identical_shares():
    (solution,) = harness.solve(fairness.max_min, [problems.plain([[1, 2, 2]] * 7, [2, 1, 3])], "float32")
    np.testing.assert_allclose(solution.allocation, [[2 / 7, 1 / 7, 3 / 7]] * 7, atol=1e-4)


@pytest.mark.parametrize("name", ["throughputs", "capacity", "scale_factors", "weights"])
@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
def test_a_bad_traced_value_is_reported_and_spares_the_rest_of_the_batch(name, value):
    good = problems.plain([[1, 4], [1, 2]], [1, 1])
    bad = jax.tree.map(np.copy, good)
    bad[name].flat[1] = value
    refused, solved = harness.solve(fairness.max_min, [bad, good], "float32")
    assert not any(leaf.any() for leaf in jax.tree.leaves(refused))
    assert solved.converged and solved.objective == pytest.approx(problems.max_min(good), 1e-4)


@pytest.mark.parametrize(
    ("dtype", "units"),
    [("float32", 1e38), ("float32", 2.0**-133), ("float32", [1e38, 2.0**-149, 1]), ("float64", [5e307, 1e-307, 1])],
)
def test_the_unit_of_a_jobs_throughputs_does_not_matter(dtype, units):
    case = problems.plain([[1, 3], [1, 2], [2, 2]], [1, 1])
    extreme = case | {"throughputs": case["throughputs"] * np.reshape(units, (-1, 1))}
    usual, solution = harness.solve(fairness.max_min, [case, extreme], dtype)
    assert solution.converged and solution.objective == pytest.approx(problems.max_min(case), 1e-4)
    np.testing.assert_allclose(solution.allocation, usual.allocation, atol=1e-4)


@pytest.mark.parametrize(
    "extremes",
    [{"capacity": 3e38}, {"capacity": 1e-40}, {"weights": 3e38}, {"weights": 1e30, "scale_factors": 1e-30}],
)
def test_what_leaves_the_range_of_floats_has_not_converged(extremes):
    case = problems.plain([[1, 3], [1, 2]], [1, 1])
    case |= {name: np.full(2, value) for name, value in extremes.items()}
    (solution,) = harness.solve(fairness.max_min, [case], "float32")
    assert not solution.converged and np.isfinite(solution.allocation).all()


def test_throughputs_that_float32_would_turn_into_zeros_are_refused():
    with pytest.raises(ValueError, match="throughputs holds values that are too small for float32"):
        fairness.max_min([[1e-50, 2e-50], [1, 2]], [1, 1])
