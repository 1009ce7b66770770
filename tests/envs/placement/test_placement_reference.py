"""The baselines against the published runs of Weng et al., pod for pod in their order."""

import dataclasses
import functools
import gzip
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.lineup import lineup
from jaxcluster.core.settings import carried
from jaxcluster.core.trajectory import begin, play_step
from jaxcluster.dynamics.arrays import row, take
from jaxcluster.envs.placement import fragmentation, nodes
from jaxcluster.envs.placement.env import PlacementEnv
from jaxcluster.envs.placement.types import ListedParams, Pod
from jaxcluster.workloads.placement.lists import read_nodes, read_pods
from tests.envs.placement.plain_placement import by_demand

pytestmark = pytest.mark.reference

LISTS = ("default", "cpu250", "gpushare100", "gpuspec33", "multigpu50")
SIMPLER = ("dot_product", "clustering", "packing", "best_fit")
CAPACITY, LONGEST = 6_212_000, 2**15


class Ordered(ListedParams):
    pods: Pod = carried()
    length: int = carried()


@dataclasses.dataclass(frozen=True, kw_only=True)
class InOrder(PlacementEnv):
    """Pods and nodes come in the order of the parameters."""

    def _node_order(self, key, params):
        return params.cluster.kind

    def _arrival(self, state, params):
        return state.arrivals.replace(pod=row(params.pods, state.t), ended=state.t >= params.length)


@pytest.fixture(autouse=True)
def any_params(monkeypatch):
    monkeypatch.setattr("jaxcluster.envs.placement.env.require_own_params", lambda params, own: None)


def play(env, policy, params):
    """What each arrival asked for and got, and the fragmentation after it."""

    def on_node(seen, index):
        return fragmentation.fragmented(seen.mix, nodes.at(seen.nodes, index[None]))[0]

    def step(carry):
        index, player, by_node, log = carry
        player, _ = play_step(env, policy, jax.random.key(0), index, player, params)
        info, seen = player.timestep.info, player.timestep.observation
        node = jnp.maximum(info["node"], 0)
        now = on_node(seen, node)
        entry = jnp.stack([info["arrived"], info["allocated"], now - take(by_node, node), info["illegal_action"]])
        return index + 1, player, by_node.at[node].set(now), log.at[index].set(entry)

    player = begin(env, policy, jax.random.key(0), params)
    first = fragmentation.fragmented(player.timestep.observation.mix, player.timestep.observation.nodes)
    start = (jnp.int32(0), player, first, jnp.zeros((LONGEST, 4)))
    return first, jax.lax.while_loop(lambda carry: ~carry[1].timestep.done, step, start)[3]


@pytest.fixture(scope="module", params=LISTS)
def published(request, reference_data):
    """The list's name, its environment, and each recorded run with the parameters that repeat its orders."""
    folder = reference_data / "reference" / "placement"
    record = json.loads(gzip.decompress((folder / f"{request.param}.json.gz").read_bytes()))
    env = InOrder(nodes=folder / "nodes.csv", pods=folder / record["pod_list"], max_steps=LONGEST)
    own, listed = env.default_params, read_pods(env.pods, read_nodes(env.nodes))
    shapes = own.workload.mix.shapes
    shape = {key: at for at, key in enumerate(zip(shapes.cpu, shapes.gpus, shapes.share, strict=True))}
    columns = [listed.cpu, listed.memory, listed.gpus, listed.share, listed.models]
    pods = Pod(*columns, np.array([shape[key] for key in zip(listed.cpu, listed.gpus, listed.share, strict=True)]))

    def params_of(run):
        order = np.resize(run["pods"], LONGEST)
        return Ordered(
            cluster=own.cluster.replace(kind=own.cluster.kind[run["nodes"]]),
            workload=own.workload,
            pods=jax.tree.map(lambda column: column[order].astype(np.int32), pods),
            length=np.int32(len(run["pods"])),
        )

    return request.param, env, [(run, params_of(run)) for run in record["runs"]]


def curves(env, policy, runs, compiled=None):
    compiled = compiled or jax.jit(lambda params: play(env, policy, params))
    for run, params in runs:
        first, log = (np.asarray(part, float) for part in compiled(params))
        arrived, allocated, fragmented, illegal = log[: len(run["pods"])].T
        assert not illegal.any()
        totals = np.cumsum(allocated), first.sum() + np.cumsum(fragmented)
        yield run, *(by_demand(arrived, total, CAPACITY) for total in totals)


def test_fgd_gives_the_published_rows(published):
    name, env, runs = published
    margin = 0.011 if name == "default" else 0.3
    for run, allocated, fragmented in curves(env, env.baselines["fgd"], runs):
        np.testing.assert_allclose(allocated, run["allocated"]["fgd"], rtol=0, atol=margin)
        np.testing.assert_allclose(fragmented, run["fragmented"]["fgd"], rtol=0, atol=margin)


def test_the_simpler_baselines_give_the_published_rows(published):
    _, env, runs = published
    compiled = jax.jit(lambda policy, params: play(env, policy, params))
    for name, policy in lineup({name: env.baselines[name] for name in SIMPLER}).items():
        for run, allocated, _ in curves(env, policy, runs, functools.partial(compiled, policy)):
            np.testing.assert_allclose(allocated, run["allocated"][name], rtol=0, atol=0.011, err_msg=name)


def test_with_our_own_random_numbers_ten_episodes_come_near_the_published_mean(reference_data):
    folder = reference_data / "reference" / "placement"
    record = json.loads(gzip.decompress((folder / "default.json.gz").read_bytes()))
    env = jaxcluster.make("Placement-v0", nodes=folder / "nodes.csv", pods=folder / record["pod_list"])
    assert env.notes == ()
    mix = env.default_params.workload.mix
    assert (len(mix.weights), mix.weights.sum(), mix.weights[0]) == (35, 7766, 1047)
    for name, rows in record["published_at_130"].items():
        ours = jaxcluster.evaluate(env, env.baselines[name], episodes=10, seed=1)
        assert abs(100 * ours.metrics["allocation_rate"].mean() - np.mean(rows)) < 1.4 * np.std(rows, ddof=1), name
