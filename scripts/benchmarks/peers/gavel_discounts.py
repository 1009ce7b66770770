"""Solves one problem with Gavel's strategy-proof policy, in an interpreter that has cvxpy and ECOS.

Argument: a checkout. It reads the problem as JSON, and prints the discounts and the CPU seconds of the solve.
"""

import importlib
import json
import sys
import time


def main(checkout: str) -> None:
    sys.path[:0] = [f"{checkout}/scheduler", f"{checkout}/scheduler/policies"]
    policy = importlib.import_module("max_min_fairness_strategy_proof").MaxMinFairnessStrategyProofPolicyWithPerf
    case = json.load(sys.stdin)
    throughputs = {job: dict(enumerate(row)) for job, row in enumerate(case["throughputs"])}
    others = [dict(enumerate(case[name])) for name in ("scale_factors", "weights", "capacity")]
    started = time.process_time()
    _, discounts = policy("ECOS").get_allocation(throughputs, *others)
    print(json.dumps([discounts.tolist(), time.process_time() - started]))


if __name__ == "__main__":
    main(*sys.argv[1:])
