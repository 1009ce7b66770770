"""`Health-v0`: its stepping speed beside `Trust-v0`'s, and the returns of its baselines and of default agents."""

import argparse

import numpy as np

import jaxcluster
from jaxcluster.core import machine
from jaxcluster.testing import speed
from scripts.benchmarks.shared import agents, options
from scripts.benchmarks.shared.tables import Table, by_seed, median, print_machine
from scripts.benchmarks.shared.turns import in_turns


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_subset(parser, "--parts", ["speed", "returns"])
    agents.add_options(parser, episodes=512)
    parser.set_defaults(seeds=[0, 1, 2])


def stepping() -> None:
    cases = {
        "`Trust-v0`": (jaxcluster.make("Trust-v0"), 256),
        "256 nodes": (jaxcluster.make("Health-v0"), 32),
        "2,560 nodes": (jaxcluster.make("Health-v0", num_nodes=2560), 3),
    }
    workloads = {}
    for name, (env, batch) in cases.items():
        policy = env.baselines[speed.usual_policy(env)]
        workloads[name] = speed.stepping(env, policy, env.default_params, batch, steps=720)
    rates = {name: figures[1] for name, figures in in_turns(workloads, 7).items()}
    table = Table("stepping", "steps per CPU-second", "cost of a step, over the row above")
    for above, (name, rate) in zip([None, *rates.values()], rates.items(), strict=False):
        table.row(name, median(rate), "" if above is None else median(above / rate, ".1f"))


def returns(arguments: argparse.Namespace) -> None:
    env, large = jaxcluster.make("Health-v0"), jaxcluster.make("Health-v0", num_nodes=1024)
    trained = list(agents.trained_agents(env, arguments).values())

    def played(policy: jaxcluster.Policy, at_size: bool) -> list[jaxcluster.Evaluation]:
        cases = [(env, arguments.episodes, params) for params in env.presets.values()]
        cases += [(large, max(arguments.episodes // 8, 2), None)] * at_size
        return [jaxcluster.evaluate(one, policy, count, arguments.seed, params) for one, count, params in cases]

    table = Table("policy", *env.presets, "default at 1,024 nodes", "gangs' uptime on harsh")
    for name, policy in env.baselines.items():
        results = played(policy, at_size=name in ("bayes", "split"))
        means = [*(f"{one.returns.mean():.4f}" for one in results), ""][:4]
        table.row(f"`{name}`", *means, f"{results[2].metrics['gang_uptime'].mean():.3f}")
    if trained:
        columns = list(zip(*(played(policy, at_size=True) for policy in trained), strict=True))
        uptime = np.mean([one.metrics["gang_uptime"] for one in columns[2]])
        table.row("agent", *(by_seed((one.returns.mean() for one in own), ".4f") for own in columns), f"{uptime:.3f}")


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    print_machine()
    if "speed" in arguments.parts:
        stepping()
    if "returns" in arguments.parts:
        returns(arguments)
