"""`jaxcluster render`"""

import argparse
from pathlib import Path

from jaxcluster.analysis.policies import trained_on
from jaxcluster.analysis.results import heading
from jaxcluster.cli import building, output, watch
from jaxcluster.cli.parsing import Parser, Settings, number
from jaxcluster.core import machine
from jaxcluster.core.evaluation import SEED
from jaxcluster.viz.render import render


def configure(parser: Parser) -> None:
    building.add_environment_flags(parser)
    building.add_policy_flags(parser, "draw them side by side")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="ending in .svg, .png or .gif")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    parser.add_argument("--seed", type=number, default=SEED.default, help="as for evaluate (default %(default)s)")
    parser.add_argument("--episode", type=number, default=0, metavar="N", help="which of that seed's (default 0)")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    machine.step_on_one_thread()
    with output.working():
        stored = None if arguments.id else trained_on(arguments.policy or [])
        env, params = building.environment(arguments.id, arguments.preset, settings, stored)
        with watch.watched():
            played = render(
                env,
                arguments.policy,
                arguments.seed,
                arguments.episode,
                params,
                out=arguments.out,
                overwrite=arguments.overwrite,
                title=f"{env.id}, preset {arguments.preset}" if arguments.preset else None,
                greedy=arguments.greedy,
                network=building.network(arguments.network, env),
                log=output.note,
            ).scores
    if arguments.json:
        where = heading(env, params, 1, arguments.seed)
        output.print_json({"out": str(arguments.out), **where, "episode": int(arguments.episode), "policies": played})
        return 0
    rows = [[name, output.value(row["return"]), f"{row['length']:,}"] for name, row in played.items()]
    output.print_table(["policy", "return", "steps"], rows)
    print(f"The picture is in {arguments.out}")
    return 0
