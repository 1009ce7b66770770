import pytest

from jaxcluster.core.errors import UsageError
from jaxcluster.workloads import load_trace
from jaxcluster.workloads.traces.sacctmgr import Qos, load_qos
from jaxcluster.workloads.traces.sinfo import Node, load_nodes

NODES = (
    "NODELIST|PARTITION|GRES\nc1|cpu|(null)\ng[1-2]|gpu*|gpu:a100:4(S:0-1),shard:16\ng2|debug|gpu:4\ng3|gpu*|gpu:8\n"
)
QOS = """Name|Priority|MaxTRESPU|MaxJobsPU|MaxWall|GrpTRES
Normal|10|cpu=64,gres/gpu=16||1-00:00:00|
high|100||2||gres/gpu=8
"""


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file").write_text(text)
        return tmp_path / "file"

    return save


@pytest.mark.parametrize("text", [NODES, NODES.replace("|", "   "), "Thu Dec 31\n" + NODES.replace("|", ";").lower()])
def test_nodes(saved, text):
    nodes, notes = load_nodes(saved(text))
    gpu = frozenset(["gpu"])
    assert nodes == (Node(4, gpu, "a100"), Node(4, gpu | {"debug"}), Node(8, gpu))
    assert "3 with 16 GPUs in all, and 1 without" in notes[0]


@pytest.mark.parametrize("text", [QOS, QOS.replace("\n", "|\n"), QOS.replace("|", "\t")])
def test_qos(saved, text):
    found, notes = load_qos(saved(text), "gpu")
    assert found == {"normal": Qos(10, user_gpus=16, time=86400), "high": Qos(100, user_jobs=2, gpus=8)}
    assert notes == ["The list of QOS has settings that are not applied: 'cpu' in MaxTRESPU."]
    assert load_qos(saved(text), "cpu")[0]["normal"].user_gpus == 64


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NODES.partition("\n")[2], "has no header from sinfo.*Export with: sinfo"),
        ("PARTITION AVAIL NODELIST\ngpu up g1\n", "lacks columns of the sinfo format: GRES"),
        (NODES + "g4|gpu\n", "line 6.*has 2 fields"),
        (NODES + "g4|gpu|gpu:a100:4(S:0-\n", "line 6.*is not a list such as gpu:8"),
        (NODES + "g3|debug|gpu:2\n", "another number of GPUs"),
        (NODES + "g[4-9999999]|gpu|gpu:2\n", "is not a node"),
        ("NODELIST|GRES\nc1|(null)\n", "has no node with GPUs"),
        ("NODELIST|GRES\n", "has no rows"),
    ],
)
def test_nodes_that_are_refused(saved, text, message):
    with pytest.raises(UsageError, match=message):
        load_nodes(saved(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NODES, "has no header from sacctmgr"),
        ("  Name   Priority  MaxTRESPU\n------ ---------- ----------\nnormal 0 gres/gpu=+\n", "fixed-width"),
        (QOS + "low|soon||||\n", "line 4: Priority 'soon' is not a number"),
        (QOS + "low|1|16|||\n", "is not a list such as gres/gpu=16"),
        (QOS + "high|1||||\n", "other values in an earlier row"),
    ],
)
def test_qos_that_are_refused(saved, text, message):
    with pytest.raises(UsageError, match=message):
        load_qos(saved(text), "gpu")


def test_an_export_gives_each_jobs_qos_and_nodes(saved):
    rows = [("high", "9", "gres/gpu=8,node=2"), ("", "1.50K", "gres/gpu=8"), ("low", "", "gres/gpu=8")]
    lines = [f"{id}|5|5|9|COMPLETED|{'|'.join(row)}\n" for id, row in enumerate(rows)]
    trace = load_trace(saved("JobID|Submit|Start|ElapsedRaw|State|QOS|NNodes|AllocTRES\n" + "".join(lines)))
    assert trace.qos.tolist() == ["high", "", "low"] and str(trace.nodes.tolist()) == "[2.0, 1536.0, nan]"
