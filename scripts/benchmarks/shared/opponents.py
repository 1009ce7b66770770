"""The baselines that an agent is held against, each with its best constants."""

from collections.abc import Iterable
from typing import Any

from jaxcluster.analysis.tuning import tune
from jaxcluster.core import tables
from jaxcluster.core.environment import Environment
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import traced_values
from scripts.benchmarks.shared import options


def tuned_baselines(
    env: Environment, params: Any = None, names: Iterable[str] | None = None, **search: Any
) -> dict[str, Policy]:
    """The baselines of these `names`, or all, after `tune` with the arguments in `search`. Prints the new constants.

    One that has no constants stays as it is. The search meets no episode of evaluation.
    """
    policies = {name: env.baselines[name] for name in (env.baselines if names is None else names)}
    for name, policy in policies.items():
        if traced_values(policy):
            found = tune(env, policy, params, seed=options.TUNING_SEED, **search)
            constants = ", ".join(f"{constant} {tables.value(value)}" for constant, value in found.constants.items())
            print(f"`{name}`, tuned for {found.metric}: {constants}", flush=True)
            policies[name] = found.policy
    return policies
