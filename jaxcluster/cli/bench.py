"""`jaxcluster bench`"""

import argparse
import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from jaxcluster.cli import building, output
from jaxcluster.cli.parsing import Parser, Settings, number
from jaxcluster.core import devices, machine, registry
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import Declaration
from jaxcluster.testing import census, speed

_BATCH = Declaration(1, low=1, high=2**30, static=True)


class _Case(NamedTuple):
    id: str
    env: Environment
    params: Any
    policy_name: str
    policy: Policy
    network: Any  # to train, if it is the user's


def configure(parser: Parser) -> None:
    building.add_preset(parser)
    building.add_network(parser)
    parser.add_argument("ids", nargs="*", metavar="ID", help=f"ids or module:object (default {registry.DEFAULT_ID})")
    parser.add_argument("--policy", metavar="NAME_OR_RUN", help="chooses the actions (default: trust, or else random)")
    parser.add_argument(
        "--batch-sizes", type=number, nargs="+", metavar="N", help=f"episodes at once (default {speed.BATCH_SIZES})"
    )
    parser.add_argument("--seconds", type=float, default=2.0, help="timed for each size (default %(default)s)")
    parser.add_argument("--train", action="store_true", help="time PPO, by default at the batch that train picks")
    parser.add_argument(
        "--compile-for",
        metavar="|".join(census.TARGETS),
        help="count the kernels of a step and of a PPO update for a GPU that need not be here (default: every id)",
    )


def _case(id: str, arguments: argparse.Namespace, settings: Settings) -> _Case:
    env, params = building.environment(id, arguments.preset, copy.deepcopy(settings))
    usual = speed.usual_policy(env)
    name = arguments.policy or (usual if arguments.compile_for or usual == "trust" else "random")
    for_training = arguments.train or (arguments.compile_for and not arguments.policy)
    policy = building.policies([name], env, network_name=None if for_training else arguments.network)[name]
    return _Case(id, env, params, name, policy, building.network(arguments.network, env) if for_training else None)


def _stepping(case: _Case, sizes: list[int]) -> dict[int, Callable[[], speed.Workload]]:
    sizes, played = sizes or list(speed.BATCH_SIZES), (case.env, case.policy, case.params)
    speed.require_room(*played, max(sizes))
    return {size: functools.partial(speed.stepping, *played, size) for size in sizes}


def _training(case: _Case, sizes: list[int]) -> dict[int, Callable[[], speed.Workload]]:
    from jaxcluster.agents import TrainConfig
    from jaxcluster.agents.speed import training

    suited = TrainConfig.suited_to(case.env)
    configs = {size: suited.replace(num_envs=size) for size in sizes or [suited.num_envs]}
    speed.require_room(case.env, case.policy, case.params, max(configs), share=suited.rollout_length // 4 + 1)
    return {
        size: functools.partial(training, case.env, one, case.params, case.network) for size, one in configs.items()
    }


def _compile_for(target: str, arguments: argparse.Namespace, settings: Settings, sizes: list[int]) -> int:
    from jaxcluster.cli import bench_compiled

    results = {}
    with output.working():
        census.device(target)
        for case in [_case(id, arguments, settings) for id in arguments.ids or registry.env_ids()]:
            output.note(f"compiling {case.id} for {target}")
            step = functools.partial(bench_compiled.of_a_step, target, case.env, case.policy, case.params)
            steps = [step(size) for size in sizes or [census.EPISODES]]
            update = bench_compiled.of_an_update(target, case.env, case.params, case.network)
            results[case.id] = {"policy": case.policy_name, "steps": steps, "update": update}
    if arguments.json:
        output.print_json({"target": target, "jax": jax.__version__, "envs": results})
    else:
        bench_compiled.print_tables(f"{target} by jax {jax.__version__}", results)
    return 0


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    sizes = [_BATCH.cast("a batch size", size) for size in arguments.batch_sizes or []]
    if not 0 < arguments.seconds <= 3600:
        raise UsageError(f"--seconds must be above 0 and at most 3,600, not {arguments.seconds}")
    if arguments.train and (arguments.policy or arguments.compile_for):
        raise UsageError("--train times a new agent on the device at hand, so it takes no --policy or --compile-for")
    if arguments.compile_for:
        return _compile_for(arguments.compile_for, arguments, settings, sizes)
    if arguments.train:
        devices.split_the_cpu(devices.cores())
    else:
        machine.step_on_one_thread()
    results: dict[str, Any] = {}
    with output.working():
        cases = [_case(id, arguments, settings) for id in arguments.ids or [registry.DEFAULT_ID]]
        for case, workloads in [(case, (_training if arguments.train else _stepping)(case, sizes)) for case in cases]:
            rows = []
            for size, workload in workloads.items():
                output.note(f"timing {case.id} with {size:,} episodes")
                rows.append(workload().figures(arguments.seconds) | {"batch_size": size})
            best = max(rows, key=lambda row: row["steps_per_second"])["batch_size"]
            results[case.id] = {
                "policy": "PPO" if arguments.train else case.policy_name,
                "best_batch_size": best,
                "batches": rows,
            }

    if arguments.json:
        output.print_json({"machine": machine.describe(), "envs": results})
        return 0
    print(", ".join(f"{name} {value}" for name, value in machine.describe().items()), end="\n\n")
    for id, result in results.items():
        what = "training with PPO" if arguments.train else f"under {result['policy']}, with auto-reset"
        print(f"{id} {what}; quickest with {result['best_batch_size']:,} episodes")
        output.print_table(
            ["episodes", "steps/s", "steps/CPU-s", "compile s", "memory MB"],
            list(map(_cells, result["batches"])),
            left=(),
        )
    return 0


def _cells(row: dict[str, float]) -> list[str]:
    counts = (f"{row[name]:,.0f}" for name in ("batch_size", "steps_per_second", "steps_per_cpu_second"))
    return [*counts, f"{row['compile_seconds']:.1f}", f"{row['memory_bytes'] / 1e6:,.1f}"]
