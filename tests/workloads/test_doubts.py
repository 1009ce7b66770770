"""Logs that are easy to misread: each gives the right jobs, and a note on whatever was skipped or guessed at."""

import dataclasses
import json

import numpy as np
import pytest

from jaxcluster.core.errors import UsageError
from jaxcluster.workloads import load_trace
from tests.workloads.logs import ORIGIN, SACCT
from tests.workloads.test_sacct import RUNNING, export

SHORT = "JobID|Submit|Start|Elapsed|State"


def test_a_pipe_belongs_to_the_free_text_that_leaves_the_other_columns_sound(load):
    header = "AllocTRES|Constraints|Elapsed|Group|JobID|JobName|Start|State|Submit|User|SubmitLine"
    texts = [("a40|l40", "x", "run"), ("", "x|y", "run"), ("", "x", "a | b || c"), ("[a|b|c]", "1|2", "a|b c")]
    rows = [dict(zip(("Constraints", "JobName", "SubmitLine"), row, strict=True), Group="lab") for row in texts]
    trace = load(export(*rows, header=header))
    assert (trace.id.tolist(), set(trace.user), set(trace.duration), trace.notes) == (list("1234"), {"al"}, {100}, ())


def test_a_pipe_that_leaves_a_used_column_open_is_malformed(load):
    rows = [{"Comment": ""}, {"JobName": "a|b", "Comment": "c"}]
    assert load(export(*rows, header=f"{SHORT}|AllocTRES|JobName|User|Comment")).skipped == {"malformed": 1}
    assert load(export(*rows, header=f"{SHORT}|AllocTRES|JobName|Comment|User")).user.tolist() == ["al", "al"]


@pytest.mark.parametrize(
    ("row", "skipped", "words"),
    [
        ({"AllocTRES": "cpu=1,gres/shard:l40=3,gres/shard=3"}, "no_resources", "gres/shard"),
        ({"AllocTRES": "cpu=1,gres/mps=50"}, "no_resources", "gres/mps"),
        ({"AllocTRES": "gres/gpu:1g.10gb=1,gres/gpu=1"}, None, "MIG slices (1, with 50% of the GPU time)"),
        ({"AllocTRES": "gres/gpu:a100_3g.39gb=1"}, None, "MIG"),
        ({"AllocTRES": ""}, "no_resources", "empty AllocTRES"),
        ({"Elapsed": ""}, None, "from Start to End"),
        ({"Submit": "Unknown"}, "no_submit", "50% of the GPU time"),
        ({"Start": ""}, "never_started", "50% of the GPU time"),
        ({"Elapsed": "", "End": 5}, "no_duration", "negative run time"),
        ({"JobID": "251.0"}, "step", "JobID such as '251.0'"),
        ({"Elapsed": "9-00:00:00"}, None, "far past their time limit"),
        (RUNNING | {"Elapsed": "741-00:00:00"}, "unfinished", "stale"),
        (RUNNING | {"Elapsed": "741-00:00:00", "Timelimit": "UNLIMITED"}, None, "stale"),
    ],
)
def test_a_doubtful_row_gets_one_note(row, skipped, words, load):
    trace = load(export({}, row), unfinished="keep")
    (note,) = trace.notes
    assert words in note and trace.skipped == ({skipped: 1} if skipped else {})


def test_rows_that_hold_little_get_no_note_unless_they_add_up(load):
    rows = [*[{}] * 30, {"Submit": "Unknown"}, {"AllocTRES": "cpu=4", "Elapsed": "59:00"}, {"JobID": "1.batch"}]
    assert load(export(*rows)).notes == ()
    assert len(load(export(*rows, RUNNING)).notes) == 2
    assert "no size (1)" in load("submit,duration,size\n0,10,1\n0,10,\n0,10,0\n").notes[0]


def test_a_log_with_no_job_names_the_cause(refusal):
    assert "gres/shard" in refusal(export({"AllocTRES": "gres/shard=1"}))
    assert "empty AllocTRES" in refusal(export({"AllocTRES": ""}))
    assert "JobID such as '7.0'" in refusal(export({"JobID": "7.0"}))


def test_a_blank_elapsed_time_comes_from_the_next_best_column(load):
    rows = {"ElapsedRaw": 70}, {"ElapsedRaw": "", "Elapsed": "01:20"}, {"ElapsedRaw": "", "Elapsed": ""}
    assert load(export(*rows, header=SACCT + "|ElapsedRaw")).duration.tolist() == [70, 80, 100]


@pytest.mark.parametrize("others", ["AllocTRES", "ReqTRES", "NCPUS"])
def test_an_old_export_has_its_gpus_in_allocgres(others, load):
    sizes = {"gpu:2": 2, "gpu:v100:4(IDX:0,2-4)": 4, "gpu": 1, "7696487:3": 3, "mic:1,gpu:k80:1,gpu:p100:2": 3}
    cpus = {"AllocTRES": "cpu=6", "ReqTRES": "cpu=6", "NCPUS": 6}
    text = export(*(cpus | {"AllocGRES": gres} for gres in [*sizes, "", "gpu:0"]), header=f"{SHORT}|AllocGRES|{others}")
    trace = load(text)
    assert (trace.size.tolist(), trace.skipped, trace.notes) == (list(sizes.values()), {"no_resources": 2}, ())
    assert load(text, unit="cpu").size.tolist() == [6] * 7


