"""The fairness policies beside SciPy's HiGHS and the original Gavel, on the same problems."""

import argparse
import ast
import dataclasses
import functools
import json
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy import optimize, sparse

from jaxcluster import fairness
from jaxcluster.core import machine
from jaxcluster.core.errors import UsageError
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.processes import PEERS
from scripts.benchmarks.shared.tables import Table, print_machine

Case = dict[str, Any]  # a policy's arguments
Solver = Callable[[Case], tuple[np.ndarray, float]]  # gives its answer, and the CPU seconds that it took

POLICIES = ("max_min", "water_filling", "strategy_proof", "max_min_packing")
GANGS = {1: 0.7, 2: 0.1, 4: 0.15, 8: 0.05}
JOBS_IN_A_BATCH = 2048
LEAST_BATCH = 4
HIGHS_SETTINGS = [{"method": method, "presolve": on} for method in ("highs-ds", "highs-ipm") for on in (True, False)]
THROUGHPUT_FILE = Path("scheduler", "simulation_throughputs.json")


class Highs:
    """A case as sparse linear programmes. `seconds` counts only the calls to `linprog`, not building its input."""

    def __init__(self, case: Case, method: str = "highs", **options: float) -> None:
        throughputs, capacity, gangs = case["throughputs"], case["capacity"], case["scale_factors"]
        self.method, self.options, self.seconds, self.rates = method, options, 0.0, case["weights"] / gangs
        jobs, types = throughputs.shape
        alone = np.eye(jobs, dtype=bool)[..., None]
        beside = np.where(alone, throughputs[:, None], case.get("pair_throughputs", 0.0))
        beside = (
            beside * (gangs == gangs[:, None])[..., None] / (throughputs @ capacity / capacity.sum())[:, None, None]
        )
        self.columns = i, j, k = np.nonzero((beside + beside.swapaxes(0, 1) > 0) & np.tri(jobs, dtype=bool)[..., None])

        def matrix(rows: int, row: np.ndarray, values: np.ndarray) -> Any:
            return sparse.csr_array((values, (row, np.arange(row.size))), shape=(rows, row.size))

        self.gain = matrix(jobs, i, beside[i, j, k]) + matrix(jobs, j, beside[j, i, k] * (i != j))
        time_taken = matrix(jobs, i, np.ones(i.size)) + matrix(jobs, j, 1.0 * (i != j))
        self.rows = sparse.vstack([-self.gain, time_taken, matrix(types, k, gangs[i])])
        self.limits = np.concatenate([np.ones(jobs), capacity])

    def raise_by(self, rates: np.ndarray, floors: np.ndarray, **equalities: Any) -> tuple[float, np.ndarray]:
        """The greatest level at which each job can have `floors + level * rates`, and the jobs' prices there."""
        rows = sparse.hstack([self.rows, sparse.csc_array(np.pad(rates, (0, self.limits.size))[:, None])], "csc")
        costs, limits = -np.eye(1, rows.shape[1], rows.shape[1] - 1)[0], np.concatenate([-floors, self.limits])
        started = time.process_time()
        result = optimize.linprog(costs, rows, limits, method=self.method, options=self.options, **equalities)
        self.seconds += time.process_time() - started
        if not result.success:
            raise ArithmeticError(f"HiGHS failed: {result.message}")
        return -result.fun, -result.ineqlin.marginals[: rates.size]

    def max_min(self, **equalities: Any) -> float:
        return self.raise_by(self.rates, np.zeros_like(self.rates), **equalities)[0]

    def water_filling(self, rates_of: Callable[[np.ndarray], np.ndarray] | None = None) -> np.ndarray:
        """Normalised throughputs, by one programme a stage. A stage freezes every job that has a price."""
        floors, rising = np.zeros_like(self.rates), np.ones(self.rates.size, bool)
        while rising.any():
            rates = rates_of(rising) if rates_of else self.rates * rising
            level, prices = self.raise_by(rates, floors * (1 - 1e-12))  # rounding could make them just infeasible
            floors += level * rates
            rising &= prices * rates < 1e-7  # HiGHS's tolerance; a price below it may be noise
        return floors


