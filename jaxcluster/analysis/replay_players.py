"""The policies of a replay, from their names."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from jaxcluster.analysis.policies import Log, resolve_policies
from jaxcluster.core import registry
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, argument, unknown
from jaxcluster.core.policy import PRETRAINED
from jaxcluster.core.settings import declarations
from jaxcluster.envs.queue import baselines
from jaxcluster.replay.engines import Player
from jaxcluster.replay.plan import Plan
from jaxcluster.replay.slurm.policy import NAME, Slurm

ID = "Queue-v0"
_WHAT_IFS = ("user_cap", "max_time")


def with_slurm(named: Mapping[str, Any] | None, given: list[str], commit: bool, searching: bool) -> dict[str, Any]:
    """The default policies, or those that were named if they suit the arguments of `slurm` that were `given`."""
    what_ifs = [name for name in given if name in _WHAT_IFS]
    if named is None:
        others = [] if what_ifs or (given and searching) else baselines.by_name(commit, oracle=False)
        return {name: name for name in [NAME] * bool(given) + list(others)}
    pooled = [name for name, one in named.items() if one != NAME]
    if what_ifs and pooled:
        raise UsageError(f"{argument(what_ifs[0])} is for the policy slurm alone; {pooled[0]} knows no limits")
    if len(pooled) == len(named) and (useless := [name for name in given if name != "nodes"]):
        raise UsageError(f"{argument(useless[0])} has no effect without the policy slurm")
    return dict(named)


def resolve(
    named: Mapping[str, Any],
    plan: Plan,
    slurm: Slurm,
    constants: Mapping[str, float],
    greedy: bool,
    network: Any,
    log: Log,
) -> dict[str, Player]:
    """A baseline that is given by name sees what this trace offers: time limits, or else true run times."""
    for_trace = baselines.by_name(plan.commit, plan.source.oracle)
    if plan.commit and any(one == "easy" or isinstance(one, baselines.Easy) for one in named.values()):
        raise UsageError("easy needs the discipline rerank: under commit the chosen job blocks all others")
    known = [*for_trace, NAME, PRETRAINED]
    for one in named.values():
        if isinstance(one, str) and one.isalnum() and one not in known and not os.path.exists(one):
            raise unknown("policy", one, known)
    env = registry.make(ID, window=plan.window, discipline="commit" if plan.commit else "rerank")
    stand_ins = {name: "fcfs" if one == NAME else one for name, one in named.items()}
    players: dict[str, Any] = resolve_policies(stand_ins, env, greedy, _network(network, env), log)
    built_in: dict[str, Any] = {
        name: for_trace[one] for name, one in named.items() if isinstance(one, str) and one in for_trace
    }
    for constant, value in constants.items():
        owners = [name for name, policy in built_in.items() if constant in declarations(policy)]
        if constant == "half_life" and slurm.fair_share:
            slurm = dataclasses.replace(slurm, half_life=float(baselines.FairShare(half_life=value).half_life))
        elif not owners:
            raise UsageError(f"{argument(constant)} has no effect on the policies that were named")
        built_in |= {name: built_in[name].replace(**{constant: value}) for name in owners}
    return players | built_in | {name: slurm for name, one in named.items() if one == NAME}


def _network(given: Any, env: Environment) -> Any:
    if not isinstance(given, str):
        return given
    import flax.linen

    return registry.import_instance(given, flax.linen.Module, env)


def reads_true_run_times(player: Player, plan: Plan) -> bool:
    """An agent and `slurm` see the estimates, which may be the true run times. A baseline says what it reads."""
    if isinstance(player, Slurm):
        return plan.source.oracle
    return (plan.source.oracle and not player.privileged) or player.advantage.startswith("oracle")
