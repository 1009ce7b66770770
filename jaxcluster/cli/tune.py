"""`jaxcluster tune`"""

import argparse

from jaxcluster.analysis import tuning
from jaxcluster.cli import building, output, watch
from jaxcluster.cli.parsing import Parser, Settings, number
from jaxcluster.core import machine


def configure(parser: Parser) -> None:
    building.add_id_and_preset(parser)
    parser.add_argument("--policy", required=True, metavar="NAME", help="a baseline or a module:object, with constants")
    parser.add_argument("--constants", nargs="+", metavar="NAME", help="those to search (default: all)")
    parser.add_argument("--metric", default="return", help="what to search for (default %(default)s)")
    parser.add_argument("--goal", default=tuning.GOAL.default, metavar="max|min", help="default %(default)s")
    parser.add_argument("--episodes", type=number, help="for the final scores (default: as for evaluate)")
    parser.add_argument("--seed", type=number, default=0, help="default %(default)s")
    for name, declared in (("--rounds", tuning.ROUNDS), ("--population", tuning.POPULATION)):
        parser.add_argument(name, type=number, default=declared.default, help=f"{declared.help} (default %(default)s)")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    machine.step_on_one_thread()
    named = ("metric", "goal", "episodes", "seed", "rounds", "population")
    search = {name: getattr(arguments, name) for name in named}
    constants = arguments.constants and [name.replace("-", "_") for name in arguments.constants]
    with output.working():
        env, params = building.environment(arguments.id, arguments.preset, settings)
        with watch.evaluating():
            result = tuning.tune(env, arguments.policy, params, constants=constants, log=output.note, **search)
    if arguments.json:
        output.print_json(result.to_dict())
    else:
        output.print_tables(result.tables())
    return 0
