"""`Placement-v0` on Alibaba's lists: its speed, and its baselines and agents beside the published results."""

import argparse
import gzip
import json
import runpy
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxcluster
from jaxcluster.agents.policy import load_policy
from jaxcluster.core import machine
from jaxcluster.core.evaluation import episode_key, tile_of
from jaxcluster.core.trajectory import Player, advance, begin
from jaxcluster.testing.speed import Workload, stepping
from scripts.benchmarks import ROOT
from scripts.benchmarks.shared import agents, options
from scripts.benchmarks.shared.tables import Table, median, print_machine
from scripts.benchmarks.shared.turns import in_turns, take_turns

PLAIN = runpy.run_path(str(ROOT / "tests/envs/placement/plain_placement.py"))
LISTS = ("default", "cpu250", "gpushare100", "gpuspec33", "multigpu50")
SEEDS = 10


def on_list(folder: Path, name: str, nodes: Path | None = None) -> jaxcluster.Environment:
    return jaxcluster.make("Placement-v0", nodes=nodes or folder / "nodes.csv", pods=folder / f"pods_{name}.csv.gz")


def recorded(env: jaxcluster.Environment, policy: jaxcluster.Policy, episodes: int, seed: int) -> list[Any]:
    """For each episode of `evaluate`: its first observation, and each step's pod and `info`."""

    def play(index: jax.Array, params: Any) -> Any:
        def step(player: Player, number: jax.Array) -> tuple[Player, Any]:
            after, _ = advance(env, policy, key, number, player, params)
            return after, (player.timestep.observation.pod, after.timestep.info, player.timestep.done)

        key = episode_key(seed, index)
        first = begin(env, policy, key, params)
        return first.timestep.observation, jax.lax.scan(step, first, jnp.arange(env.max_steps, dtype=jnp.int32))[1]

    played = jax.device_get(jax.jit(jax.vmap(play, (0, None)))(np.arange(episodes, dtype=np.int32), env.default_params))
    each = [jax.tree.map(lambda leaf, at=at: leaf[at], played) for at in range(episodes)]
    return [(seen, *jax.tree.map(lambda leaf, over=over: leaf[~over], steps)) for seen, (*steps, over) in each]


def at_130(env: jaxcluster.Environment, policy: jaxcluster.Policy, seed: int) -> np.ndarray:
    """The published measure for each of ten episodes: the percentage allocated when demand is 130%."""
    return np.array(
        [
            PLAIN["by_demand"](info["arrived"], np.cumsum(info["allocated"]), seen.nodes.free.sum(dtype=int))[130]
            for seen, _, info in recorded(env, policy, SEEDS, seed)
        ]
    )


def spread(values: Any) -> str:
    return f"{np.mean(values):.2f} ± {np.std(values, ddof=1):.2f}"


def published(arguments: argparse.Namespace) -> None:
    """Reruns the published rows, ten seeds each, and adds our own policies."""
    names = arguments.lists
    rows: dict[str, list[str]] = {}
    for name in names:
        env = on_list(arguments.folder, name)
        theirs = json.loads(gzip.decompress((arguments.folder / f"{name}.json.gz").read_bytes()))["published_at_130"]
        for label, policy in {**env.baselines, "pretrained": load_policy("pretrained")}.items():
            rows.setdefault(f"`{label}`", []).append(spread(at_130(env, policy, arguments.seed)))
            if label in theirs:
                rows.setdefault(f"`{label}`, published", []).append(spread(theirs[label]))
    table = Table("policy", *(f"`{name}`" for name in names))
    for label, cells in rows.items():
        table.row(label, *cells)


def agent(arguments: argparse.Namespace) -> None:
    """Trains agents on the list `default`, and scores them on ten episodes that they have not met."""
    env = on_list(arguments.folder, "default")
    policies = {name: env.baselines[name] for name in ("fgd", "least_waste")} | agents.trained_agents(env, arguments)
    table = Table("policy", "allocated at 130%")
    for name, policy in policies.items():
        table.row(name, spread(at_130(env, policy, arguments.seed)))


def speed(arguments: argparse.Namespace) -> None:
    """Times `fgd` beside the plain NumPy simulator of the tests, and on ten times the nodes."""
    print_machine()
    env = on_list(arguments.folder, "default")
    policy, batch = env.baselines["fgd"], tile_of(env)
    ((seen, pods, info),) = recorded(env, policy, 1, 0)
    requests = np.stack(jax.tree.leaves(pods), axis=1).tolist()

    def in_numpy() -> int:
        plain = PLAIN["PlainFgd"](seen)
        np.testing.assert_array_equal([plain.place(*request) for request in requests], info["node"])
        return len(requests)

    ours = stepping(env, policy, env.default_params, batch, len(requests))
    (_, theirs), (_, rate) = take_turns(Workload(in_numpy).time_once, ours.time_once, turns=arguments.turns)

    header, *lines = (arguments.folder / "nodes.csv").read_text(encoding="utf-8").splitlines()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "nodes.csv").write_text("\n".join([header, *10 * lines]), encoding="utf-8")
        large = on_list(arguments.folder, "default", Path(scratch, "nodes.csv"))
    sizes = {"real": ours, "large": stepping(large, policy, large.default_params, tile_of(large), len(requests))}
    real, tenfold = (rates[1] for rates in in_turns(sizes, arguments.turns).values())

    table = Table(
        "pods per CPU-second", "plain NumPy's", "ratio", "cost of ten times the nodes", "compiling, s", left=0
    )
    ratios = median(rate / theirs, ".1f"), median(real / tenfold, ".1f")
    table.row(median(rate), median(theirs), *ratios, f"{ours.compile_seconds:.0f}")


def configure(parser: argparse.ArgumentParser) -> None:
    parts = parser.add_subparsers(required=True)
    by_name = {
        measure.__name__: options.add_part(parts, measure.__name__, measure) for measure in (speed, published, agent)
    }
    for part in by_name.values():
        part.add_argument(
            "folder", type=Path, help="with nodes.csv, and pods_NAME.csv.gz and NAME.json.gz for each list"
        )
    options.add_turns(by_name["speed"], 3)
    options.add_subset(by_name["published"], "--lists", LISTS)
    options.add_evaluation(by_name["published"])
    agents.add_options(by_name["agent"])


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    arguments.measure(arguments)
