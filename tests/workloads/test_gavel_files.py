import json

import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.errors import UsageError
from jaxcluster.workloads import GavelTrace, Throughputs, load_gavel_throughputs, load_gavel_trace
from jaxcluster.workloads.synthetic_throughputs import synthetic_throughputs

TEN = "Net (batch size 8)\trun it\there\t--steps\t1\t500\t2\t5\t-1.0\t30.5\nGan\trun\there\t-n\t0\t70\t1\t1\t2\t4\n"
SEVEN = "Net (batch size 8)\trun it\t--steps\t1\t500\t30.5\t2\nGan\trun\t-n\t0\t70\t4.000\t1\n"
NET, GAN = "('Net (batch size 8)', 2)", "('Gan', 1)"
TABLE = {
    "new": {NET: {"null": 8}, GAN: {"null": 3.0, NET: [1.5, 2.5]}},
    "new_unconsolidated": {NET: {"null": 1}},
    "old": {GAN: {"null": 1.0, GAN: [0.5, 0.5]}},
}


@pytest.fixture
def write(tmp_path):
    def write(content, name="file"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("text", "weight"),
    [
        (TEN, 5),
        (SEVEN, 1),
        ("\ufeff" + TEN.replace("\n", "\r\n\r\n"), 5),
        (SEVEN.replace(" ", "\xa0").replace("500", '"500"'), 1),
    ],
)
def test_both_layouts(write, text, weight):
    jobs = load_gavel_trace(write(text))
    rows = zip(jobs.model, jobs.steps, jobs.size, jobs.weight, jobs.submit, strict=True)
    assert list(rows) == [("Gan", 70, 1, 1, 4), ("Net (batch size 8)", 500, 2, weight, 30.5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "has no jobs"),
        (TEN.replace("Gan", ""), "line 2: the model's name"),
        (TEN.replace("\t", ","), "line 1: it has 1 tab-separated"),
        (TEN + SEVEN, "line 3: it has 7 .* the first has 10"),
        (TEN.replace("500", "1,500"), r"line 1: the number of steps \(column 6\) .* '1,500'"),
        (SEVEN.replace("4.000", "nan"), "line 2: the arrival"),
        (SEVEN.replace("\t2\n", "\t0\n"), "the number of GPUs"),
        (TEN.replace("Gan", "Total"), "line 2: it is a row of totals"),
        (TEN.encode("utf-16-le"), "no byte-order mark"),
    ],
)
def test_bad_traces(write, content, message):
    with pytest.raises(UsageError, match=message):
        load_gavel_trace(write(content))


def test_throughputs(write):
    table = load_gavel_throughputs(write(json.dumps(TABLE)))
    assert (table.gpu_types, table.model.tolist()) == (("new", "old"), ["Gan", "Net (batch size 8)"])
    assert table.alone.tolist() == [[3, 8], [1, 0]]
    assert table.paired.tolist() == [[[0, 1.5], [2.5, 0]], [[0.5, 0], [0, 0]]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEN, "is not JSON"),
        ("[]", "must be a JSON object"),
        ('{"v100": 300}', "v100 must be a JSON object"),
        ("{}", "between 1 and 1,024 job types"),
        ('{"a": {"Gan": {}}}', "a job type looks like"),
        (json.dumps({"a": {GAN: {}}}), '"null" must be'),
        (json.dumps({"a": {GAN: {"null": float("nan")}}}), "not nan"),
        (json.dumps({"a": {GAN: {"null": 1, NET: [1, 1]}}}), "a job type of the file"),
        (json.dumps({"a": {GAN: {"null": 1, GAN: [1, -1]}}}), "not -1"),
    ],
)
def test_bad_throughputs(write, content, message):
    with pytest.raises(UsageError, match=message):
        load_gavel_throughputs(write(content))


def test_bad_paths_and_arrays(tmp_path):
    for build, message in [
        (lambda: load_gavel_trace(tmp_path / "absent"), "cannot read the trace"),
        (lambda: load_gavel_throughputs(3), "must be a path"),
        (lambda: GavelTrace(["a"], [1, 2], [1], [1], [0]), "one length"),
        (lambda: GavelTrace(["a"], [1], [1], [0], [0]), "entry of weight"),
        (lambda: Throughputs(["x"], ["a"], [1], [[1, 2]]), "shape"),
        (lambda: Throughputs(["x"], ["a"], [1], [[-1]]), "entry of alone"),
        (lambda: Throughputs(["x"], ["a", "a"], [1, 1], [[1, 2]]), "twice"),
    ]:
        with pytest.raises(UsageError, match=message):
            build()


def test_a_changed_file_makes_another_environment(write):
    files = {"throughputs": write(json.dumps(TABLE), "table"), "trace": write(TEN), "max_steps": 9}
    first = jaxcluster.make("Fleet-v0", **files)
    assert first == jaxcluster.make("Fleet-v0", **files)
    write(TEN.replace("500", "501"))
    assert first != jaxcluster.make("Fleet-v0", **files)


@pytest.mark.reference
def test_gavels_own_files(reference_data):
    folder = reference_data / "data" / "gavel"
    table = load_gavel_throughputs(folder / "simulation_throughputs.json")
    single = table.size == 1
    assert table.alone.shape == (3, 83) and (table.alone.argmax(0) == table.gpu_types.index("p100")).sum() == 20
    assert (table.paired[:, single][:, :, single] == 0).sum((1, 2)).tolist() == [87, 20, 40]
    for name, jobs, skipped in [
        ("physical_cluster/max_min_fairness", 96, 0),
        ("msr/6214e9", 2000, 15),
        ("msr/0e4a51", 1181, 197),
    ]:
        trace = folder / "traces" / f"{name}.trace"
        env = jaxcluster.make("Fleet-v0", gpus="v100=8,k80=8,p100=8", throughputs=table, trace=trace)
        assert (env.num_jobs, sum(env.skipped.values())) == (jobs - skipped, skipped)
        assert env.gpu_types == ("k80", "p100", "v100")


def test_the_synthetic_table_has_the_spread_of_the_measured_one():
    table = synthetic_throughputs(3)
    speed_up, single = table.alone[2] / table.alone[0], table.size == 1
    assert 0.6 < speed_up.min() < 0.7 and 13 < speed_up.max() < 15
    assert 0.15 < (table.alone.argmax(0) == 1).mean() < 0.35
    assert table.alone.min() >= 0.35 and 500 < table.alone.max() < 1500
    kept = table.paired[:, single][:, :, single] / table.alone[:, single, None]
    assert 0.03 < (kept == 0).mean() < 0.13 and 0.45 < np.median(kept) < 0.65 and kept.max() <= 1
    assert not table.paired[:, ~single].any()
