"""The recorded cases of the eleven policies, and the rule that each must pass by."""

import gzip
import json

import numpy as np

from jaxcluster import fairness
from tests.fairness import harness


def arguments(record):
    case = {name: np.array(record[name], float) for name in ("throughputs", "scale_factors", "weights")}
    case["capacity"] = np.array(record["cluster"], float)
    jobs, types = case["throughputs"].shape
    if "job_type" in record:
        case["job_types"] = np.array(record["job_type"])
        case["type_pair_throughputs"] = np.array(record["type_pair_throughputs"], float)
    elif "pairs" in record:
        case["pair_throughputs"] = beside = np.zeros((jobs, jobs, types))
        for (i, j), both in zip(record["pairs"], record["pair_throughputs"], strict=True):
            beside[i, j], beside[j, i] = np.transpose(both)
    if "entity" in record:
        fifo = np.array(record["entity_policies"]) == "fifo"
        case["entities"] = fairness.Entities(
            np.array(record["entity"]), np.array(record["entity_weights"], float), fifo
        )
    return case


def shares_error(case, solution, expected):
    return np.abs(solution.allocation - expected["allocation"]).max()


def level_error(case, solution, expected):
    return np.abs(np.array([harness.least_level(case, solution), solution.objective]) / expected["objective"] - 1).max()


def filling_error(case, solution, expected):
    wanted = np.array(expected["normalized_throughputs"])
    first_stage = abs(solution.objective / expected["objective"] - 1)
    return max(np.abs(harness.normalised(case, solution) - wanted).max() / wanted.max(), first_stage)


def discount_error(case, solution, expected):
    found = [*solution.discount_factors, *harness.effective(case, solution), solution.objective]
    wanted = [*expected["discount_factors"], *expected["effective_throughputs"], expected["objective"]]
    return np.abs(np.divide(found, wanted) - 1).max()


# The file: its policy, its error, and what that may be in float32 and in float64.
RULES = {
    "isolated": (fairness.isolated, shares_error, 1e-6, 1e-12),
    "proportional": (fairness.proportional, shares_error, 1e-6, 1e-12),
    "max_min_agnostic": (fairness.max_min_agnostic, level_error, 1e-4, 1e-6),
    "max_min_perf": (fairness.max_min, level_error, 1e-4, 1e-6),
    "max_min_packing": (fairness.max_min_packing, level_error, 1e-3, 1e-6),
    "max_min_job_type": (fairness.max_min_job_type, level_error, 1e-3, 1e-6),
    "water_filling_agnostic": (fairness.water_filling_agnostic, filling_error, 1e-2, 1e-4),
    "water_filling_perf": (fairness.water_filling, filling_error, 1e-2, 1e-4),
    "water_filling_entities": (fairness.water_filling, filling_error, 1e-2, 1e-4),
    "water_filling_packing": (fairness.water_filling_packing, filling_error, 1e-2, 1e-4),
    "strategy_proof": (fairness.strategy_proof, discount_error, 1e-3, 1e-5),
}


def check(name, dtype, reference_data):
    policy, error, *tolerances = RULES[name]
    with gzip.open(reference_data / "reference" / "fairness" / f"{name}.jsonl.gz") as lines:
        records = [json.loads(line) for line in lines]
    assert len(records) >= 24, name
    cases = [arguments(record) for record in records]
    if name == "water_filling_packing":  # only some have entities
        cases = [harness.one_entity(case) for case in cases]
    for record, case, solution in zip(records, cases, harness.solve(policy, cases, dtype), strict=True):
        assert solution.converged, record["id"]
        if name != "proportional":
            harness.assert_feasible(case, solution)
        np.testing.assert_allclose(solution.effective_throughputs, harness.effective(case, solution), rtol=1e-5)
        scored = harness.agnostic(case) if "agnostic" in name else case
        assert error(scored, solution, record["expected"]) <= tolerances[dtype == "float64"], record["id"]
