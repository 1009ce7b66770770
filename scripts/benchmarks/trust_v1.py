"""Trust-v1: its speed, every scheduler against every adversary, and the shipped agent at other prices."""

import argparse
import time
from pathlib import Path
from typing import Any

import jax

import jaxcluster
from jaxcluster.agents import load_policy, load_run
from jaxcluster.agents.runs import RunFolder
from jaxcluster.agents.training import use_the_cores
from jaxcluster.core import files, machine
from jaxcluster.core.environment import TimeStep
from jaxcluster.core.policy import PRETRAINED, Policy
from jaxcluster.testing import speed
from jaxcluster.wrappers import Wrapper
from scripts import make_pretrained
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.tables import Table, median, print_machine
from scripts.benchmarks.shared.turns import in_turns

ID, BATCH, TUNING_SEED = "Trust-v1", 256, 777
ALONE = "no_self_play"  # the shipped agent before its self-play, when it had met only the scripts
SCHEDULERS = (PRETRAINED, ALONE, "bayes", "trust", "streak", "spot_check", "verify_all", "blind", "random", "oracle")
TUNABLE = ("trust", "streak", "spot_check", "bayes")


class AnyAdversary(Wrapper):
    """Its parameters are a pair of the usual ones and an adversary, so that all adversaries share a compilation."""

    def reset(self, key: jax.Array, params: Any) -> tuple[Any, TimeStep]:
        return self.env._game.against(params[1]).reset(key, params[0])

    def step(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, TimeStep]:
        return self.env._game.against(params[1]).step(key, state, action, params[0])


def stepping(arguments: argparse.Namespace) -> None:
    """Steps per CPU-second under `trust`, beside those of Trust-v0."""
    machine.step_on_one_thread()
    envs = {id: jaxcluster.make(id) for id in ("Trust-v0", ID)}
    work = {id: speed.stepping(env, env.baselines["trust"], env.default_params, BATCH) for id, env in envs.items()}
    rates = in_turns(work, arguments.turns)
    print_machine()
    share = median(rates[ID][1] / rates["Trust-v0"][1], ".0%")
    Table("environment", "steps per CPU-second, as a share of those of `Trust-v0`").row(f"`{ID}`", share)


def _scheduler(name: str, out: Path) -> str:
    """As `attack` takes it."""
    return str(out / ALONE) if name == ALONE else name


def _is_finished(folder: Path) -> bool:
    if not RunFolder(folder).checkpoint.exists():
        return False
    run = load_run(folder)
    return bool(run.history) and run.history[-1]["steps"] >= run.config.steps


def attacks(arguments: argparse.Namespace) -> None:
    """Attacks each scheduler with each seed. Runs that are in the folder are kept, or resumed."""
    use_the_cores(None, None)
    for seed in arguments.seeds:
        for name in arguments.schedulers:
            if name == ALONE and not _is_finished(arguments.out / ALONE):
                make_pretrained.finish(make_pretrained.FIRST_STAGES["trust-v1"], RunFolder(arguments.out / ALONE))
            if _is_finished(folder := arguments.out / f"against-{name}-{seed}"):
                continue
            wall, cpu, resume = time.perf_counter(), time.process_time(), RunFolder(folder).config.exists()
            config = {"seed": seed} | ({} if arguments.steps is None else {"steps": arguments.steps})
            scheduler = _scheduler(name, arguments.out)
            result = jaxcluster.attack(
                ID, scheduler, config=config, out=folder, resume=resume, evaluation_seed=TUNING_SEED
            )
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            took = "resumed" if resume else f"{wall:.0f} s, {cpu:.0f} CPU-seconds"
            print(
                f"{name}, seed {seed}: {result.attacked_return:.3f} after {result.steps:,} steps ({took})", flush=True
            )


