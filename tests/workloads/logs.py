"""The same three jobs, and two rows that are not jobs, written in every format."""

import csv
import datetime
import io
import json

import numpy as np

ORIGIN = 1_710_410_405  # 2024-03-14 10:00:05
# id, submit, wait, duration, GPUs, user
JOBS = [(12, 7200, 1500, 90061, 8, "bo"), (11, 0, 5, 1234, 1, "al"), (13, 2_000_000, 0, 59, 2, "al")]
JOBS += [(14, 50, 0, 100, 0, "al"), (15, 60, 0, 0, 1, "bo")]
SKIPPED = {"no_resources": 1, "no_duration": 1}
SACCT = "JobID|JobName|User|Partition|Submit|Start|End|Elapsed|Timelimit|State|AllocTRES"


def iso(seconds):
    return f"{moment(seconds):%Y-%m-%d %H:%M:%S}"


def moment(seconds):
    return datetime.datetime.fromtimestamp(ORIGIN + seconds, datetime.UTC)


def clock(seconds):
    days, rest = divmod(seconds, 86400)
    return f"{days}-" * (days > 0) + f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def tables(date=iso):
    """The header, if the format has one, and the rows."""
    headers = {
        "csv": "id,user,submit,wait,duration,size",
        "sacct": SACCT.replace("|", ","),
        "helios": "job_id,user,vc,gpu_num,cpu_num,state,submit_time,start_time,end_time",
        "acme": "job_id,user,gpu_num,cpu_num,type,state,submit_time,start_time,end_time,duration,gpu_time",
        "alibaba2023": "name,cpu_milli,num_gpu,gpu_milli,pod_phase,creation_time,deletion_time,scheduled_time",
        "alibaba2025": "instance_sn,cpu_request,gpu_request,creation_time,scheduled_time,deletion_time",
        "alibaba_spot": "job_name,cpu_request,gpu_request,worker_num,submit_time,duration",
    }
    rows = {name: [header.split(",")] for name, header in headers.items()} | {"alibaba2020": [], "tasks": [], "swf": []}
    for id, at, wait, run, gpus, user in JOBS:
        dates = [date(time) for time in (at, at + wait, at + wait + run)]
        submit, start, end = (ORIGIN + time for time in (at, at + wait, at + wait + run))
        tres = f"cpu={4 * gpus},gres/gpu={gpus},node=1"
        cells = {
            "csv": [id, user, dates[0], wait, float(run), gpus],
            "sacct": [id, "train", user, "main", *dates, clock(run), "2-00:00:00", "COMPLETED", tres],
            "helios": [id, user, "main", gpus, 4 * gpus, "COMPLETED", *dates],
            "acme": [id, user, gpus, 4 * gpus, "Eval", "COMPLETED", *dates, wait + run, (wait + run) * gpus],
            "alibaba2023": [id, 4000 * gpus, gpus, 1000, "Running", submit, end, start],
            "alibaba2025": [id, 4 * gpus, gpus, float(submit), float(start), float(end)],
            "alibaba_spot": [id, 2, 0.5, 2 * gpus, submit, run],
            "alibaba2020": [id, "i", user, "Terminated", float(submit), float(end)],
            "tasks": [id, "worker", 2.0 * gpus, "Terminated", float(start), float(end), 200.0, 29.25, 50.0, "T4"],
            "swf": [id, submit, wait, float(run), gpus, -1, -1, gpus, -1, -1, 1, 1, -1, -1, -1, 1, -1, -1],
        }
        for name, row in cells.items():
            rows[name].append(row)
    return rows


def philly(date=iso):
    def attempt(start, run, gpus):
        return {"start_time": date(start), "end_time": date(start + run), "detail": [{"gpus": ["gpu"] * gpus}]}

    records = [
        {"jobid": id, "user": user, "submitted_time": date(at), "attempts": [attempt(at + wait, run, gpus)]}
        for id, at, wait, run, gpus, user in JOBS
    ]
    return json.dumps(records, indent=1)


def delimited(rows, delimiter=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


def assert_the_jobs(trace, per_gpu=1):
    assert (trace.origin, trace.skipped, trace.rows, trace.notes) == (ORIGIN, SKIPPED, 5, ())
    assert trace.id.tolist() == ["11", "12", "13"]
    found = np.stack([trace.submit, trace.duration, trace.size / per_gpu]).tolist()
    assert found == [[0, 7200, 2_000_000], [1234, 90061, 59], [1, 8, 2]]
    if trace.format != "alibaba_spot":
        assert trace.wait.tolist() == [5, 1500, 0]
