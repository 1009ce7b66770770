"""A whole trace under several policies, cluster sizes, loads and fault rates."""

import contextlib
import datetime
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jaxcluster.analysis.policies import Log, Policies, by_name, only_warnings, resolve_policies, trained_on
from jaxcluster.core import files, registry
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, argument
from jaxcluster.core.evaluation import SEED
from jaxcluster.core.files import Location
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import declarations
from jaxcluster.envs.queue import baselines
from jaxcluster.envs.queue.types import QueueParams
from jaxcluster.replay import folder, planning, result, series, summary
from jaxcluster.replay.engines import simulate
from jaxcluster.replay.plan import Plan
from jaxcluster.replay.planning import Cluster
from jaxcluster.replay.result import ReplayResult
from jaxcluster.replay.window import Moment
from jaxcluster.workloads import FaultLog, Trace
from jaxcluster.workloads.traces.loading import as_trace

_ID = "Queue-v0"
_IN_MEMORY = "a trace from Python"  # in place of its path


def replay_trace(
    trace: Location | Trace,
    gpus: Cluster | Iterable[Cluster] | None = None,
    policies: Policies | None = None,
    *,
    load: float | Iterable[float] = 1,
    fault_multiplier: float | Iterable[float] | None = None,
    fault_log: Location | FaultLog | None = None,
    fault_log_nodes: int | None = None,
    gpus_per_node: int = Plan.gpus_per_node,
    checkpoint_interval: int | None = None,
    checkpoint_cost: int | None = None,
    restart_cost: int | None = None,
    since: float | str | datetime.date | None = None,
    until: float | str | datetime.date | None = None,
    format: str | None = None,
    unit: str | None = None,
    columns: Any = None,
    unfinished: str | None = None,
    discipline: str | None = None,
    window: int | None = None,
    oracle: bool = False,
    half_life: float | None = None,
    age_weight: float | None = None,
    greedy: bool = False,
    network: Any = None,
    seed: int = 0,
    csv: Location | None = None,
    out: Location | None = None,
    log: Log = only_warnings,
    progress: Log = lambda status: None,
) -> ReplayResult:
    """Runs a cluster's job trace by the rules of `Queue-v0`, as the command `jaxcluster replay` does.

    Every combination of `gpus`, `load` and `fault_multiplier` is one setting, and each policy plays each setting.

    Args:
        trace: The path of a job trace, or a `Trace`.
        gpus: The cluster's size, or a list of sizes. A size is a number, or capacities by partition such as
            `{"a": 160, "b": 16}` or "a=160,b=16". By default it is what the trace says or needs.
        policies: A list of policies, or a dictionary from names to policies. Each is a `Policy`, the name of a
            baseline, "pretrained", a run's folder or a "module:object". By default they are the baselines.
        load: How many times as fast as in the trace the jobs arrive, or a list of such factors.
        fault_multiplier: The rate of node faults over a real cluster's, or a list of rates. By default none happen.
        fault_log: Outages to replay in place of the fault model, as a path or a `FaultLog`.
        fault_log_nodes: The number of nodes that this log covers, including those that never failed.
        gpus_per_node: The number of GPUs that one fault takes down.
        checkpoint_interval: The seconds of work between a job's checkpoints; by default as in `Queue-v0`.
        checkpoint_cost: The seconds that a checkpoint adds to a job; by default as in `Queue-v0`.
        restart_cost: The seconds that a job needs to start again after a fault; by default as in `Queue-v0`.
        since: Leaves out the jobs that arrive before this date, or these seconds. By default only the lead-in of an
            sacct export is left out.
        until: Leaves out the jobs that arrive from then on.
        format: For reading a path, as for `load_trace`.
        unit: For reading a path, as for `load_trace`.
        columns: For reading a path, as for `load_trace`.
        unfinished: For reading a path, as for `load_trace`.
        discipline: "rerank", or "commit", under which a chosen job blocks all others. By default it is that of the
            first run folder among the policies, or else "rerank".
        window: The number of waiting jobs that an agent sees. By default it is that of the same run, or else 16.
        oracle: Schedulers see true run times, even if the trace has time limits.
        half_life: The constant of that name in the baseline "fairshare".
        age_weight: The constant of that name in the baseline "f1".
        greedy: Agents that are loaded here make each choice by its likeliest option.
        network: The network of any run that had one of your own, or its "module:object".
        seed: Chooses the faults, and the policies' random choices.
        csv: A file to write, with a row for each setting, policy and job.
        out: A new or empty folder in which to keep the results, for `jaxcluster report`.
        log: Gets warnings, and a line when the simulation starts. By default the warnings are Python's.
        progress: Gets the present stage in words, which is about twice a second while the simulation runs.

    Returns:
        The figures of each setting and policy, with what became of each job.

    Raises:
        UsageError: An argument or a file is wrong. That is found before the simulation starts.
    """
    if not isinstance(trace, str | os.PathLike | Trace):
        raise UsageError(f"expected the path of a trace or a jaxcluster.workloads.Trace, not {type(trace).__name__}")
    csv, out = (None if path is None else Path(path) for path in (csv, out))
    if out:
        folder.require_empty(out, csv)
    grid = planning.Grid.of(gpus, load, fault_multiplier)
    if fault_log is not None and fault_multiplier is not None:
        raise UsageError(
            f"{argument('fault_multiplier')} scales the fault model, which {argument('fault_log')} replaces; "
            "give one of them"
        )
    if fault_log_nodes is not None and fault_log is None:
        raise UsageError(f"{argument('fault_log_nodes')} has no effect without {argument('fault_log')}")
    named = None if policies is None else by_name(policies, registry.make(_ID))
    rules = _options_of_first_run(named or {}) | _given(discipline=discipline, window=window)
    costs = _given(checkpoint_interval=checkpoint_interval, checkpoint_cost=checkpoint_cost, restart_cost=restart_cost)
    options: dict[str, Any] = {
        "commit": planning.checked("discipline", rules.get("discipline", "rerank")) == "commit",
        "window": planning.checked("window", rules.get("window", Plan.window)),
        "oracle": planning.checked("oracle", oracle),
        "gpus_per_node": planning.count("gpus_per_node", gpus_per_node),
        "fault_log_nodes": None if fault_log_nodes is None else planning.count("fault_log_nodes", fault_log_nodes),
        "since": None if since is None else Moment.parse("since", str(since)),
        "until": None if until is None else Moment.parse("until", str(until)),
        "params": QueueParams(**costs),
        "seed": SEED.cast("seed", seed),
    }

    progress("reading the trace")
    jobs = as_trace(trace, format=format, unit=unit, columns=columns, unfinished=unfinished)
    plan, notes = planning.make_plan(jobs, grid, fault_log=fault_log, **options)
    players = _players(named, plan, _given(half_life=half_life, age_weight=age_weight), greedy, network, log)
    if csv:
        _prepare_csv(csv, inputs=(trace, fault_log))

    def simulated(share: float, backlog: int) -> None:
        progress(f"{share:.0%} of the jobs have finished; up to {backlog:,} wait or run")

    with folder.claimed(out, csv) if out else contextlib.nullcontext():
        log(f"replaying {len(plan.source.trace):,} jobs under {', '.join(players)}")
        progress("compiling")
        schedules = dict(zip(players, simulate(plan, list(players.values()), simulated), strict=True))
        progress("writing the results")
        oracles = [name for name, policy in players.items() if _reads_true_run_times(policy, plan)]
        path = _IN_MEMORY if isinstance(trace, Trace) else os.fspath(trace)
        report = summary.report(path, plan, schedules, notes, oracles)
        if csv:
            files.write_csv(csv, summary.JOB_COLUMNS, summary.job_rows(plan, schedules))
        if out:
            folder.write(out, report, series.of(plan, schedules))
    return result.of(report, plan, schedules)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _options_of_first_run(named: Mapping[str, Any]) -> dict[str, Any]:
    run = trained_on(named.values())
    return run["env"]["options"] if run and run["env"]["id"] == _ID else {}


