"""`jaxcluster envs`"""

import argparse
import inspect
import math
from typing import Any

from jaxcluster.cli import output
from jaxcluster.cli.parsing import Parser, Settings, flag
from jaxcluster.core import registry
from jaxcluster.core.settings import declarations, plain_values


def configure(parser: Parser) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="ids or module:object (default: all)")


def _describe(settings: Any) -> dict[str, Any]:
    declared = declarations(settings)
    return {
        name: {
            "default": value,
            "low": declared[name].low,
            "high": declared[name].high,
            "help": declared[name].help,
        }
        for name, value in plain_values(settings).items()
    }


def _range(field: dict[str, Any]) -> str:
    unbounded = (field["low"], field["high"]) == (-math.inf, math.inf)
    return "" if unbounded else f"{field['low']:g}..{field['high']:g}"


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    settings.refuse_the_rest()
    with output.working():
        envs = {id: registry.make(id) for id in arguments.ids or registry.env_ids()}
    listing: dict[str, Any] = {
        id: {
            "summary": (inspect.getdoc(env) or "").partition("\n")[0],
            "max_steps": env.max_steps,
            "options": _describe(env),
            "params": _describe(env.default_params),
            "presets": list(env.presets),
            "baselines": list(env.baselines),
        }
        for id, env in envs.items()
    }
    if arguments.json:
        output.print_json({"envs": listing})
        return 0
    for id, entry in listing.items():
        print(f"{id}: {entry['summary']} At most {entry['max_steps']} steps.")
        print(f"baselines: {', '.join(entry['baselines'])}\npresets: {', '.join(entry['presets'])}")
        rows = [
            [flag(name), str(field["default"]), _range(field), field["help"]]
            for name, field in (entry["options"] | entry["params"]).items()
        ]
        output.print_table(["flag", "default", "range", "meaning"], rows, left=(0, 3))
    return 0
