"""`jaxcluster evaluate`"""

import argparse
from pathlib import Path

from jaxcluster.analysis.comparison import Comparison, compare
from jaxcluster.analysis.grid import Grid, evaluate_grid
from jaxcluster.analysis.policies import trained_on
from jaxcluster.cli import building, grid, output, watch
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
        help="a parameter, a dial or a policy's constant, at A,B,C or FIRST:LAST:COUNT; repeat it for more axes",
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.grid and arguments.devices != 1:
        raise UsageError("--grid runs on one device; leave --devices out")
    axes = grid.read_axes(arguments.grid or [])
    if twice := settings.given.intersection(map(flag, axes)):
        raise UsageError(f"{min(twice)} is set twice: it is in --grid too")
    devices.split_the_cpu(arguments.devices)
    machine.step_on_one_thread()
    result: Comparison | Grid
    with output.working():
        stored = None if arguments.id else trained_on(arguments.policy or [])
        env, params = building.environment(arguments.id, arguments.preset, settings, stored)
        where = arguments.episodes, arguments.seed, params
        how = {"greedy": arguments.greedy, "network": building.network(arguments.network, env), "log": output.note}
        if arguments.csv:
            files.prepare_output(arguments.csv)
        with watch.evaluating():
            if axes:
                result = evaluate_grid(env, arguments.policy, axes, *where, **how)
            else:
                result = compare(env, arguments.policy, *where, devices=arguments.devices, **how)
        if arguments.csv:
            result.write_csv(arguments.csv)
    if arguments.json:
        output.print_json(result.to_dict())
    else:
        output.print_tables(
            result.tables(output.console().width) if isinstance(result, Comparison) else result.tables()
        )
    return 0
