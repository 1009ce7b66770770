"""A whole trace under several policies, cluster sizes, loads and fault rates."""

import contextlib
import dataclasses
import datetime
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxcluster.analysis import hindsight, replay_players
from jaxcluster.analysis.policies import Log, Policies, by_name, only_warnings, trained_on
from jaxcluster.analysis.replay_players import ID
from jaxcluster.core import files, registry
from jaxcluster.core.errors import UsageError, argument, look_up
from jaxcluster.core.evaluation import SEED
from jaxcluster.core.files import Location
from jaxcluster.envs.queue.types import QueueParams
from jaxcluster.replay import arguments, chance, folder, planning, result_builder, series, summary, target, verdict
from jaxcluster.replay.arguments import Cluster, Grid, Seconds
from jaxcluster.replay.engines import Play, Player, simulate
from jaxcluster.replay.plan import Plan
from jaxcluster.replay.result import ReplayResult
from jaxcluster.replay.schedule import Schedule
from jaxcluster.replay.slurm import checks
from jaxcluster.replay.slurm.policy import Slurm
from jaxcluster.replay.window import Moment
from jaxcluster.workloads import FaultLog, Trace
from jaxcluster.workloads.traces.loading import as_trace

_MOST_RESERVATIONS = 10_000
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
    seeds: int | None = None,
    nodes: Location | None = None,
    qos: Location | None = None,
    real_gpus: Cluster | None = None,
    backfill_depth: int | None = None,
    fair_share: bool = False,
    user_cap: int | Iterable[int | None] | None = None,
    max_time: Seconds | Iterable[Seconds | None] | None = None,
    target_wait: Seconds | None = None,
    target_of: str | None = None,
    gpus_per_node: int | None = None,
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
    """Runs a cluster's job trace by the rules of Slurm or of `Queue-v0`, as the command `jaxcluster replay` does.

    Every combination of `gpus`, `load`, `fault_multiplier`, `user_cap` and `max_time` is one setting, and each policy
    plays each setting. A time is seconds, a `timedelta`, or text such as "10m", "4h" or "1-12:00:00".

    Args:
        trace: The path of a job trace, or a `Trace`.
        gpus: The cluster's size, or a list of sizes. A size is a number, or capacities by partition such as
            `{"a": 160, "b": 16}` or "a=160,b=16". By default it is what the trace says or needs.
        policies: A list of policies, or a dictionary from names to policies. Each is a `Policy`, the name of a
            baseline, "slurm", "pretrained", a run's folder or a "module:object". By default they are the baselines,
            and "slurm" if one of its arguments is given. It then plays alone with a what-if that only it knows, or
            with `target_wait`.
        load: How many times as fast as in the trace the jobs arrive, or a list of such factors.
        fault_multiplier: The rate of node faults over a real cluster's, or a list of rates. By default none happen.
        fault_log: Outages to replay in place of the fault model, as a path or a `FaultLog`.
        fault_log_nodes: The number of nodes that this log covers, including those that never failed.
        seeds: How many seeds of the fault model are played, from `seed` on; by default 5.
        nodes: The path of the real cluster's nodes, as `sinfo` lists them.
        qos: The path of its QOS priorities and limits, as `sacctmgr` lists them, for "slurm".
        real_gpus: The real cluster's size, in place of `nodes`. By default it is what the trace says or needs.
        backfill_depth: The number of blocked jobs that get a reservation under "slurm"; by default 500.
        fair_share: Within a QOS priority, "slurm" takes first the user who has used least.
        user_cap: The most GPUs that one user may hold under "slurm", or a list of caps, with None for no change.
        max_time: The longest time limit under "slurm", or such a list. A longer job runs in pieces.
        target_wait: Searches for the fewest GPUs with which the 95th percentile of the wait is at most this time.
        target_of: Which figure of the wait is to meet that target: "p95", which is the default, or "mean".
        gpus_per_node: The GPUs of a node, which one fault takes down. By default it is the commonest in `nodes`, or 8.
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
        half_life: The constant of that name in the baseline "fairshare", and for `fair_share`.
        age_weight: The constant of that name in the baseline "f1".
        greedy: Agents that are loaded here make each choice by its likeliest option.
        network: The network of any run that had one of your own, or its "module:object".
        seed: Chooses the faults, and the policies' random choices.
        csv: A file to write, with a row for each setting, policy and job.
        out: A new or empty folder in which to keep the results, for `jaxcluster report`.
        log: Gets warnings, and a line when the simulation starts. By default the warnings are Python's.
        progress: Gets the present stage in words, which is at least about twice a second while the simulation runs.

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
    grid = Grid.of(gpus, load, fault_multiplier, user_cap, max_time)
    _require_compatible(
        _given(fault_log=fault_log, fault_multiplier=fault_multiplier, fault_log_nodes=fault_log_nodes)
        | _given(nodes=nodes, real_gpus=real_gpus, target_wait=target_wait, target_of=target_of)
    )
    goal, seeds = _target(target_wait, target_of), _seeds(seeds, grid)
    named = None if policies is None else by_name(policies, registry.make(ID))
    rules = _options_of_first_run(named or {}) | _given(discipline=discipline, window=window)
    costs = _given(checkpoint_interval=checkpoint_interval, checkpoint_cost=checkpoint_cost, restart_cost=restart_cost)
    options: dict[str, Any] = {
        "commit": arguments.checked("discipline", rules.get("discipline", "rerank")) == "commit",
        "window": arguments.checked("window", rules.get("window", Plan.window)),
        "oracle": arguments.checked("oracle", oracle),
        "gpus_per_node": None if gpus_per_node is None else arguments.count("gpus_per_node", gpus_per_node),
        "fault_log_nodes": None if fault_log_nodes is None else arguments.count("fault_log_nodes", fault_log_nodes),
        "real_gpus": None if real_gpus is None else arguments.capacities("real_gpus", real_gpus),
        "since": None if since is None else Moment.parse("since", str(since)),
        "until": None if until is None else Moment.parse("until", str(until)),
        "params": QueueParams(**costs),
        "seed": SEED.cast("seed", seed),
    }
    slurm = Slurm(fair_share=bool(fair_share))
    if backfill_depth is not None:
        depth = arguments.whole("backfill_depth", backfill_depth, 0, _MOST_RESERVATIONS)
        slurm = dataclasses.replace(slurm, backfill_depth=depth)
    for_slurm = [*_given(nodes=nodes, qos=qos, backfill_depth=backfill_depth, fair_share=fair_share or None)]
    for_slurm += filter(grid.varies, summary.LIMITS)
    named = replay_players.with_slurm(named, for_slurm, options["commit"], searching=goal is not None)

    progress("reading the trace")
    jobs = as_trace(trace, format=format, unit=unit, columns=columns, unfinished=unfinished)
    plan, site, notes = planning.make_plan(jobs, grid, fault_log=fault_log, nodes=nodes, qos=qos, **options)
    constants = _given(half_life=half_life, age_weight=age_weight)
    players = replay_players.resolve(named, plan, slurm, constants, greedy, network, log)
    on_nodes = [isinstance(player, Slurm) for player in players.values()]
    if any(on_nodes):
        checks.require_supported(plan, slurm)
        notes += checks.notes(plan, slurm)
    notes += planning.pooling_notes(plan, on_nodes)
    if goal:
        target.require_one_pool(site, plan.settings)
    seen, of_agents = hindsight.seen_in_training(named, plan.source.trace, trace)
    plan, play = dataclasses.replace(plan, trained_on=seen), _reporting(progress)
    if csv:
        _prepare_csv(csv, inputs=(trace, fault_log, nodes, qos))

    with folder.claimed(out, csv) if out else contextlib.nullcontext():
        log(f"replaying {len(plan.source.trace):,} jobs under {', '.join(players)}")
        schedules = play(plan, players, "")
        by_seed = chance.by_seed(plan, players, schedules, seeds, play)
        findings = {
            "verdict": verdict.of(plan, site, players, schedules, play),
            "target": goal and target.search(plan, site, players, goal, seeds, play),
            "slurm": dataclasses.asdict(slurm) | {"qos": bool(plan.qos)} if any(on_nodes) else None,
            "notes": notes + of_agents,
            "oracles": [name for name, one in players.items() if replay_players.reads_true_run_times(one, plan)],
        }
        progress("writing the results")
        path = _IN_MEMORY if isinstance(trace, Trace) else os.fspath(trace)
        report = summary.report(path, plan, site.real, schedules, by_seed, **findings)
        if csv:
            files.write_csv(csv, summary.job_header(plan), summary.job_rows(plan, schedules))
        if out:
            folder.write(out, report, series.of(plan, schedules))
    return result_builder.build(report, plan, schedules)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _require_compatible(given: Mapping[str, Any]) -> None:
    rivals = ("fault_multiplier", "scales the fault model", "fault_log"), ("real_gpus", "gives the real size", "nodes")
    for name, does, other in rivals:
        if name in given and other in given:
            raise UsageError(f"{argument(name)} {does}, which {argument(other)} replaces; give one of them")
    for name, needed in ("fault_log_nodes", "fault_log"), ("target_of", "target_wait"):
        if name in given and needed not in given:
            raise UsageError(f"{argument(name)} has no effect without {argument(needed)}")


def _target(wait: Seconds | None, figure: str | None) -> target.Target | None:
    if wait is None:
        return None
    figure = look_up("figure of the wait", str(figure or "p95"), {name: name for name in target.FIGURES})
    return target.Target(arguments.seconds("target_wait", wait, 0), figure)


def _seeds(given: int | None, grid: Grid) -> int:
    if given is None:
        return chance.SEEDS
    if not grid.varies("fault_multiplier"):
        raise UsageError(f"{argument('seeds')} has no effect without {argument('fault_multiplier')}")
    return arguments.whole("seeds", given, 1, chance.MOST_SEEDS)


def _options_of_first_run(named: Mapping[str, Any]) -> dict[str, Any]:
    run = trained_on(named.values())
    return run["env"]["options"] if run and run["env"]["id"] == ID else {}


def _reporting(progress: Log) -> Play:
    def play(plan: Plan, players: Mapping[str, Player], stage: str) -> Mapping[str, Sequence[Schedule]]:
        def simulated(share: float, backlog: int) -> None:
            progress(f"{stage and stage + ': '}{share:.0%} of the jobs have finished; up to {backlog:,} wait or run")

        progress(stage or "starting the simulation")
        return dict(zip(players, simulate(plan, list(players.values()), simulated), strict=True))

    return play


def _prepare_csv(csv: Path, inputs: Iterable[Any]) -> None:
    for given in inputs:
        if isinstance(given, str | os.PathLike) and csv.exists() and os.path.exists(given) and csv.samefile(given):
            raise UsageError(f"{argument('csv')} would overwrite {given}")
    files.prepare_output(csv)