def highs_peer(solve: Callable[[Highs], Any]) -> Solver:
    """HiGHS, under whichever of its settings is quickest on the first programme of each size."""
    quickest: dict[int, dict[str, Any]] = {}

    def trial(case: Case, settings: dict[str, Any]) -> float:
        highs = Highs(case, **settings)
        for _ in range(3):
            highs.max_min()
        return highs.seconds

    def peer(case: Case) -> tuple[np.ndarray, float]:
        jobs = len(case["weights"])
        if jobs not in quickest:
            quickest[jobs] = min(HIGHS_SETTINGS, key=functools.partial(trial, case))
        highs = Highs(case, **quickest[jobs])
        return np.asarray(solve(highs)), highs.seconds

    return peer


def original_peer(checkout: Path, python: str, case: Case) -> tuple[np.ndarray, float]:
    problem = json.dumps({name: values.tolist() for name, values in case.items()})
    done = subprocess.run(
        [python, PEERS / "gavel_discounts.py", checkout], input=problem, capture_output=True, text=True
    )
    if done.returncode:
        raise UsageError(
            f"the original failed under {python}; --python names an interpreter with cvxpy.\n{done.stderr}"
        )
    discounts, seconds = json.loads(done.stdout.splitlines()[-1])
    return np.array(discounts), seconds


@dataclasses.dataclass(frozen=True)
class Models:
    gangs: np.ndarray  # [models]
    alone: np.ndarray  # [models, types]
    beside: np.ndarray  # [models, models, types]

    @classmethod
    def measured(cls, checkout: Path) -> "Models":
        file = json.loads((checkout / THROUGHPUT_FILE).read_text())
        tables, names = [file[gpu] for gpu in ("k80", "p100", "v100")], list(file["v100"])
        alone = [[table[name]["null"] for table in tables] for name in names]
        beside = [[[table[name].get(other, [0])[0] for table in tables] for other in names] for name in names]
        return cls(np.array([ast.literal_eval(name)[1] for name in names]), np.array(alone), np.array(beside))

    @classmethod
    def synthetic(cls) -> "Models":
        """Like Gavel's: speed-ups of up to 14, and only single-GPU jobs can share."""
        rng, gangs = np.random.default_rng(0), np.repeat(list(GANGS), 20)
        alone = 10 ** rng.uniform(0, 2, (gangs.size, 1)) * np.array([1, 8, 14]) ** rng.random((gangs.size, 3))
        slowed = rng.uniform(0.3, 1, (gangs.size, *alone.shape)) * (gangs * gangs[:, None] == 1)[..., None]
        return cls(gangs, alone, alone[:, None] * slowed)

    def draw(self, rng: np.random.Generator, jobs: int, packing: bool) -> Case:
        gangs = rng.choice(list(GANGS), jobs, p=list(GANGS.values()))
        model = np.array([rng.choice(np.flatnonzero(self.gangs == gang)) for gang in gangs])
        case = {"throughputs": self.alone[model], "capacity": np.full(3, jobs / 4), "scale_factors": 1.0 * gangs}
        case["weights"] = np.where(rng.random(jobs) < 0.2, 5.0, 1.0)
        return {**case, "pair_throughputs": self.beside[np.ix_(model, model)]} if packing else case


def normalised(case: Case, solution: fairness.Solution) -> np.ndarray:
    """Each job's normalised throughput, worked out from the shares in float64."""
    effective = (case["throughputs"] * solution.allocation).sum(1)
    if solution.pair_allocation is not None:
        effective += (case["pair_throughputs"] * solution.pair_allocation).sum((1, 2))
    return effective / (case["throughputs"] @ case["capacity"] / case["capacity"].sum())


def least_level(case: Case, solution: fairness.Solution) -> np.ndarray:
    return (normalised(case, solution) * case["scale_factors"] / case["weights"]).min()


