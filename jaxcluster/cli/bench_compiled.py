"""`jaxcluster bench --compile-for`"""

from collections.abc import Mapping
from typing import Any

from jaxcluster.agents import TrainConfig
from jaxcluster.agents.speed import census_of_an_update
from jaxcluster.cli import output
from jaxcluster.core.environment import Environment
from jaxcluster.core.policy import Policy
from jaxcluster.testing import census


def _figures(found: census.Census) -> dict[str, float]:
    costs = {"compile_seconds": found.compile_seconds, "memory_bytes": found.memory_bytes}
    return {name: round(number) for name, number in found.total._asdict().items()} | costs


def of_a_step(target: str, env: Environment, policy: Policy, params: Any, episodes: int) -> dict[str, float]:
    return {"batch_size": episodes, **_figures(census.of_a_step(target, env, policy, params, episodes))}


def of_an_update(target: str, env: Environment, params: Any, network: Any = None) -> dict[str, float]:
    """At the defaults of an accelerator."""
    config = TrainConfig.suited_to(env, "gpu")
    found = census_of_an_update(target, env, config, params, network)
    turns = {name: found.loops.get(name, census.Count()).kernels for name in ("rollout", "minibatches")}
    return {
        "num_envs": config.num_envs,
        **_figures(found),
        "kernels_per_rollout_step": turns["rollout"],
        "kernels_per_minibatch": turns["minibatches"],
        "kernels_per_1000_samples": round(1000 * found.total.kernels / config.batch_size, 1),
    }


def print_tables(target: str, results: Mapping[str, Any]) -> None:
    def costs(row: Mapping[str, float]) -> list[str]:
        return [f"{row['host_waits']:,}", f"{row['compile_seconds']:.0f}", f"{row['memory_bytes'] / 1e6:,.0f}"]

    ending = ["host waits", "compile CPU-s", "memory MB"]
    print(f"A step with auto-reset, compiled for {target}. A host wait is a place that waits, however often it does.")
    rows = [
        [id, own["policy"], f"{row['batch_size']:,}", f"{row['kernels']:,}", *costs(row)]
        for id, own in results.items()
        for row in own["steps"]
    ]
    output.print_table(["id", "policy", "episodes", "kernels", *ending], rows, left=(0, 1))
    print("A PPO update at an accelerator's defaults, and its kernels")
    counts = ("num_envs", "kernels_per_rollout_step", "kernels_per_minibatch", "kernels_per_1000_samples")
    rows = [
        [id, *(f"{own['update'][name]:,g}" for name in counts), *costs(own["update"])] for id, own in results.items()
    ]
    output.print_table(["id", "episodes", "a rollout step", "a minibatch", "1,000 samples", *ending], rows)
