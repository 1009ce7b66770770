import numpy as np
import pytest

from scripts.benchmarks import reading
from tests.workloads.logs import ORIGIN, SACCT, assert_the_jobs, tables

USUAL = {
    "JobName": "train",
    "User": "al",
    "Partition": "main",
    "Submit": 0,
    "Start": 10,
    "End": 110,
    "Elapsed": "00:01:40",
    "Timelimit": "01:00:00",
    "State": "COMPLETED",
    "AllocTRES": "cpu=4,gres/gpu=1",
}
RUNNING = {"State": "RUNNING", "End": "Unknown"}


def export(*rows, header=SACCT):
    """A row is a line, or says how its job differs from the usual one."""

    def line(number, row):
        cells = {"JobID": number} | USUAL | row
        cells |= {name: ORIGIN + cells[name] for name in ("Submit", "Start", "End") if isinstance(cells[name], int)}
        return "|".join(str(cells[name]) for name in header.split("|"))

    return "\n".join([header, *(row if isinstance(row, str) else line(n, row) for n, row in enumerate(rows, 1))]) + "\n"


def test_a_job_name_may_hold_pipes_and_quotes(load):
    names = ["a|b", "|||", '"open', "x|2024-01-01T00:00:00|y", 'close"', "# note"]
    for header in (SACCT, "JobName|" + SACCT.replace("JobName|", ""), SACCT.replace("JobName|", "") + "|JobName"):
        trace = load(export(*({"JobName": name} for name in names), header=header))
        assert (trace.id.tolist(), set(trace.user), set(trace.duration)) == (list("123456"), {"al"}, {100})


def test_a_pipe_elsewhere_makes_the_row_malformed(load):
    trace = load(export({}, {"Partition": "a|b"}, header=SACCT.replace("JobName|", "")))
    assert trace.skipped == {"malformed": 1}
    assert "line 3" in trace.notes[0]


def test_gpus_are_counted_once(load):
    sizes = {
        "gres/gpu:a100=4,gres/gpu=4": 4,
        "cpu=8,gres/gpu:a100=2": 2,
        "gres/gpu:a100=2,gres/gpu:v100=1": 3,
        "gres/gpu:nvidia_h200_nvl_4g.71gb=1,mem=1.50T": 1,
        "gres/gpu=2,gres/gpumem=80G,gres/gpuutil=100": 2,
    }
    rows = [{"AllocTRES": tres} for tres in [*sizes, "cpu=1,gres/gpumem=80G", "gres/gpu=many", "COMPLETED"]]
    trace = load(export(*rows))
    assert trace.size.tolist() == list(sizes.values())
    assert trace.skipped == {"malformed": 2, "no_resources": 1}


def test_a_site_that_tracks_no_gpus_is_told_so(load, refusal):
    text = export({"AllocTRES": "cpu=12,mem=4G"})
    assert "AccountingStorageTRES" in refusal(text)
    assert load(text, unit="cpu").size.tolist() == [12]


def test_requeued_runs_and_reused_ids_are_jobs_but_a_repeat_is_not(load):
    runs = [{"State": "REQUEUED"}, {"Submit": 110, "Start": 120}, {"Submit": 9_000_000, "Start": 9_000_000}]
    runs += [{"Submit": 4, "Start": 6}]  # its times have the sum of the first's
    trace = load(export(*({"JobID": 7} | run for run in [*runs, runs[1]]), {}))
    assert trace.id.tolist() == ["7", "6", "7", "7", "7"]
    assert (trace.outcome[0], trace.skipped) == ("interrupted", {"duplicate": 1})


