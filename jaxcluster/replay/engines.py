"""Each policy on the simulator that suits it: `slurm` and the baselines on the host, and any other on the device."""

import itertools
from collections.abc import Callable, Mapping, Sequence

from jaxcluster.core import machine
from jaxcluster.core.policy import Policy
from jaxcluster.replay import simulate as on_device
from jaxcluster.replay.host.pool import PoolSimulation
from jaxcluster.replay.host.queues import QUEUES
from jaxcluster.replay.plan import Plan
from jaxcluster.replay.schedule import TOO_LARGE, Progress, Schedule, quietly
from jaxcluster.replay.slurm.cluster import ClusterSimulation
from jaxcluster.replay.slurm.policy import Slurm

_HOST_BYTES = 400  # for each job, in the lists of the one simulation that runs

Player = Policy | Slurm
Play = Callable[[Plan, Mapping[str, Player], str], Mapping[str, Sequence[Schedule]]]  # the text names the stage


def is_built_in(player: Player) -> bool:
    return isinstance(player, Slurm) or type(player) in QUEUES


def simulate(plan: Plan, players: Sequence[Player], progress: Progress = quietly) -> list[list[Schedule]]:
    """A schedule for each policy and setting."""
    count, played = len(plan.source.trace), len(players) * len(plan.settings)
    a_job = _HOST_BYTES + 17 * played + 24 * len(plan.settings)
    machine.require_memory(count * a_job, "this replay", "use fewer settings or jobs")
    pools, others = plan.pools(), [one for one in players if isinstance(one, Policy) and not is_built_in(one)]

    def part(first: float, length: float) -> Progress:
        return lambda share, backlog: progress((first + share * length) / played, backlog)

    done = len(others) * len(plan.settings)
    from_device = iter(on_device.simulate(plan, others, part(0, done)) if others else [])
    results, turns = [], itertools.count(done)
    for player in players:
        if not is_built_in(player):
            results.append(next(from_device))
            continue
        results.append([Schedule.blank(count) for _ in plan.settings])
        for index, (setting, schedule) in enumerate(zip(plan.settings, results[-1], strict=True)):
            turn, ours = next(turns), [pool for pool in pools if pool.setting == index]
            if isinstance(player, Slurm):
                ClusterSimulation(plan, setting, player).run(schedule, part(turn, 1))
                continue
            for pool in ours:
                schedule.status[pool.too_large] = TOO_LARGE
                PoolSimulation(plan, pool, player).run(schedule, part(turn + pool.number / len(ours), 1 / len(ours)))
    return results
