"""`jaxcluster render`"""

import argparse
import dataclasses
from pathlib import Path

from jaxcluster.cli import building, comparison, output, watch
from jaxcluster.cli.parsing import Parser, Settings, number
from jaxcluster.core import files, machine, metrics
from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import EPISODES, SEED
from jaxcluster.viz import render
from jaxcluster.viz.episode import Match

_EPISODE = dataclasses.replace(EPISODES, default=0, low=0, high=EPISODES.high - 1)


def configure(parser: Parser) -> None:
    building.add_environment_flags(parser)
    building.add_policy_flags(parser, "draw them side by side")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="ending in .svg, .png or .gif")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    parser.add_argument("--seed", type=number, default=SEED.default, help="as for evaluate (default %(default)s)")
    parser.add_argument("--episode", type=number, default=0, metavar="N", help="which of that seed's (default 0)")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    seed, episode = SEED.cast("seed", arguments.seed), _EPISODE.cast("episode", arguments.episode)
    render.require_drawable(arguments.out)
    if not arguments.overwrite:
        files.require_new(arguments.out)
    machine.step_on_one_thread()
    with output.working():
        stored = None if arguments.id else building.trained_on(arguments.policy or [])
        env, params = building.environment(arguments.id, arguments.preset, settings, stored)
        match = Match(env.episodic(own_reward=True), params, seed, episode)
        picture, names = render.picture_of(match.env), dict.fromkeys(arguments.policy or env.baselines)
        if len(names) > render.MOST_POLICIES:
            raise UsageError(f"a picture has room for {render.MOST_POLICIES} policies, not {len(names)}")
        policies = building.policies(names, env, arguments.greedy, arguments.network)
        files.prepare_output(arguments.out)
        pictures = {}
        for name, policy in policies.items():
            output.note(f"playing {name}")
            with watch.watched():
                pictures[name] = picture(match, policy)
        preset = f", preset {arguments.preset}" if arguments.preset else ""
        render.write(arguments.out, pictures, f"{env.id}{preset}, episode {episode} of seed {seed}")

    played = {name: one.episode.columns() for name, one in pictures.items()}
    if cut := [name for name, row in played.items() if row.get(metrics.UNFINISHED)]:
        output.note(f"warning: {', '.join(cut)} left jobs unfinished; {metrics.CHARGED}")
    if arguments.json:
        heading = comparison.heading(env, params, 1, seed)
        output.print_json({"out": str(arguments.out), **heading, "episode": episode, "policies": played})
        return 0
    rows = [[name, output.value(row["return"]), f"{row['length']:,}"] for name, row in played.items()]
    output.print_table(["policy", "return", "steps"], rows)
    print(f"The picture is in {arguments.out}")
    return 0