def test_a_row_counts_under_the_first_reason(load):
    pending = {"Start": "Unknown", "End": "Unknown", "State": "PENDING", "AllocTRES": "", "Elapsed": "00:00:00"}
    reasons = {
        "malformed": [{"JobID": "1.0", "Submit": "today"}, {"Elapsed": "0.25"}],
        "step": [{"JobID": id, "User": ""} | RUNNING for id in ("1.batch", "1.0", "1_2.extern", "1,0", "1")],
        "no_submit": [pending | {"Submit": "Unknown"}],
        "never_started": [
            pending | {"JobID": "9_[5-99%4]"},
            {"Start": "None"},
            {"AllocTRES": "", "Elapsed": "00:00:00"},
            {"State": "PENDING"},
        ],
        "no_resources": [RUNNING | {"AllocTRES": "cpu=1"}, {"AllocTRES": ""}],
        "unfinished": [{"State": "SUSPENDED"}, {"End": "Unknown", "Elapsed": "00:00"}],
        "no_duration": [{"Elapsed": "00:00:00"}],
    }
    trace = load(
        export({}, {"JobID": "123_4"}, {"JobID": "123+0"}, *(row for rows in reasons.values() for row in rows))
    )
    assert trace.id.tolist() == ["1", "123_4", "123+0"]
    assert trace.skipped == {reason: len(rows) for reason, rows in reasons.items()}


def test_states_limits_and_partitions(load):
    trace = load(
        export(
            {"State": "CANCELLED by 123", "Timelimit": "UNLIMITED", "Partition": "a,b"},
            {"State": "CANCELLED+", "Timelimit": "Partition_Limit"},
            {"State": "OUT_OF_MEMORY", "Timelimit": "1-02:03:04"},
            {"State": "DEADLINE", "Timelimit": "30:00"},
            {"State": "REVOKED", "Start": -3590},  # the clocks went back
        )
    )
    assert trace.outcome.tolist() == ["cancelled", "cancelled", "failed", "timeout", "unknown"]
    np.testing.assert_equal([trace.limit, trace.wait], [[np.nan, np.nan, 93784, 1800, 3600], [10] * 4 + [np.nan]])
    assert (trace.partition[0], trace.notes) == ("a,b", ())


@pytest.mark.parametrize(("columns", "duration"), [("End|Elapsed|ElapsedRaw", 70), ("End|Elapsed", 80), ("End", 100)])
def test_the_best_source_of_each_value_is_taken(columns, duration, load):
    row = {"JobIDRaw": 5, "Elapsed": "01:20", "ElapsedRaw": 70, "ReqTRES": "gres/gpu=3", "TimelimitRaw": 2}
    trace = load(export(row, header=f"ReqTRES|State|Start|Submit|JobIDRaw|TimelimitRaw|{columns}|State"))
    assert (trace.id[0], trace.duration[0], trace.size[0], trace.limit[0]) == ("5", duration, 3, 120)
    (note,) = trace.notes
    assert "ReqTRES" in note


def test_unfinished_jobs_are_reported_or_kept(load):
    cancelled = {"Submit": 2010, "Start": "None", "Elapsed": "00:00"}
    rows = [{}, RUNNING | {"Elapsed": "15:00", "AllocTRES": "gres/gpu=2"}, cancelled]
    skipped, kept = load(export(*rows)), load(export(*rows), unfinished="keep")
    assert (skipped.unfinished_seconds, skipped.cut) == (1800, 0)
    assert "95% of the GPU time" in skipped.notes[0]
    assert (kept.duration.tolist(), kept.cut, kept.unfinished_seconds, kept.notes) == ([100, 900], 1, 0, ())
    assert load(export(*rows, header=SACCT.replace("Elapsed|", "")), unfinished="keep").duration[1] == 2000
    assert load(export({}, RUNNING | {"Elapsed": "00:01"})).notes == ()


def test_lines_are_joined_only_when_their_fields_add_up(load):
    header = SACCT.replace("JobName", "SubmitLine")
    rows = [{"SubmitLine": "sbatch \\\n\n  run.sh"}, "2|cut off|al", {"SubmitLine": ""}, "4|cut off"]
    trace = load(export(*rows, header=header))
    assert (trace.id.tolist(), trace.skipped) == (["1", "3"], {"malformed": 2})


