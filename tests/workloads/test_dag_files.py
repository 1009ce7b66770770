import copy
import json
import os

import numpy as np
import pytest

from jaxcluster.core.errors import UsageError
from jaxcluster.workloads import load_dags
from jaxcluster.workloads.dags import profiles

STAGES = [
    {"name": "join", "tasks": 2, "duration": [0.5, 1.5], "parents": ["left", "right"]},
    {"name": "right", "tasks": 3, "duration": 2},
    {"name": "left", "tasks": 4, "duration": 0},
]
LISTS = {"fresh_durations": {2: [9], 5: []}, "first_wave": {2: [9, 7], 5: []}, "rest_wave": {2: [3], 5: [4, 6]}}


@pytest.fixture
def load(tmp_path):
    def load(document, encoding="utf-8"):
        text = document if isinstance(document, str) else json.dumps(document)
        (tmp_path / "jobs.json").write_text(text, encoding)
        return load_dags(tmp_path / "jobs.json")

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_stages_follow_their_parents_and_jobs_their_arrivals(load, encoding):
    jobs = [{"name": "late", "arrival": 2.5, "stages": STAGES[1:2]}, {"name": "etl", "arrival": 0, "stages": STAGES}]
    dags = load({"jobs": jobs}, encoding)
    assert dags.names == ("etl", "late") and dags.arrival.tolist() == [0, 2500]
    assert dags.tasks.tolist() == [[3, 4, 2], [3, 0, 0]] and dags.mean[0].tolist() == [2000, 0, 1000]
    assert np.argwhere(dags.edges).tolist() == [[0, 0, 2], [0, 1, 2]]
    start, length = dags.lists[0, 2, 0, 0]
    assert dags.durations[start : start + length].tolist() == [500, 1500]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"parents": ["join"]}, "cycle: 'join' -> 'right' -> 'join'"),
        ({"parents": ["lefts"]}, "unknown parent of stage 'right': 'lefts'; did you mean 'left'"),
        ({"parents": "left"}, "must be a list"),
        ({"duration": [1, -2]}, "seconds from 0 to 64,800, not -2"),
        ({"duration": float("nan")}, "not nan"),
        ({"duration": "2"}, "not '2'"),
        ({"duration": []}, "number of seconds"),
        ({"tasks": 0}, "must have 1 to"),
        ({"tasks": 2.5}, "whole number"),
        ({"name": "left"}, "two stages"),
        ({"parent": []}, "did you mean 'parents'"),
    ],
)
def test_a_mistake_names_its_job(load, change, message):
    stages = copy.deepcopy(STAGES)
    stages[1] |= change
    with pytest.raises(UsageError, match=f"job 'etl': .*{message}"):
        load({"jobs": [{"stages": STAGES}, {"name": "etl", "stages": stages}]})


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("", "neither JSON"),
        ("[" * 100_000, "neither JSON"),
        ("PK\x03\x04", "damaged"),
        ('{"jobs": [], "jobs": []}', "twice"),
        ({"jobs": []}, "at least one job"),
        ([{"stages": []}], "0 stages"),
        ([{"stages": STAGES, "arrival": 1}, {"stages": STAGES}], "job '1': it has no arrival"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_used(load, document, message):
    with pytest.raises(UsageError, match=message):
        load(document)


def save_original(folder, durations):
    (folder / "2g").mkdir()
    np.save(folder / "2g/adj_mat_1.npy", np.zeros((1, 1)))
    np.save(folder / "2g/task_duration_1.npy", durations)


def test_only_convert_reads_pickles(command, tmp_path):
    save_original(tmp_path, {0: LISTS})
    for path in (tmp_path, tmp_path / "2g/task_duration_1.npy"):
        with pytest.raises(UsageError, match="jaxcluster convert"):
            load_dags(path)
    assert command(f"convert {tmp_path} --out {tmp_path}/all.npz --json")["stages"] == 1
    dags = load_dags(tmp_path / "all.npz")
    assert (dags.tasks[0, 0], dags.mean[0, 0]) == (3, (9 + 7 + 3 + 7 + 4 + 6) / 6) and dags.cold.all()
    assert "already exists" in command(f"convert {tmp_path} --out {tmp_path}/all.npz", 2)[1]

    arrays = dict(np.load(tmp_path / "all.npz"))
    for changes, message in [
        ({"durations": -arrays["durations"]}, "job '2g/1'.*negative"),
        ({"adjacency": np.ones((1, 1, 1), int)}, "job '2g/1'.*cycle"),
        ({"durations": arrays["durations"][:2]}, "do not fit"),
        ({"levels": np.array([{}])}, "pickle"),
    ]:
        np.savez(tmp_path / "bad.npz", **arrays | changes)
        with pytest.raises(UsageError, match=message):
            load_dags(tmp_path / "bad.npz")


def test_a_pickle_that_would_run_code_is_refused(command, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    save_original(tmp_path, {0: MakesAFolder()})
    assert "mkdir" in command(f"convert {tmp_path} --out {tmp_path}/all.npz", 2)[1]
    assert [path.name for path in tmp_path.iterdir()] == ["2g"]


@pytest.mark.reference
def test_the_original_files_give_the_same_lists(command, reference_data, tmp_path):
    command(f"convert {reference_data}/data/tpch/original --out {tmp_path}/two.npz")
    ours, theirs = (
        profiles.jobs_of(profiles.read_arrays(path.read_bytes()))
        for path in (tmp_path / "two.npz", reference_data / "data/tpch/tpch.npz")
    )

    def plain(job):
        return [(s.parents, s.tasks, s.mean, [[x.tolist() for x in level] for level in s.lists]) for s in job.stages]

    assert len(ours) == 44 and list(map(plain, ours)) == list(map(plain, theirs[:44]))