def test_a_job_is_eligible_between_its_submit_and_its_start(load):
    times = [ORIGIN + 4, "Unknown", 0, ORIGIN - 5, ORIGIN + 50]
    text = export(*({"Eligible": time} for time in times), header=SACCT + "|Eligible")
    trace = load(text + export({"JobID": 9}))
    assert (trace.eligible.tolist(), set(trace.submit), set(trace.wait)) == ([4, 0, 0, 0, 10, 0], {0}, {10})
    assert dataclasses.replace(load(export({}, {"Submit": 8})), submit=[0, 2]).eligible.tolist() == [0, 2]


@pytest.mark.parametrize("zero", ["0", "0.0", "-1", "1970-01-01T01:00:00"])
@pytest.mark.parametrize("time", [str(ORIGIN), "2024-03-14 10:00:05"])
def test_a_start_of_zero_is_no_start(zero, time, load):
    for text in (
        f"submit,start,duration,size\n{time},{time},60,1\n" + f"{time},{zero},{ORIGIN},1\n" * 3,
        f"submit_time,start_time,end_time,gpu_num\n{time},{time},{time[:-1]}9,1\n" + f"{time},{zero},{time},1\n" * 3,
        export({"Submit": time, "Start": time, "End": time}, *[{"Submit": time, "Start": zero, "End": time}] * 3),
    ):
        trace = load(text)
        assert (len(trace), trace.skipped, trace.notes) == (1, {"never_started": 3}, ())


def test_zero_is_a_start_on_a_clock_that_begins_there(load):
    assert load("submit,start,duration,size\n0,0,5,1\n3,4,5,1\n4,0,5,1\n").skipped == {"never_started": 1}
    assert len(load("submit,start,duration,size\n0,0,5,1\n3,0,5,1\n")) == 2


def test_a_table_whose_every_start_is_zero_is_told_why_it_has_no_job(refusal):
    assert "A start of 0" in refusal(f"submit,start,duration,size\n{ORIGIN},0,5,1\n")


@pytest.mark.parametrize("names", ["eligible,other", "start_time,other", "start_time,eligible"])
@pytest.mark.parametrize(("submit", "extra"), [("2024-03-14 10:00:0", "1"), ("", "2024-03-14 10:00:00")])
def test_an_optional_column_on_another_clock_costs_no_job(names, submit, extra, load):
    trace = load(f"submit,duration,size,{names}\n" + "".join(f"{submit}{n},5,1,{extra},{extra}\n" for n in (0, 7)))
    assert (trace.submit.tolist(), trace.eligible.tolist(), trace.skipped) == ([0, 7], [0, 7], {})
    assert "2 such values are ignored" in trace.notes[0]


def test_instances_that_ran_when_the_trace_began_are_reported_or_kept(load):
    text = "gpu_request,creation_time,scheduled_time,deletion_time\n1,,,300\n1,,,\n1,400,400,500\n0,,,\n"
    skipped, kept = load(text), load(text, unfinished="keep")
    assert skipped.skipped == {"no_submit": 3} and "89% of the GPU time" in skipped.notes[0]
    assert (kept.submit.tolist(), kept.duration.tolist(), kept.cut) == ([0, 0, 400], [300, 500, 100], 1)
    assert np.isnan(kept.wait[:2]).all() and "began before the trace" in kept.notes[0]


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("job_id,num_gpu,submit_time,duration", None),
        ("job_id,GPUs,Arrival time (s),runtime", None),
        ("job_id,gpu_num,submit_time,duration", None),
        ("job_id,cards,submit_time,duration", "size=cards"),
        ("name,cards,Queued at,size", "id=name, size=cards,submit=Queued at,duration=size"),
        ("name,cards,queued,duration", {"id": "name", "size": "cards", "submit": "queued"}),
        ("name,cards,queued,secs", "id,size,submit,duration"),
    ],
)
def test_a_table_may_have_other_names_for_its_columns(header, columns, load):
    trace = load(f"{header}\na,2,0,450\nb,4,75,120\n", columns=columns)
    assert (trace.format, trace.rows, trace.notes, trace.id.tolist()) == ("csv", 2, (), ["a", "b"])
    assert np.stack([trace.size, trace.submit, trace.duration]).tolist() == [[2, 4], [0, 75], [450, 120]]


def test_a_table_may_give_ends_and_processors(load, refusal):
    text = "submit,start,end,gpus,cpus\n0,5,25,1,4\n1,6,,1,4\n"
    trace = load(text, unit="cpu")
    assert (trace.duration.tolist(), trace.size.tolist(), trace.skipped) == ([20], [4], {"unfinished": 1})
    assert "no start" in refusal("submit,end,size\n0,5,1\n")
    assert "lacks the column cpus" in refusal("submit,duration,gpus\n0,5,1\n", unit="cpu")
    for columns, words in [("sise=gpus", "did you mean 'size'"), ("size=cards", "cards"), ("size=a,b", "each role")]:
        assert words in refusal(text, columns=columns)


@pytest.mark.reference
def test_the_reported_logs(reference_data):
    folder = reference_data / "reported/traces"
    for name, case in json.loads((folder / "expected.json").read_text()).items():
        want = dict(case["want"])
        if "error_names" in want:
            with pytest.raises(UsageError, match=want["error_names"]):
                load_trace(folder / name)
            continue
        trace = load_trace(folder / name, **case.get("options", {}))
        for words in filter(None, (want.pop("note_names", None), want.pop("note_or_error_names", None))):
            assert words in " ".join(trace.notes), name
        found = {"usable_jobs": len(trace), "resource_seconds": trace.size @ trace.duration, "skipped": trace.skipped}
        found |= {"id": trace.id.tolist(), "eligible": trace.eligible.tolist()}
        assert {key: found[key] for key in want} == want, name
