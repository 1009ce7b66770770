import re

import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.workloads.placement.lists import read_nodes, read_pods

NODES = "sn,cpu_milli,memory_mib,gpu,model\na,32000,131072,2,T4\nb,96000,393216,4,G2\nc,64000,262144,0,\n"
PODS = """name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos
p0,4000,15258,1,220,,LS
p1,12000,24576,1,1000,T4|G2|T4,BE
p2,8000,30517,0,0,,LS
p3,16000,65536,2,1000,G2,LS
p4,4000,15258,1,220,,LS
"""


@pytest.fixture
def make(tmp_path):
    def make(nodes=NODES, pods=PODS, **options):
        for name, text in (("nodes", nodes), ("pods", pods)):
            (tmp_path / f"{name}.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return jaxcluster.make("Placement-v0", nodes=tmp_path / "nodes.csv", pods=tmp_path / "pods.csv", **options)

    return make


def test_the_lists_are_read_and_the_observation_has_their_sizes(make):
    env = make()
    pods = read_pods(env.pods, read_nodes(env.nodes))
    assert (pods.gpus * pods.share).tolist() == [220, 1000, 0, 2000, 220]
    assert (pods.models & 3).tolist() == [3, 3, 3, 1, 3]
    assert (env.num_nodes, env.notes, list(env.presets), env.dials) == (3, (), ["default"], ())
    assert env.observation_space.contains(jax.jit(env.reset)(jax.random.key(0), env.default_params)[1].observation)


def test_each_listed_pod_arrives_once_before_any_is_repeated_and_a_long_list_is_cut(make):
    def arrivals(env):
        play = jax.vmap(lambda key: jaxcluster.rollout(env, env.baselines["best_fit"], key))
        episodes = jax.jit(play)(jax.random.split(jax.random.key(0), 64))
        assert episodes.terminated[:, -1].all()
        return np.asarray(episodes.info["arrived"])

    arrived = arrivals(make())
    assert (np.sort(arrived[:, :5]) == [0, 220, 220, 1000, 2000]).all() and len(np.unique(arrived[:, :5], axis=0)) > 20
    assert (abs(arrived.sum(1) - 7800) <= 1000).all()
    assert arrivals(make(demand=0.5)).sum(1).max() <= 3000


def spreadsheet(text, delimiter):
    rows = [delimiter.join(f'"{cell}"' for cell in row.split(",")) for row in text.splitlines()]
    return "\r\n".join(["Exported list", *rows, delimiter * 4, ""])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: spreadsheet(text, ",").encode("utf-8-sig"),
        lambda text: text.replace(",", ";").replace("000;", "000,0;").encode("cp1252"),
        lambda text: spreadsheet(text, "\t").encode("utf-16"),
    ],
)
def test_a_spreadsheet_s_copy_gives_the_same_tables(make, save):
    clean = make().default_params
    jax.tree.map(np.testing.assert_array_equal, make(save(NODES), save(PODS)).default_params, clean)


def test_pods_that_can_never_be_placed_are_counted_with_their_first_line(make):
    env = make(pods=PODS + "big,999000,1,1,1000,,\nodd,1,1,1,1000,H900,\nwide,1,1,8,1000,,\nTotal,9,9,9,9,,\n")
    for note, pattern in zip(
        env.notes, ["totals.*: 1.* line 10 ", "'H900': 1.* line 8 ", "no node.*: 3.* line 7 "], strict=True
    ):
        assert re.search(pattern, note)
    assert env.default_params.workload.totals[-1] == 8


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"pods": PODS + "p,-1,1,1,500,,\nq,-2,1,1,500,,\n"}, r"line 7: cpu_milli '-1' is negative \(2 rows"),
        ({"pods": PODS + "p,1,1,2,500,,\nq,-2,1,1,500,,\n"}, r"line 7: gpu_milli '500' .* \(2 rows"),
        ({"pods": PODS + "p,1,,1,500,,\n"}, "line 7: memory_mib is missing"),
        ({"pods": PODS + "p,1,lots,1,500,,\n"}, "line 7: memory_mib 'lots' is not a number"),
        ({"pods": PODS + "p,1,1,0.5,500,,\n"}, "line 7: num_gpu '0.5' is not a whole number"),
        ({"pods": PODS + "p,1,1,2,500,,\n"}, "line 7: gpu_milli '500' must be 1000 for a pod with several"),
        ({"pods": PODS + "p,1,1,1,1500,,\n"}, "line 7: gpu_milli '1500' must be from 1 to 1000"),
        ({"pods": PODS + "p,1,1,0,500,,\n"}, "line 7: gpu_milli '500' must be 0"),
        ({"pods": PODS + "p,1,1,17,1000,,\n"}, "line 7: num_gpu '17' is over the limit of 16"),
        ({"pods": PODS + 'p,"32,000",1,1,500,,\n'}, "line 7: cpu_milli '32,000' may be 32000 or"),
        ({"pods": PODS + "p,1\n"}, "line 7"),
        ({"pods": PODS.replace("gpu_milli", "part")}, "lacks columns of the pod list format: gpu_milli"),
        ({"pods": "name,cpu_milli,memory_mib,num_gpu,gpu_milli\np,1,1,0,0\n"}, "no pod that asks for a GPU"),
        ({"pods": PODS.partition("\n")[0]}, "has 0 rows"),
        ({"pods": "hello\n"}, "no header with the columns cpu_milli, memory_mib, num_gpu, gpu_milli"),
        ({"nodes": NODES + "d,1,1,17,T4\n"}, "line 5: gpu '17' is over the limit of 16"),
        ({"nodes": NODES + "".join(f"n,1,1,1,M{i}\n" for i in range(30))}, "32 GPU models, and the limit is 31"),
        ({"nodes": NODES + "".join(f"n,{i},1,1,T4\n" for i in range(1022))}, "1,025 distinct nodes"),
        ({"nodes": "sn,cpu_milli,memory_mib,gpu\na,1,1,0\n"}, "no node with a GPU"),
        ({"nodes": PODS}, "lacks columns of the node list format: gpu"),
        ({"num_nodes": 7}, "num_nodes is 7, but the node list has 3"),
    ],
)
def test_a_wrong_list_is_refused_with_its_cause(make, files, message):
    with pytest.raises(ValueError, match=message):
        make(**files)
