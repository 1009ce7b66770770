"""`jaxcluster bench`"""

import argparse
import copy
from typing import Any

from jaxcluster.cli import building, output
from jaxcluster.cli.parsing import Parser, Settings, number
from jaxcluster.core import machine, registry
from jaxcluster.core.errors import UsageError
from jaxcluster.core.settings import Declaration
from jaxcluster.testing import speed

_BATCH = Declaration(1, low=1, high=2**30, static=True)


def configure(parser: Parser) -> None:
    building.add_preset_and_network(parser)
    parser.add_argument("ids", nargs="*", metavar="ID", help=f"ids or module:object (default {registry.DEFAULT_ID})")
    parser.add_argument("--policy", metavar="NAME_OR_RUN", help="chooses the actions (default: trust, or else random)")
    parser.add_argument(
        "--batch-sizes",
        type=number,
        nargs="+",
        default=speed.BATCH_SIZES,
        metavar="N",
        help="default %(default)s",
    )
    parser.add_argument("--seconds", type=float, default=2.0, help="timed for each size (default %(default)s)")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    sizes = [_BATCH.cast("a batch size", size) for size in arguments.batch_sizes]
    if not 0 < arguments.seconds <= 3600:
        raise UsageError(f"--seconds must be above 0 and at most 3,600, not {arguments.seconds}")
    machine.step_on_one_thread()
    results: dict[str, Any] = {}
    with output.working():
        cases = []
        for id in arguments.ids or [registry.DEFAULT_ID]:
            env, params = building.environment(id, arguments.preset, copy.deepcopy(settings))
            name = arguments.policy or ("trust" if "trust" in env.baselines else "random")
            policy = building.policies([name], env, network_name=arguments.network)[name]
            speed.require_room(env, policy, params, max(sizes))
            cases.append((id, name, (env, policy, params)))
        for id, name, case in cases:
            rows = []
            for size in sizes:
                output.note(f"timing {id} with {size:,} episodes")
                rows.append(speed.stepping(*case, size).figures(arguments.seconds) | {"batch_size": size})
            best = max(rows, key=lambda row: row["steps_per_second"])["batch_size"]
            results[id] = {"policy": name, "best_batch_size": best, "batches": rows}

    if arguments.json:
        output.print_json({"machine": machine.describe(), "envs": results})
        return 0
    print(", ".join(f"{name} {value}" for name, value in machine.describe().items()), end="\n\n")
    for id, result in results.items():
        print(f"{id} under {result['policy']}, with auto-reset; quickest with {result['best_batch_size']:,} episodes")
        output.print_table(
            ["episodes", "steps/s", "steps/CPU-s", "compile s", "memory MB"],
            list(map(_cells, result["batches"])),
            left=(),
        )
    return 0


def _cells(row: dict[str, float]) -> list[str]:
    counts = (f"{row[name]:,.0f}" for name in ("batch_size", "steps_per_second", "steps_per_cpu_second"))
    return [*counts, f"{row['compile_seconds']:.1f}", f"{row['memory_bytes'] / 1e6:,.1f}"]
