"""What the policy `slurm` refuses, and what it assumes."""

import numpy as np

from jaxcluster.core.errors import UsageError, argument
from jaxcluster.envs.queue.types import PARTS
from jaxcluster.replay.plan import DEFAULT_QOS, MOST_NODES_FOR_SLURM, Plan
from jaxcluster.replay.slurm.policy import Slurm
from jaxcluster.replay.words import duration, plain
from jaxcluster.workloads.traces import sacct

_MOST_PIECES = 5_000_000


def require_supported(plan: Plan, policy: Slurm) -> None:
    jobs, trace = plan.source.jobs, plan.source.trace
    if plan.commit:
        raise UsageError("slurm needs the discipline rerank: under commit the chosen job blocks all others")
    if shared := np.count_nonzero(jobs.size % PARTS):
        raise UsageError(
            f"slurm gives out whole {trace.unit.upper()}s, and {shared:,} jobs of the trace have a fraction"
        )
    if len(plan.qos) > 1 and DEFAULT_QOS not in plan.qos and not any(trace.qos):
        raise UsageError(f"{argument('qos')} needs each job's QOS, which the trace lacks. Export with: {sacct.EXPORT}")
    _require_users(plan, policy)
    for setting in plan.settings:
        if (count := plan.node_count(setting)) > MOST_NODES_FOR_SLURM:
            raise UsageError(f"this cluster has {count:,} nodes, and the limit for slurm is {MOST_NODES_FOR_SLURM:,}")
        if setting.user_cap is not None and setting.user_cap * PARTS < jobs.size.min():
            raise UsageError(f"every job is larger than {argument('user_cap', setting.user_cap)}")
        if setting.max_time is not None and (jobs.duration // setting.max_time).sum() > _MOST_PIECES:
            raise UsageError(
                f"a {argument('max_time')} of {duration(setting.max_time)} would cut the jobs into more than "
                f"{_MOST_PIECES:,} runs, which is the limit; a bare number is seconds"
            )


def _require_users(plan: Plan, policy: Slurm) -> None:
    by_user = {
        "fair_share": policy.fair_share,
        "user_cap": any(setting.user_cap for setting in plan.settings),
        "qos": any(min(qos.user_gpus, qos.user_jobs) < np.inf for qos in plan.qos.values()),
    }
    if any(by_user.values()) and not any(plan.source.trace.user):
        raise UsageError(f"{argument(max(by_user, key=by_user.__getitem__))} needs each job's user; the trace has none")


def notes(plan: Plan, policy: Slurm) -> list[str]:
    trace, unit, listed = plan.source.trace, plan.source.trace.unit.upper(), plan.settings[0].nodes
    found = [f"Under slurm, the first {policy.backfill_depth:,} blocked jobs get a reservation."]
    if policy.fair_share:
        found.append(f"slurm orders users by their past usage, which halves in {duration(policy.half_life)}.")
    if not listed:
        remedy = argument("nodes" if trace.unit == "gpu" else "gpus_per_node")
        found.append(f"slurm takes each node to have {plan.gpus_per_node:,} {unit}s; {remedy} changes that.")
    largest = max((node.gpus for node in listed), default=plan.gpus_per_node)
    if wider := np.count_nonzero(trace.size > trace.nodes * largest):
        found.append(f"{wider:,} jobs held more {unit}s on a node than any node has here, so slurm spreads them out.")
    if unknown := np.count_nonzero(np.isnan(trace.nodes)):
        found.append(f"{unknown:,} jobs do not say how many nodes they had, so slurm puts them on the fewest.")
    if not plan.qos:
        return [*found, f"Without {argument('qos')}, slurm knows no priorities or limits of the real cluster."]
    if unnamed := np.count_nonzero(trace.qos == ""):
        found.append(f"{unnamed:,} jobs name no QOS, and are taken to be of {plain(plan.qos_of('')[0])}.")
    if missing := sorted({plan.qos_of(name)[0] for name in set(trace.qos)} - plan.qos.keys()):
        names = ", ".join(map(plain, missing[:10]))
        found.append(f"These QOS are not in the list, so they have a priority of 0 and no limits: {names}.")
    if lowered := sum(limit > plan.qos_of(name)[1].time for limit, name in zip(trace.limit, trace.qos, strict=True)):
        found.append(f"{lowered:,} jobs ask for more than their MaxWall. slurm plans with it, and lets them finish.")
    return found