def _players(
    named: Mapping[str, Any] | None, plan: Plan, constants: Mapping[str, float], greedy: bool, network: Any, log: Log
) -> dict[str, Policy]:
    """A baseline that is given by name sees what this trace offers: time limits, or else true run times."""
    for_trace = baselines.by_name(plan.commit, plan.source.oracle)
    named = {name: name for name in for_trace} if named is None else named
    if plan.commit and any(one == "easy" or isinstance(one, baselines.Easy) for one in named.values()):
        raise UsageError("easy needs the discipline rerank: under commit the chosen job blocks all others")
    env = registry.make(_ID, window=plan.window, discipline="commit" if plan.commit else "rerank")
    players = resolve_policies(named, env, greedy, _network(network, env), log)
    built_in: dict[str, Any] = {
        name: for_trace[one] for name, one in named.items() if isinstance(one, str) and one in for_trace
    }
    for constant, value in constants.items():
        owners = [name for name, policy in built_in.items() if constant in declarations(policy)]
        if not owners:
            raise UsageError(f"{argument(constant)} has no effect on the policies that were named")
        built_in |= {name: built_in[name].replace(**{constant: value}) for name in owners}
    return players | built_in


def _network(given: Any, env: Environment) -> Any:
    if not isinstance(given, str):
        return given
    import flax.linen

    return registry.import_instance(given, flax.linen.Module, env)


def _reads_true_run_times(policy: Policy, plan: Plan) -> bool:
    """An agent sees the estimates, which may be the true run times. A baseline says what it reads."""
    return (plan.source.oracle and not policy.privileged) or policy.advantage.startswith("oracle")


def _prepare_csv(csv: Path, inputs: Iterable[Any]) -> None:
    for given in inputs:
        if isinstance(given, str | os.PathLike) and csv.exists() and os.path.exists(given) and csv.samefile(given):
            raise UsageError(f"{argument('csv')} would overwrite {given}")
    files.prepare_output(csv)
