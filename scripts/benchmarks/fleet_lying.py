"""What a job of `Fleet-v0` gains by misstating its speed-up: in its promised shares, and in whole episodes."""

import argparse
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxcluster
from jaxcluster import fairness
from jaxcluster.core import machine
from jaxcluster.envs.fleet.admission import overstated
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.tables import Table, gain

GPUS, JOBS_AT_ONCE = (2, 2, 2), 10
POLICIES = ("max_min", "strategy_proof")


def promised_gains(name: str, speeds: np.ndarray, factors: list[float]) -> np.ndarray:
    """[factors, problems]: the change in the first job's true throughput when it alone lies."""

    @jax.jit
    def true_throughputs(factor: float) -> jax.Array:
        def one(speeds: jax.Array) -> jax.Array:
            claims = speeds.at[0].set(overstated(speeds[0], factor))
            return getattr(fairness, name)(claims, GPUS).allocation[0] @ speeds[0]

        return jax.vmap(one)(jnp.asarray(speeds))

    return np.array([true_throughputs(factor) / true_throughputs(1.0) - 1 for factor in factors])


def liars_hours(env: jaxcluster.Environment, policy: Any, params: Any, episodes: int, seed: int) -> np.ndarray:
    """Each episode's part of the mean JCT over all the liars."""
    metrics = jaxcluster.evaluate(env, policy, episodes, seed, params).metrics
    return metrics["liar_jct"] * metrics["lying_jobs"] / max(metrics["lying_jobs"].mean(), 1e-9)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--factors", type=float, nargs="+", default=[0.5, 2, 8], help="values of overstatement")
    parser.add_argument("--episodes", type=options.at_least(8), default=128)
    options.add_evaluation(parser, seed=2026)


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    factors, episodes, seed = arguments.factors, arguments.episodes, arguments.seed
    env = jaxcluster.make("Fleet-v0", num_jobs=32, num_slots=16, gpus=GPUS, max_steps=8192)
    params = env.presets["calm"].replace(lie_probability=0.1, gang_probability=0, arrival_gap=600)
    lies = [params.replace(overstatement=factor) for factor in (1, *factors)]
    header = "policy", *(f"factor {factor:g}" for factor in factors)

    print(f"One liar among {JOBS_AT_ONCE} jobs: the mean and the best change in its throughput")
    table = Table(*header)
    single = params.kinds.alone[params.kinds.gang == 1]
    speeds = np.random.default_rng(seed).choice(single, (4 * episodes, JOBS_AT_ONCE))
    for name in POLICIES:
        cells = [f"{gains.mean():+.1%}, {gains.max():+.1%}" for gains in promised_gains(name, speeds, factors)]
        table.row(f"`{name}`", *cells)

    print("\nThe change in the liars' average JCT, against the same jobs telling the truth")
    table = Table(*header)
    policies: dict[str, Any] = {f"`{name}`": env.baselines[name] for name in (*POLICIES, "shortest_remaining")}
    policies |= {f"`{name}`, `strict`": policies[f"`{name}`"].replace(strict=True) for name in POLICIES}
    for label, policy in sorted(policies.items()):
        truthful, *lying = (liars_hours(env, policy, each, episodes, seed) for each in lies)
        table.row(label, *(gain(hours, truthful) for hours in lying))