@dataclasses.dataclass(frozen=True)
class Contest:
    policy: Callable[..., fairness.Solution]
    dtype: str
    answer: Callable[[Case, fairness.Solution], Any]  # what is compared with the peer's
    peer_name: str
    peer: Solver | None

    def run(self, cases: Sequence[Case], turns: int) -> tuple[float, list[object]]:
        """Our CPU seconds a solve, and a row of the table. In each turn the peer solves its next few cases."""
        with jax.enable_x64(self.dtype == "float64"):
            batch = jax.device_put(jax.tree.map(lambda *rows: np.stack(rows).astype(self.dtype), *cases))
            started = time.perf_counter()
            compiled = jax.jit(jax.vmap(lambda case: self.policy(**case))).lower(batch).compile()
            compile_seconds, solutions = time.perf_counter() - started, jax.device_get(compiled(batch))
            ours, theirs, errors = [], [], []
            for turn in np.array_split(np.arange(len(cases)), turns):
                for index in turn if self.peer else ():
                    assert self.peer is not None
                    answer, seconds = self.peer(cases[index])
                    mine = self.answer(cases[index], jax.tree.map(lambda leaf, row=index: leaf[row], solutions))
                    errors.append(np.abs(mine - answer).max() / answer.max())
                    theirs.append(seconds)
                ours.append(cpu_and_wall_seconds(lambda: jax.block_until_ready(compiled(batch))) / len(cases))
        (cpu, wall), peer = np.mean(ours, axis=0), ["", "", ""]
        if theirs:
            mean = np.mean(theirs)
            peer = [f"{1e3 * mean:,.1f} ({self.peer_name})", f"{mean / cpu:,.1f}", f"{max(errors):.0e}"]
        what = f"`{self.policy.__name__}`", self.dtype, len(cases[0]["weights"]), len(cases)
        times = f"{1e3 * wall:.3f}", f"{1e3 * cpu:.3f}"
        return cpu, [*what, *times, *peer, solutions.converged.sum(), f"{compile_seconds:.1f}"]


def cpu_and_wall_seconds(call: Callable[[], object], least: float = 0.1) -> np.ndarray:
    started, wall, calls = time.process_time(), time.perf_counter(), 0
    while (spent := time.process_time() - started) < least:
        call()
        calls += 1
    return np.array([spent, time.perf_counter() - wall]) / calls


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_original(parser, "Gavel", THROUGHPUT_FILE, "cvxpy and ECOS")
    options.add_subset(parser, "--policies", POLICIES)
    parser.add_argument("--jobs", type=options.count, nargs="+", help="sizes, in place of each policy's own")
    parser.add_argument("--batch", type=options.count, help="problems solved together, in place of each size's own")
    options.add_turns(parser, 4)


def run(arguments: argparse.Namespace) -> None:
    if not arguments.checkout:
        print("No checkout was given, so the throughputs are synthetic and `strategy_proof` is timed without a peer.")
    models = Models.measured(arguments.checkout) if arguments.checkout else Models.synthetic()
    original = functools.partial(original_peer, arguments.checkout, arguments.python) if arguments.checkout else None
    alone, by_stages, in_pairs = highs_peer(Highs.max_min), highs_peer(Highs.water_filling), highs_peer(Highs.max_min)
    contests = [
        (Contest(fairness.max_min, "float32", least_level, "HiGHS", alone), [32, 128, 512]),
        (Contest(fairness.water_filling, "float64", normalised, "HiGHS", by_stages), [32, 128, 512]),
        (Contest(fairness.strategy_proof, "float32", lambda _, x: x.discount_factors, "Gavel", original), [32]),
        (Contest(fairness.max_min_packing, "float32", least_level, "HiGHS", in_pairs), [16, 32, 64, 128]),
    ]

    machine.step_on_one_thread()
    print_machine()
    times = "wall ms", "CPU ms", "peer's CPU ms", "times the peer"
    table = Table("policy", "dtype", "jobs", "batch", *times, "worst error", "converged", "compile s", left=2)
    for contest, sizes in contests:
        name, costs = contest.policy.__name__, {}
        for jobs in (arguments.jobs or sizes) if name in arguments.policies else ():
            rng, packing = np.random.default_rng(jobs), name == "max_min_packing"
            batch = arguments.batch or max(JOBS_IN_A_BATCH // jobs if name in POLICIES[:2] else 0, LEAST_BATCH)
            costs[jobs], row = contest.run([models.draw(rng, jobs, packing) for _ in range(batch)], arguments.turns)
            table.row(*row)
    if len(costs) > 1:
        sizes, seconds = np.log(sorted(costs.items())).T
        powers = ", ".join(f"{power:.1f}" for power in np.diff(seconds) / np.diff(sizes))
        print(f"\nFrom each size to the next, the cost of packing grows as jobs to the power {powers}.")
