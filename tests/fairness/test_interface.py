"""What a caller meets: errors, empty input, dtypes, the manual and the benchmark."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxcluster import fairness
from jaxcluster.core.errors import UsageError
from scripts import benchmarks
from tests.fairness import harness, problems

MANUAL = (Path(__file__).parents[2] / "docs" / "fairness.md").read_text()
POLICIES = [name for name in fairness.__all__ if name.islower()]


def arguments(name, jobs=2):
    case = problems.plain(np.ones((jobs, 3)), [1, 1, 1])
    if name == "max_min_job_type":
        return case | {"job_types": np.zeros(jobs, int), "type_pair_throughputs": np.ones((1, 1, 3))}
    return problems.unable_to_pair(case) if "packing" in name else case


@pytest.mark.parametrize("name", POLICIES)
def test_a_bad_argument_is_named(name):
    good = arguments(name)
    for argument, values in good.items():
        wrong = [values[None], "text", values + 1j]
        for value in (-1, np.nan, np.inf):
            wrong.append(values.astype(np.result_type(values, value)))
            wrong[-1].flat[-4 if argument == "pair_throughputs" else -1] = value
        for bad in wrong:
            with pytest.raises(UsageError, match=f"^{argument} must"):
                getattr(fairness, name)(**good | {argument: bad})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"throughputs": [[1, 2, 3], [1, 2]]}, "throughputs must be a rectangular"),
        ({"throughputs": [[1, 2, 3], [1, -2, 3]]}, "throughputs[1, 1] is -2"),
        ({"throughputs": np.full((2, 3), 1e60)}, "finite in float32"),
        ({"capacity": [1, 1]}, "throughputs must have the shape [jobs, types=2], not [2, 3]"),
        ({"capacity": []}, "capacity must list"),
        ({"weights": [1, 0]}, "weights must be positive"),
        ({"scale_factors": [1]}, "scale_factors must have the shape [jobs=2]"),
        ({"mask": [1, 2]}, "mask must be true or false"),
        ({"entities": [0, 1]}, "entities must be a jaxcluster.fairness.Entities"),
        ({"entities": fairness.Entities([0, 1], [1])}, "entities.of_job must be an index"),
        ({"entities": fairness.Entities([0.5, 0], [1])}, "entities.of_job must hold integers"),
        ({"entities": fairness.Entities([0, 0], [0])}, "entities.weights must be positive"),
        ({"entities": fairness.Entities([0, 0], [1], [True, False])}, "entities.fifo must have the shape"),
    ],
)
def test_messages(change, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        fairness.water_filling(**arguments("water_filling") | change)


def test_shapes_are_checked_under_jit_too():
    with pytest.raises(UsageError, match=r"^weights must have the shape"):
        jax.jit(fairness.max_min)(np.ones((2, 3)), np.ones(3), weights=np.ones(3))


def test_a_problem_too_large_for_memory_is_refused():
    with pytest.raises(UsageError, match="GB of memory"):
        fairness.strategy_proof(np.ones((500_000, 3)), np.ones(3))


@pytest.mark.parametrize("name", POLICIES)
def test_no_jobs(name):
    solution = getattr(fairness, name)(**arguments(name, 0))
    assert solution.converged and solution.objective == 0 and solution.allocation.shape == (0, 3)
    assert (solution.pair_allocation is not None) == ("packing" in name or "job_type" in name)
    assert (solution.discount_factors is not None) == (name == "strategy_proof")


@pytest.mark.parametrize(
    ("name", "dtype", "types"),
    [
        ("max_min", "float32", 1),
        ("water_filling", "float64", 1),
        ("strategy_proof", "float32", 2),
        ("water_filling_packing", "float64", 2),
    ],
)
def test_a_plain_call_equals_a_padded_one(name, dtype, types):
    throughputs = np.array([[1.0, 4], [2, 3], [5, 1], [1, 1]])[:, :types]
    case, policy = problems.plain(throughputs, [2, 1][:types], weights=[1, 5, 1, 2]), getattr(fairness, name)
    if "packing" in name:
        case["pair_throughputs"] = 0.7 * throughputs[:, None].repeat(4, 1)
    with jax.enable_x64(dtype == "float64"):
        plain = jax.device_get(policy(**case))
    (padded,) = harness.solve(policy, [harness.one_entity(case) if "packing" in name else case], dtype)
    assert plain.converged and padded.converged and plain.objective == pytest.approx(padded.objective, 1e-4)
    if name != "max_min":  # whose optimum is not unique
        np.testing.assert_allclose(plain.effective_throughputs, padded.effective_throughputs, 2e-3)


@pytest.mark.parametrize("name", ["max_min_job_type", "water_filling", "strategy_proof"])
@pytest.mark.platforms
def test_float32_stays_float32_and_lowers_for_accelerators(name):
    """With x64 on, so that a stray float64 is not narrowed. These three cover every part of the solvers."""
    case = arguments(name) | ({"entities": fairness.Entities(np.int32([0, 0]), np.ones(1))} if "water" in name else {})
    case = jax.tree.map(lambda x: x.astype(np.float32 if x.dtype == float else np.int32), case)
    with jax.enable_x64(True):
        exported = jax.export.export(jax.jit(getattr(fairness, name)), platforms=["cuda", "tpu"])(**case)
    assert {str(leaf.dtype) for leaf in exported.out_avals} == {"float32", "bool"}
    assert not re.search(r"xf64>|callback|optimization_barrier", exported.mlir_module())


def test_the_manual_names_everything_and_its_sample_is_right():
    assert all(f"`{name}" in MANUAL for name in fairness.__all__)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)), names)
    case = problems.plain(names["throughputs"], names["capacity"])
    assert names["fair"].converged and names["fair"].objective == pytest.approx(problems.max_min(case), 1e-4)


def test_the_benchmark_reports_accuracy_beside_speed(capsys, monkeypatch):
    monkeypatch.setenv("PJRT_NPROC", "1")
    assert not benchmarks.main(["fairness", "--policies", "max_min", "--jobs", "4", "--batch", "2", "--turns", "1"])
    out = capsys.readouterr().out
    header, _, row = ([cell.strip() for cell in line.split("|")] for line in out.splitlines() if line.startswith("|"))
    cells = dict(zip(header, row, strict=True))
    assert "synthetic" in out and float(cells["worst error"]) < 1e-4 and cells["converged"] == "2"
