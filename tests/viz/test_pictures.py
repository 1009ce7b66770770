"""What is drawn must add up to what the environment itself counted."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread

import jaxcluster
from jaxcluster.core.errors import UsageError, import_extra
from jaxcluster.viz import episode, render, timeline
from jaxcluster.viz.episode import Match
from jaxcluster.viz.plain import PlainPicture
from tests.probes import Probe

AWKWARD = '_$x^$ <b>&"李\x1b'


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def play(id, policy, sizes=None, **params):
    env = jaxcluster.make(id, **sizes or {})
    match = Match(env.episodic(own_reward=True), env.default_params.replace(**params), 0, 0)
    picture = render.picture_of(match.env)(match, env.baselines[policy])
    return picture, picture.episode.metrics


def texts(path):
    return [element.text for element in ElementTree.parse(path).findall(".//{*}text")]


def write(path, pictures, caption):
    with render.drawn(pictures, caption) as figure, open(path, "wb") as file:
        render._WRITERS[path.suffix](figure, file)


def labels(picture):
    write(Path("picture.svg"), {"one": picture}, "")
    return set(texts("picture.svg"))


def area(times, values):
    return np.diff(times) @ values[:-1]


def test_trust():
    picture, metrics = play("Trust-v0", "trust")
    marks = {kind: len(places) for kind, places in picture.marks.items()}
    assert marks["poisoned"] == metrics["poisoned_results"] > 0 and marks["attack"] > 0
    assert marks["passed"] + marks["caught"] == metrics["verifications"]
    assert marks["caught"] / (marks["caught"] + marks["poisoned"]) == pytest.approx(metrics["detection_rate"])
    busy = {(gpu, step) for gpu, start, end, _ in zip(*picture.runs, strict=True) for step in range(start, end)}
    assert len(busy) / (16 * len(picture.episode.returns)) == pytest.approx(metrics["utilization_rate"], rel=0.05)
    assert labels(picture) >= {"GPU", "step", "worker 4", "truth", "GPU down", "poisoned result accepted"}

    write(Path("trust.gif"), {"trust": picture}, "")
    with import_extra("PIL.Image", "viz").open("trust.gif") as film:
        inked = []
        for frame in (0, film.n_frames // 2, film.n_frames - 1):
            film.seek(frame)
            inked.append((np.array(film.convert("L")) < 200).mean())
    assert 0 < inked[0] < inked[1] < inked[2]


def test_trust_v1_marks_each_strike_and_names_the_kinds():
    sizes = {"num_jobs": 9, "num_gpus": 3, "max_steps": 60, "adversary": "sneak"}
    sure = {"adversary_probability": 1.0, "sneak_last_rate": 1.0}
    picture, metrics = play("Trust-v1", "blind", sizes, **sure, attack_probability=0.0, cascade_probability=0.0)
    assert 0 < len(picture.marks["struck"]) == picture.episode.last.secrets.spoilt.sum() <= metrics["poisoned_results"]
    assert set(picture.groups.values()) == {"sneak", "honest"}


def test_sentinel():
    picture, metrics = play("SentinelTask3-v0", "random")
    assert len(picture.marks["poisoned"]) == metrics["attack_poisonings"] > 0
    assert len(picture.marks["caught"]) == metrics["attack_detections"]
    assert labels(picture) >= {"adversarial", "distrust", "false completion"}


def test_fleet():
    picture, metrics = play("Fleet-v0", "random", {"num_jobs": 8, "num_slots": 8}, lie_probability=0.5)
    assert sorted(picture.stays.row) == list(range(8))
    assert np.mean(picture.stays.end - picture.stays.start) == pytest.approx(metrics["average_jct"], rel=1e-4)
    assert len(picture.marks["overstates its speed-up"][0]) == metrics["lying_jobs"] > 0
    assert picture.waiting[1].min() == 0 and 0 < picture.used[1].max() <= 12
    assert labels(picture) >= {"hours", "on type2 (fastest)"}


def test_queue():
    picture, metrics = play("Queue-v0", "fcfs", {"num_jobs": 32, "gpus": 16}, fault_multiplier=300.0)
    assert len(picture.marks["stopped by a fault"][0]) == metrics["restarts"] > 0
    assert 3600 * area(*picture.waiting) / 32 == pytest.approx(metrics["wait"], rel=1e-4)
    assert 3600 * area(*picture.used) / (16 * metrics["makespan"]) == pytest.approx(metrics["utilization_rate"], 1e-4)
    assert labels(picture) >= {"hours", "stopped by a fault"}


def test_dag():
    picture, metrics = play("Dag-v0", "fifo", {"num_jobs": 3, "initial_jobs": 2, "num_executors": 4})
    stays, tasks = picture.stays, picture.tasks
    assert np.mean(stays.end - stays.start) == pytest.approx(metrics["average_jct"], rel=1e-4)
    for job in range(3):  # the tasks come from a second play, event by event
        assert tasks.start[tasks.kind == job].min() >= stays.start[job]
        assert tasks.end[tasks.kind == job].max() == pytest.approx(stays.end[job])
    assert labels(picture) >= {"executor", "seconds", "end of a stage"}


def test_placement():
    picture, metrics = play("Placement-v0", "best_fit", {"num_nodes": 6})
    allocated, free, fragmented = picture.curves.values()
    assert allocated[-1] == pytest.approx(100 * metrics["allocation_rate"])
    assert (fragmented > 0).all() and (fragmented <= free + 1e-3).all()
    assert np.average(picture.fill[:, -1], weights=picture.sizes) == pytest.approx(metrics["allocation_rate"])
    assert labels(picture) >= {"% of the GPUs", "free but fragmented", "node, largest first"}


def test_health():
    sizes = {"num_nodes": 16, "gangs": "6,4", "max_steps": 80}
    picture, metrics = play("Health-v0", "diagnose", sizes, slow_share=0.3, onset_days=1e6)
    assert labels(picture) >= {"hours", "slow", "under repair", "believed over 60%"}
    doing, defect = picture.episode.frames["doing"], picture.episode.frames["defect"]
    assert [(doing == kind).sum() for kind in (3, 4)] == [metrics["lost_to_tests"], metrics["lost_to_repairs"]]
    assert set(picture.shown) >= set(np.flatnonzero(defect.any(0))) and picture.belief[defect > 0].max() > 0.9


def test_autotune():
    picture, metrics = play("Autotune-v0", "threshold", arrival_rate=2000.0)
    frames = picture.episode.frames
    gone = sum(frames[name].sum() for name in ("served", "failed", "violated"))
    assert gone + frames["queues"][-1].sum() == pytest.approx(frames["arrived"].sum(), rel=1e-3)
    assert frames["paid"].mean() == pytest.approx(metrics["mean_gpus"]) and frames["violated"].any()
    assert labels(picture) >= {"hours", "pool_up", "requests arriving"}


def test_every_built_in_id_has_a_picture_of_its_own():
    assert PlainPicture not in {render.picture_of(jaxcluster.make(id)) for id in jaxcluster.env_ids()}


def test_the_command_draws_the_episode_that_evaluate_plays(command):
    drawn = command("render Autotune-v0 --policy threshold --seed 3 --episode 1 --out new/a.PNG --json")
    env = jaxcluster.make("Autotune-v0")
    returns = jaxcluster.evaluate(env, env.baselines["threshold"], episodes=2, seed=3).returns
    assert drawn["policies"]["threshold"]["return"] == pytest.approx(returns[1], rel=1e-4)
    assert imread("new/a.PNG").std() > 0.1 and [path.name for path in Path("new").iterdir()] == ["a.PNG"]


def test_policies_share_their_scales_and_names_stay_text():
    policy = Probe().baselines["random"]
    pictures = {
        name: PlainPicture(Match(Probe(max_steps=3), Probe.default_params.replace(scale=scale), 0, 0), policy)
        for name, scale in ((AWKWARD, 1.0), ("large", 50.0))
    }
    with render.drawn(pictures, "") as figure:
        left, right = (panel.axes[0] for panel in figure.subfigs)
        assert left.get_ylim() == right.get_ylim() and left.get_ylim()[0] < 1 and left.get_ylim()[1] > 150
    for name in ("a.svg", "a.png"):  # a formula would not parse, and a missing letter would warn
        write(Path(name), pictures, "$caption$")
    assert {'_$x^$ <b>&"李\\x1b: return 3', "large: return 150", "$caption$"} <= set(texts("a.svg"))


def test_a_file_is_replaced_only_when_asked_and_only_whole(command, monkeypatch):
    line, path = "render tests.probes:Probe --max-steps 3 --out a.svg", Path("a.svg")
    path.write_text("mine")
    assert "--overwrite" in command(line, 2)[1] and path.read_text() == "mine"

    def full_disk(figure, file):
        file.write(b"half")
        raise OSError("no space left")

    with monkeypatch.context() as patch:
        patch.setitem(render._WRITERS, ".svg", full_disk)
        command(f"{line} --overwrite", 1)
    assert path.read_text() == "mine" and list(Path().iterdir()) == [path]
    command(f"{line} --overwrite")
    assert "random: return 3" in texts(path)


def test_an_endless_episode_is_refused(monkeypatch):
    monkeypatch.setattr(episode, "MOST_STEPS", 64)
    with pytest.raises(UsageError, match="not over after 64 steps"):
        PlainPicture(Match(Probe(max_steps=100), Probe.default_params, 0, 0), Probe().baselines["random"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--out a.pdf", "must end in .svg, .png, .gif"),
        ("--out a.svg --policy blnd", "did you mean 'blind'"),
        ("--out a.svg --episode -1", "episode must be"),
        ("--out a.svg --num-gpus 4000", "num_gpus is 4,000, and a picture has room for 128"),
        ("--out a.svg" + "".join(f" --policy p{n}" for n in range(13)), "room for 12 policies"),
    ],
)
def test_mistakes(command, line, message):
    assert message in command(f"render {line}", 2)[1] and not list(Path().iterdir())


def test_without_matplotlib(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for line in ("render --out a.svg", f"report {Path(__file__).parents[1]}/stored/format-1/run --out a.html"):
        assert "pip install '.[viz]'" in command(line, 2)[1]


def test_stretches_lanes_and_totals():
    spans = timeline.stretches(np.array([[0, 0, -1, 2], [-1, 1, 3, 3]]).T)
    assert np.transpose(spans).tolist() == [[0, 0, 2, 0], [0, 3, 4, 2], [1, 1, 2, 1], [1, 2, 4, 3]]
    assert not len(timeline.stretches(np.full((3, 2), -1)).row)
    shared = timeline.Spans(*np.array([[0, 0, 0], [0, 1, 5], [3, 4, 6], [0, 0, 0]]))
    middle, height = timeline.lanes(shared)
    assert height[0] == height[1] == height[2] / 2 == pytest.approx(middle[1] - middle[0]) and middle[2] == 0
    times, sums = timeline.total(shared.start, shared.end, np.array([1, 2, 4]))
    assert (times.tolist(), sums.tolist()) == ([0, 1, 3, 4, 5, 6], [1, 3, 2, 0, 4, 0])