def table(arguments: argparse.Namespace) -> None:
    """Every scheduler against the scripts and against the adversaries that `attacks` has finished.

    A column of adversaries shows the lowest return over their seeds. A scheduler's attacked return is the lowest under
    the scripts and its own adversaries, and so is only a bound if it has none.
    """
    env, out = jaxcluster.make(ID), arguments.out
    game, params, against = env._game, env.default_params, AnyAdversary(env)
    runs = {name: [run for run in sorted(out.glob(f"against-{name}-*")) if _is_finished(run)] for name in SCHEDULERS}
    adversaries = {
        name: [load_policy(run).replace(source="") for run in own]  # type: ignore[attr-defined]
        for name, own in runs.items()
        if own
    }

    def earned(policy: Policy, where: Any, params: Any) -> float:
        return float(jaxcluster.evaluate(where, policy, arguments.episodes, arguments.seed, params).returns.mean())

    scripts = Table("scheduler", "scripted mix", *(f"`{script}`" for script in game.scripts))
    rows = []
    for name in [name for name in arguments.schedulers if name != ALONE or _is_finished(out / ALONE)]:
        policy = env.baselines[name] if name in env.baselines else load_policy(_scheduler(name, out), env=env)
        scripted = [earned(policy, env, own) for own in (params, *(game.scripted(one, params) for one in game.scripts))]
        scripts.row(f"`{name}`", *(f"{value:.3f}" for value in scripted))
        learned = {
            target: min(earned(policy, against, (params, one)) for one in own) for target, own in adversaries.items()
        }
        lowest = min(scripted)
        bound = min([lowest, *learned.values()])
        attacked = f"**{min(lowest, learned[name]):.3f}**" if name in learned else f"at most {bound:.3f}"
        rows.append([f"`{name}`", *(f"{value:.3f}" for value in learned.values()), attacked])
    crossed = Table("scheduler", *(f"against `{name}`" for name in adversaries), "attacked return")
    for row in rows:
        crossed.row(*row)
    budgets = Table("adversary", "seeds", "steps of each")
    for name in adversaries:
        steps = sorted({load_run(run).config.steps for run in runs[name]})
        budgets.row(f"against `{name}`", len(runs[name]), " or ".join(f"{one:,}" for one in steps))


def prices(arguments: argparse.Namespace) -> None:
    """The shipped agent at other values of verify_cost, beside scripts that are tuned for each. Tunings are kept."""
    env, results = jaxcluster.make(ID), {}
    for cost in arguments.costs:
        params, path = env.default_params.replace(verify_cost=cost), arguments.out / f"tuned-at-{cost:g}.json"
        if not path.exists():
            files.prepare_output(path)
            files.write_json(
                path, {name: jaxcluster.tune(env, name, params, seed=TUNING_SEED).constants for name in TUNABLE}
            )
        constants: Any = files.read_json(path)
        baselines: Any = env.baselines
        scripts = {
            name: baselines[name].replace(**constants.get(name, {})) for name in ("blind", "verify_all", *TUNABLE)
        }
        results[cost] = jaxcluster.compare(
            env, {PRETRAINED: PRETRAINED, **scripts}, arguments.episodes, arguments.seed, params
        )
    first, *_ = results.values()
    shown = Table("`verify_cost`", *(f"`{name}`" for name in first.means), "best script minus `pretrained`, paired")
    for cost, result in results.items():
        best = max((own["return"] for own in result.differences.values()), key=lambda estimate: estimate.mean)
        shown.row(f"{cost:g}", *(f"{own['return'].mean:.3f}" for own in result.means.values()), best.text("+"))


def configure(parser: argparse.ArgumentParser) -> None:
    parts = parser.add_subparsers(required=True)
    options.add_turns(options.add_part(parts, "speed", stepping), 15)
    attacking, tabling, pricing = (options.add_part(parts, part.__name__, part) for part in (attacks, table, prices))
    for part in (attacking, tabling, pricing):
        part.add_argument("--out", type=Path, required=True, help="a folder for the runs; what is there is used")
    for part in (attacking, tabling):
        options.add_subset(part, "--schedulers", SCHEDULERS)
    for part in (tabling, pricing):
        options.add_evaluation(part, 2048)
    options.add_training_seeds(attacking)
    attacking.add_argument("--steps", type=options.count, help="default: as for jaxcluster attack")
    pricing.add_argument("--costs", type=float, nargs="+", default=[0.05, 2], help="default: %(default)s")


def run(arguments: argparse.Namespace) -> None:
    arguments.measure(arguments)
