#!/usr/bin/env python3
"""What a job gains by misstating its speed-up: in the shares that it is promised, and in whole episodes."""

import argparse
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxcluster
from jaxcluster import fairness
from jaxcluster.core import machine
from jaxcluster.core.errors import UsageError
from jaxcluster.core.statistics import summarize
from jaxcluster.envs.fleet.admission import overstated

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


def show(factors: list[float], episodes: int, seed: int) -> None:
    env = jaxcluster.make("Fleet-v0", num_jobs=32, num_slots=16, gpus=GPUS, max_steps=8192)
    params = env.presets["calm"].replace(lie_probability=0.1, gang_probability=0, arrival_gap=600)
    lies = [params.replace(overstatement=factor) for factor in (1, *factors)]
    heading = f"| policy | {' | '.join(f'factor {factor:g}' for factor in factors)} |\n|---|{'--:|' * len(factors)}"

    print(f"One liar among {JOBS_AT_ONCE} jobs: the mean and the best change in its throughput\n\n{heading}")
    single = params.kinds.alone[params.kinds.gang == 1]
    speeds = np.random.default_rng(seed).choice(single, (4 * episodes, JOBS_AT_ONCE))
    for name in POLICIES:
        cells = [f"{gains.mean():+.1%}, {gains.max():+.1%}" for gains in promised_gains(name, speeds, factors)]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)

    print(f"\nThe change in the liars' average JCT, against the same jobs telling the truth\n\n{heading}")
    policies: dict[str, Any] = {f"`{name}`": env.baselines[name] for name in (*POLICIES, "shortest_remaining")}
    policies |= {f"`{name}`, `strict`": policies[f"`{name}`"].replace(strict=True) for name in POLICIES}
    for label, policy in sorted(policies.items()):
        truthful, *lying = (liars_hours(env, policy, each, episodes, seed) for each in lies)
        changes: list[dict[str, Any]] = [summarize(100 * (hours - truthful) / truthful.mean()) for hours in lying]
        cells = [f"{one['mean']:+.1f}% ± {one['high'] - one['mean']:.1f}" for one in changes]
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--factors", type=float, nargs="+", default=[0.5, 2, 8], help="values of overstatement")
    parser.add_argument("--episodes", type=int, default=128)
    parser.add_argument("--seed", type=int, default=2026)
    arguments = parser.parse_args(words)
    if arguments.episodes < 8 or arguments.seed < 0:
        parser.error("episodes must be at least 8, and seed at least 0")
    machine.step_on_one_thread()
    try:
        show(arguments.factors, arguments.episodes, arguments.seed)
    except UsageError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main(sys.argv[1:])
