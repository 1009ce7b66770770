"""The search for the fewest GPUs, in whole nodes, with which a policy meets a target for the wait."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxcluster.core.errors import UsageError, argument
from jaxcluster.envs.queue import workload
from jaxcluster.envs.queue.types import MOST_GPUS, PARTS
from jaxcluster.replay import chance
from jaxcluster.replay.engines import Play, Player
from jaxcluster.replay.plan import MOST_NODES_FOR_SLURM, NothingRuns, Plan, Setting
from jaxcluster.replay.schedule import LIMIT, TOO_LARGE
from jaxcluster.replay.site import Site
from jaxcluster.replay.slurm.policy import Slurm

FIGURES = chance.FIGURES[:2]


@dataclasses.dataclass(frozen=True)
class Target:
    wait: float
    figure: str  # one of FIGURES


def fewest(meets: Callable[[int], bool], first: int, most: int) -> int | None:
    """A count that meets the target while one fewer does not, or None if `most` does not.

    The strides from `first` begin short, since a cluster that is far too small is slow to simulate.
    """
    stride, low, high = max(first // 16, 1), first, first
    if meets(first):
        while (low := max(high - stride, 0)) and meets(low):
            high, stride = low, 2 * stride
    else:
        while not meets(high := min(low + stride, most)):
            if high == most:
                return None
            low, stride = high, 2 * stride
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if meets(middle) else (middle, high)
    return high


def search(
    plan: Plan, site: Site, players: Mapping[str, Player], target: Target, seeds: int, play: Play
) -> dict[str, Any]:
    """A search for each policy, and each combination of the settings other than the size."""
    conditions = {tuple(setting.conditions.values()): setting for setting in plan.settings}
    searches = [
        _search(dataclasses.replace(plan, settings=(setting,)), site, {name: player}, target, seeds, play)
        for setting in conditions.values()
        for name, player in players.items()
    ]
    return {"wait": target.wait, "of": target.figure, "searches": searches}


def _search(
    plan: Plan, site: Site, players: Mapping[str, Player], target: Target, seeds: int, play: Play
) -> dict[str, Any]:
    ((name, player),), (setting,), tried = players.items(), plan.settings, {}

    @functools.cache
    def meets(count: int) -> bool:
        """A cluster for which some job is too large does not."""
        sized = dataclasses.replace(site.with_nodes(count), **setting.conditions)
        trial, gpus = dataclasses.replace(plan, settings=(sized,)), sum(sized.gpus.values())
        try:
            if sized.gpus.keys() < site.real.gpus.keys() or any(len(pool.too_large) for pool in trial.pools()):
                return False
            first = play(trial, players, f"the search, at {gpus:,} {plan.source.trace.unit.upper()}s")
        except NothingRuns:
            return False
        (schedule,) = first[name]
        if (schedule.status == TOO_LARGE).any():
            return False
        mean, p95, _ = chance.by_seed(trial, players, first, seeds, play)[name][0].mean(0).tolist()
        causes = schedule.causes or []
        tried[count] = {
            "gpus": gpus,
            "nodes": count,
            "mean": mean,
            "p95": p95,
            "left_out": int(np.count_nonzero(~schedule.simulated)),
            "limited": causes[LIMIT] / sum(causes) if any(causes) else 0.0,
        }
        return tried[count][target.figure] <= target.wait

    most = _ample(plan, site, setting, MOST_NODES_FOR_SLURM if isinstance(player, Slurm) else MOST_GPUS)
    found = fewest(meets, min(site.node_count, most), most)
    return {
        "policy": name,
        **setting.conditions,
        "gpus": found and tried[found]["gpus"],
        "tried": [tried[count] for count in sorted(tried)],
    }


def _ample(plan: Plan, site: Site, setting: Setting, limit: int) -> int:
    """So many nodes that every job could have its own at once, even in the smallest partition, and as many again."""
    jobs, listed = plan.source.jobs, site.real.nodes
    sizes = [node.gpus for node in listed] or [site.gpus_per_node]
    own = np.fmax(-(-jobs.size // (min(sizes) * PARTS)), plan.source.trace.nodes.clip(max=jobs.size // PARTS))
    peak = workload.peak_use(plan.submit(setting).astype(np.int64), jobs.duration, own)
    rarest = min((listed.count(node) / len(listed) for node in set(listed)), default=1)
    return min(max(int(2 * peak / rarest), site.node_count), MOST_GPUS // max(sizes), limit)


def require_one_pool(site: Site, settings: tuple[Setting, ...]) -> None:
    if not site.real.nodes and any(None not in setting.gpus for setting in (site.real, *settings)):
        raise UsageError(f"{argument('target_wait')} takes partitions from {argument('nodes')}, and not by capacity")
