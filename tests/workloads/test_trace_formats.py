"""What is particular to each format but sacct's, and `Trace` itself."""

import dataclasses
import gzip
import json

import numpy as np
import pytest

from jaxcluster.core.errors import UsageError
from jaxcluster.workloads import Trace, load_trace
from tests.workloads.logs import ORIGIN, assert_the_jobs, delimited, iso, philly, tables


def test_a_trace_from_lists_is_sorted_and_rebased():
    trace = Trace(submit=[1.7e9 + 0.5, 1.7e9, 1.7e9], duration=[1, 2, 3], size=[1, 0.5, 8], user=["a", "b", 7])
    assert (trace.submit.tolist(), trace.origin, trace.duration.tolist()) == ([0, 0, 0.5], 1.7e9, [2, 3, 1])
    assert (trace.id.tolist(), trace.user.tolist(), trace.partition.tolist()) == (list("231"), list("b7a"), [""] * 3)
    assert (len(trace), trace.rows, trace.skipped, set(trace.outcome)) == (3, 3, {}, {"unknown"})
    assert np.isnan([trace.limit, trace.wait]).all()
    later = dataclasses.replace(trace, submit=trace.submit + 10)
    assert (later.origin, later.id.tolist()) == (1.7e9 + 10, list("231"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"submit": [0, np.nan]}, r"submit\[1\] is nan"),
        ({"duration": [1, 0]}, r"duration\[1\] is 0"),
        ({"size": [np.inf, 1]}, r"size\[0\] is inf"),
        ({"limit": [1, -1]}, r"limit\[1\]"),
        ({"wait": [-1, 0]}, r"wait\[0\]"),
        ({"size": [1]}, "one length"),
        ({"size": ["1", "2"]}, "list of numbers"),
        ({"size": [[1], [1, 2]]}, "list of numbers"),
        ({"user": "ab"}, "list of strings"),
        ({"unit": "tpus"}, "unknown unit"),
        ({"submit": [], "duration": [], "size": []}, "at least one job"),
    ],
)
def test_a_trace_checks_its_arrays(change, words):
    with pytest.raises(UsageError, match=words):
        Trace(**{"submit": [0, 1], "duration": [1, 1], "size": [1, 1]} | change)


def test_one_huge_field_does_not_widen_the_others(load):
    trace = load("id,submit,duration,size\n" + "x" * 1_000_000 + ",0,1,1\n" + "a,1,1,1\n" * 999)
    assert (len(trace), len(trace.id[0]), trace.id.nbytes) == (1000, 1_000_000, 8000)


@pytest.mark.parametrize("format", [name for name in tables() if name != "tasks"])
def test_the_format_and_the_unit_can_be_given(format, save, load):
    save(delimited(tables()["tasks"]), "pai_task_table.csv")
    trace = load(delimited(tables()[format]), format=format.upper(), unit="cpu")
    assert (trace.format, trace.unit) == (format, "cpu")
    assert_the_jobs(trace, per_gpu=1 if format in ("csv", "swf") else 4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"format": "sact"}, "did you mean 'sacct'"),
        ({"unit": "gpus"}, "did you mean 'gpu'"),
        ({"unfinished": True}, "skip, keep"),
        ({"columns": 3}, "must be names"),
        ({"format": "swf", "columns": "a,b,c"}, "no columns to name"),
        ({"format": "swf"}, "no usable job"),
        ({"format": "philly"}, "not valid JSON"),
        ({"format": "helios"}, "no header with the columns of the helios format: submit_time"),
    ],
)
def test_wrong_options_are_named(options, words, refusal):
    assert words in refusal("submit,duration,size\n0,10,1\n", **options)


def test_other_tables_are_not_mistaken_for_a_format(refusal):
    wide = delimited([[f"column{n}" for n in range(20)], range(1, 21)])
    for text in (wide, wide.replace(",", " "), "just some words\n", "a,b,c,d,5,6\n"):
        assert "is in none of the formats" in refusal(text)
    unknown_size = refusal("job_id,submit_time,duration,cards\n1,0,10,1\n")
    assert "csv format: size." in unknown_size and "columns='size=NAME'" in unknown_size
    assert "records lack submitted_time, attempts" in refusal('[{"a": 1}]')
    assert "log of faults" in refusal('[{"event_type": "fault_start"}]')
    assert "2 nodes with 10 GPUs" in refusal("sn,cpu_milli,memory_mib,gpu,model\na,1,1,8,T4\nb,1,1,2,T4\n")


def test_the_optional_columns_of_a_plain_table(load):
    text = """Job ID,user,partition,submit,start,duration,size,limit,outcome
        a,al,big,100,130,1-00:00:01,0.5,"2 days, 0:00:00",timeout
        b,,,200,,60,1,unlimited,
        c,al,big,300,,,1,,PENDING
        d,al,big,400,86431,,2,3600,RUNNING"""
    trace = load(text, unfinished="keep")
    assert (trace.id.tolist(), trace.user.tolist()) == (["a", "b", "d"], ["al", "", "al"])
    assert (trace.outcome.tolist(), trace.skipped) == (["timeout", "unknown", "unknown"], {"never_started": 1})
    np.testing.assert_equal(trace.duration, [86401, 60, 100])
    np.testing.assert_equal([trace.limit, trace.wait], [[172800, np.nan, 3600], [30, np.nan, 86031]])
    assert load("5 10 2\n".replace(" ", ";"), columns="submit,duration,size").size.tolist() == [2]


