"""`jaxcluster evaluate`"""

import argparse
from pathlib import Path

from jaxcluster.cli import building, comparison, grid, output, watch
from jaxcluster.cli.parsing import Parser, Settings, count_or_all, flag, number
from jaxcluster.core import devices, files, machine
from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import EPISODES, SEED


def configure(parser: Parser) -> None:
    building.add_environment_flags(parser)
    building.add_policy_flags(parser, "compare with the first")
    parser.add_argument("--episodes", type=number, help=f"default {EPISODES.default}, or the environment's own number")
    parser.add_argument("--seed", type=number, default=SEED.default, help="default %(default)s")
    parser.add_argument("--devices", type=count_or_all, default=1, metavar="N|all", help="or CPU cores (default 1)")
    parser.add_argument(
        "--csv", type=Path, metavar="FILE", help="also write a row for each policy and episode or point"
    )
    parser.add_argument(
        "--grid",
        action="append",
        metavar="NAME=VALUES",
        help="a parameter or a policy's constant, at A,B,C or FIRST:LAST:COUNT; repeat it for more axes",
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    seed = SEED.cast("seed", arguments.seed)
    if arguments.grid and arguments.devices != 1:
        raise UsageError("--grid runs on one device; leave --devices out")
    devices.split_the_cpu(arguments.devices)
    machine.step_on_one_thread()
    with output.working():
        stored = None if arguments.id else building.trained_on(arguments.policy or [])
        env, params = building.environment(arguments.id, arguments.preset, settings, stored)
        episodes = env.evaluation_episodes if arguments.episodes is None else arguments.episodes
        episodes = EPISODES.cast("episodes", episodes)
        names = arguments.policy or list(env.baselines)
        policies = building.policies(names, env, arguments.greedy, arguments.network)
        axes = grid.read_axes(arguments.grid or [], env, params, policies)
        if twice := settings.given.intersection(map(flag, axes)):
            raise UsageError(f"{min(twice)} is set twice: it is in --grid too")
        if arguments.csv:
            files.prepare_output(arguments.csv)
        if axes:
            with watch.evaluating():
                report = grid.play(env, params, policies, axes, episodes, seed)
            if arguments.csv:
                grid.write_csv(arguments.csv, report)
        else:
            with watch.evaluating():
                results = comparison.play(env, params, policies, episodes, seed, arguments.devices)
            best = max(names, key=lambda name: (not policies[name].privileged, results[name]["return"].mean()))
            against = names[0] if arguments.policy else best
            report = comparison.report(env, params, policies, results, seed, against)
            if arguments.csv:
                comparison.write_csv(arguments.csv, results)

    (output.print_json if arguments.json else grid.print_report if axes else comparison.print_report)(report)
    return 0