def test_a_stray_line_does_not_become_part_of_an_id(load):
    trace = load(export({}, "sacct: warning: slow.", {}))
    assert (trace.id.tolist(), trace.skipped) == (["1", "3"], {})
    assert "line 3: 'sacct: warning: slow.'" in trace.notes[0]


def test_joined_exports_may_order_their_columns_differently(load):
    other = SACCT.replace("Start|End", "End|Start")
    second = export({}, {"Start": 30}, header=other).replace("\n", "|\n")
    trace = load(export({}) + second + export("", "", {"Start": 50}))
    assert (trace.wait.tolist(), trace.skipped) == ([10, 30, 50], {"duplicate": 1})


@pytest.mark.parametrize("delimiter", ["|", "|#", "^|^", "\t", ",", "@@"])
@pytest.mark.parametrize("trailing", [False, True])
def test_any_delimiter_with_or_without_a_header(delimiter, trailing, load):
    lines = [delimiter.join(map(str, row)) + delimiter * trailing + "\n" for row in tables()["sacct"]]
    assert_the_jobs(load("".join(lines)))
    if delimiter != ",":
        assert_the_jobs(load("".join(lines[1:]), columns=SACCT.replace("|", ",").replace("Name", "Name%30")))
        assert_the_jobs(load("".join(lines), columns=SACCT.split("|")))


def test_bare_commas_in_resources_and_node_lists(load):
    text = export({"JobName": "a,b", "NodeList": "n[01,05-07]"}, header=SACCT + "|NodeList").replace("|", ",")
    trace = load(text)
    assert (trace.user[0], trace.size[0], trace.duration[0]) == ("al", 1, 100)


def test_exports_that_cannot_be_read_say_what_to_do(refusal):
    headerless = export({}, {}).partition("\n")[2]
    assert "give its columns" in refusal(headerless)
    assert "no row of the 7 delimited columns" in refusal(
        headerless, columns="JobID,JobName,Submit,Start,End,State,ReqTRES"
    )
    assert "lack some of the sacct format: Submit" in refusal(headerless, columns=SACCT.replace("Submit", "Eligible"))
    assert "Submit, AllocTRES (or ReqTRES)" in refusal(export({}, header="JobID|State|Start|End"))
    assert "sacct's JSON" in refusal('{"meta": {}, "jobs": []}')
    assert "no rows under its header" in refusal(export())
    default = (
        "JobID    JobName  Partition    Account  AllocCPUS      State ExitCode\n------ ------\n1 a b c 1 FAILED 1:0\n"
    )
    for text in (default, export({}).replace("|", "   ")):
        assert "fixed-width" in refusal(text)
        assert "sacct -a -X -D -P" in refusal(text)


def test_the_benchmark_s_exports_hold_the_same_jobs(load):
    plain, *others = (
        load("".join(reading.lines(kind, 3000 if kind.steps else 1000))) for kind in reading.EXPORTS.values()
    )
    assert set(plain.skipped) == {"never_started", "no_resources"}
    for name in ("id", "submit", "duration", "size", "wait", "limit"):
        np.testing.assert_array_equal(getattr(others[1], name), getattr(plain, name))
    assert others[2].skipped["step"] == 2000
    assert "malformed" not in others[2].skipped


def test_a_point_between_thousands_is_not_taken_for_a_fraction(load, refusal):
    header, hour = "JobID|Submit|Start|ElapsedRaw|State|AllocTRES", {"ElapsedRaw": "3.600"}
    assert "ElapsedRaw '3.600' may be 3600" in refusal(export(hour, header=header))
    assert load(export(hour, {"ElapsedRaw": "1.209.600"}, header=header)).duration.tolist() == [3600, 1209600]


def test_a_pending_jobs_expected_start_is_not_the_exports_end(load):
    pending = {"State": "PENDING", "Start": 900_000, "End": "Unknown"}
    trace = load(export({}, RUNNING, pending, header="JobID|Submit|Start|End|State|AllocTRES"), unfinished="keep")
    assert (trace.duration.tolist(), trace.skipped) == ([100, 100], {"never_started": 1})