def test_swf_fields(load):
    def job(id, submit=0, run=10, allocated=2, requested=4, status=1, rest="-1 -1 -1 -1 -1 -1 -1"):
        return f"{id} {submit} 7 {run} {allocated} -1 -1 {requested} 600 -1 {status} {rest}\n"

    text = "; MaxNodes: 16\n; MaxProcs: 64\n" + job(1, run=10.5, rest="3 -1 -1 9 2 -1 -1 extra")
    text += job(2, allocated=-1, status=0) + job(3, status=5) + job(4, status=-1) + "; a comment\n" + job(5, status=2)
    text += job(6, status=5, run=-1) + job(7, submit=-1) + job(8, run=-1) + job(9, run="x") + job(10, rest="")
    trace = load(text)
    assert (trace.unit, trace.capacity, trace.size.tolist(), trace.duration[0]) == ("cpu", 64, [2, 4, 2, 2], 10.5)
    assert trace.outcome.tolist() == ["completed", "failed", "cancelled", "unknown"]
    assert (trace.user[:2].tolist(), trace.partition[:2].tolist()) == (["3", ""], ["2", ""])
    assert (trace.limit[0], trace.wait[0]) == (600, 7)
    assert trace.skipped == {"malformed": 2, "step": 1, "no_submit": 1, "never_started": 1, "no_duration": 1}
    assert load(text.replace("MaxProcs: 64", "MaxProcs: -1").lower(), unit="gpu").capacity == 16


def test_philly_adds_up_attempts(load, refusal):
    def attempt(start, end, *gpus):
        times = ["None" if time is None else iso(time) for time in (start, end)]
        return {"start_time": times[0], "end_time": times[1], "detail": [{"gpus": ["g"] * count} for count in gpus]}

    made = [
        [attempt(None, None, 1), attempt(10, 20, 8, 4), attempt(50, 40, 1), attempt(100, 130, 1)],
        [attempt(10, 30, 2), attempt(100, None, 2)],
        [],
        [attempt(10, 20)],
        "none",
        [attempt(10, 20, 1) | {"end_time": "soon"}],
        [attempt(10, 20, 1) | {"detail": [{"gpus": 4}]}],
    ]
    records = [{"status": "Pass", "vc": "v", "submitted_time": iso(0), "attempts": attempts} for attempts in made]
    trace = load(json.dumps([*records, 5]))
    assert (trace.size[0], trace.duration[0], trace.wait[0], trace.partition[0]) == (12, 40, 10, "v")
    assert trace.skipped == {"malformed": 4, "never_started": 1, "no_resources": 1, "unfinished": 1}
    assert (trace.unfinished_seconds, trace.origin) == (2 * (20 + 30), ORIGIN)
    assert load("\n".join(map(json.dumps, records)), unfinished="keep").duration.tolist() == [40, 50]
    assert "counts only GPUs" in refusal(philly(), unit="cpu")


def test_a_pod_with_one_gpu_may_share_it(load, refusal):
    header = "num_gpu,gpu_milli,pod_phase,creation_time,deletion_time,scheduled_time\n"
    text = header + "1,460,Running,0,50,10\n2,1000,Failed,1,9,1\n1,1000,Pending,2,9,\n1,1000,Running,3,,20\n"
    trace = load(text)
    assert (trace.size.tolist(), trace.duration.tolist()) == ([0.46, 2], [40, 8])
    assert (trace.skipped, trace.unfinished_seconds) == ({"never_started": 1, "unfinished": 1}, 30)
    assert "cpu_milli" in refusal(text, unit="cpu")
    assert "creation_time, scheduled_time, deletion_time" in refusal("name,cpu_milli,num_gpu,gpu_milli\na,1,1,1\n")


PAI_JOBS = """a,i,u,Terminated,100.0,500.0
b,i,u,Running,200.0,
c,i,u,Failed,300.0,
d,i,u,Waiting,400.0,
e,i,u,Failed,400.0,450.0
"""
PAI_TASKS = """a,ps,1.0,Terminated,120.0,500.0,600.0,29.3,,
b,worker,1.0,Running,250.0,,400.0,29.3,100.0,T4
a,worker,3.0,Terminated,150.0,490.0,400.0,29.3,25.0,T4
c,worker,1.0,Failed,310.0,,400.0,29.3,100.0,T4
e,worker,1.0,Failed,410.0,450.0,400.0,29.3,all,T4
"""


def test_alibaba_2020_joins_its_two_tables(save):
    jobs = save(PAI_JOBS, "march_job.csv")
    with pytest.raises(UsageError, match=r"put pai_task_table\.csv, unpacked, beside it"):
        load_trace(jobs)
    tasks = save(gzip.compress(PAI_TASKS.encode()), "march_task.csv.gz")
    trace = load_trace(jobs, unfinished="keep")
    assert (trace.size.tolist(), trace.duration.tolist(), trace.wait.tolist()) == ([0.75, 1], [380, 250], [20, 50])
    assert trace.skipped == {"malformed": 1, "never_started": 1, "unfinished": 1}  # c failed, at a time unknown
    assert "march_task.csv.gz" in trace.notes[1]
    with pytest.raises(UsageError, match="give the job table"):
        load_trace(tasks)

    save("job_name,inst_id,user,status,start_time,end_time\n" + PAI_JOBS, jobs.name)
    save(
        "job_name,task_name,inst_num,status,start_time,end_time,plan_cpu,plan_mem,plan_gpu,gpu_type\n" + PAI_TASKS,
        tasks.name,
    )
    assert load_trace(jobs).size.tolist() == [0.75]
    save(PAI_TASKS.upper(), tasks.name)
    with pytest.raises(UsageError, match="shares no job name"):
        load_trace(jobs)
