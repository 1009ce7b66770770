import codecs
import csv
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import jaxcluster
from jaxcluster.core import registry
from jaxcluster.replay.words import duration
from jaxcluster.viz import canvas, run_log, run_page, sweep_page
from tests.envs.queue.cases import awkward_trace, plain_starts
from tests.probes import TINY_SWEEP, TINY_TRAINING

AWKWARD = "_$x^$<script>&amp;</svg>"
TRACE = awkward_trace(120, seed=2, gap=25)


class Read(HTMLParser):
    """A page as a browser would take it. It must run nothing and fetch nothing."""

    def __init__(self, path):
        super().__init__()
        self.texts, self.rows, self.charts, self._cell = [], [], 0, False
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = "\n".join(self.texts)

    def handle_starttag(self, tag, attributes):
        assert tag != "script"
        assert all(value.startswith(("#", "data:")) for name, value in attributes if name.endswith(("href", "src")))
        self.charts += tag == "svg"
        self.rows += [[]] * (tag == "tr")
        self._cell = tag in ("td", "th")

    def handle_data(self, data):
        self.texts.append(data)
        if self._cell and data.strip():
            self.rows[-1].append(data)


def edit(path, change):
    record = json.loads(Path(path).read_text())
    change(record)
    Path(path).write_text(json.dumps(record))


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch):
    """The committed run, as it was while it wrote its fourth row."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run_page, "_MOST_CHARTS", 1)
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1/run", "run")
    lines = Path("run/metrics.jsonl").read_bytes().splitlines()
    Path("run/metrics.jsonl").write_bytes(codecs.BOM_UTF8 + b"\r\n".join(lines[:4])[:-40])


def test_a_run_in_progress_and_then_with_its_closing_table(command):
    assert command("report run --episodes 0 --json") == {"out": "run/report.html", "kind": "run"}
    page = Read("run/report.html")
    assert "49,152 of 3,000,000 steps" in page.text and ["verify_cost", "0.25"] in page.rows
    assert {"adversarial dial", "failure dial", "agent in training"} <= set(page.texts) and page.charts == 3
    assert "--overwrite" in command("report run", 2)[1]

    scores = {"agent": {"return": {"mean": 0.75, "high": 0.8}}, AWKWARD: {"return": {"mean": 0.5, "high": None}}}
    Path("run/evaluation.json").write_text(json.dumps({"episodes": 9, "policies": scores}))
    edit("run/config.json", lambda recipe: recipe["config"].update(steps=49152))
    command("report run --overwrite")
    page = Read("run/report.html")
    assert {"final agent: 0.75", f"{AWKWARD}: 0.5"} <= set(page.texts) and "In progress" not in page.text
    assert ["agent", AWKWARD] in page.rows and ["return", "0.750 ±0.050", "0.500"] in page.rows


def test_baselines_play_for_a_run_that_has_only_begun(command, monkeypatch):
    monkeypatch.setattr(registry, "_entries", dict(registry._entries))
    jaxcluster.register("Probe-v0", "tests.probes:Probe")
    Path("run/metrics.jsonl").unlink()
    env = {"id": "Probe-v0", "options": {"max_steps": 3}}
    edit("run/config.json", lambda recipe: recipe.update(env=recipe["env"] | env, params={"scale": 2.0}))
    command("report run --out a.html")
    assert "random: 6" in Read("a.html").texts

    edit("run/config.json", lambda recipe: recipe["env"].update(id="tests.probes:Wide"))
    command("report run --out b.html")
    assert "never imports code" in Read("b.html").text


def test_curves_on_unseen_episodes_are_drawn_against_baselines_on_the_same(command, monkeypatch):
    monkeypatch.setattr(registry, "_entries", dict(registry._entries))
    jaxcluster.register("Probe-v0", "tests.probes:Probe")
    drawn, axhline = [], canvas.library("axes").Axes.axhline
    monkeypatch.setattr(
        "matplotlib.axes.Axes.axhline", lambda *given, **style: drawn.append(given[1]) or axhline(*given)
    )
    flags = "".join(f" --{name} {value}" for name, value in TINY_TRAINING.items())
    command(f"train Probe-v0 --rule match --max-steps 2 --scale 5 {flags} --out new --eval-episodes 8")
    env = jaxcluster.make("Probe-v0", rule="match", max_steps=2)
    expected = jaxcluster.evaluate(env, env.baselines["random"], 8).returns.mean()
    for name in ("stored", "played"):
        command(f"report new --out {name}.html")
        page = Read(f"{name}.html")
        assert {"agent", "random", "default"} <= set(page.texts) and "the same 8 unseen episodes" in page.text
        assert drawn == [pytest.approx(expected)] and "curriculum's difficulty" not in page.text
        drawn.clear()
        Path("new/baselines.json").unlink(missing_ok=True)
    Path("new/baselines.json").write_text('{"random": 3}')
    assert "random should be an object" in command("report new", 2)[1]


def test_a_long_log_is_averaged():
    Path("log").write_text("".join(json.dumps({"steps": n, "return": 2 * n, "loss": None}) + "\n" for n in range(900)))
    log = run_log.Log(Path("log"))
    steps, values = log.curve("return")
    assert log.names == ["steps", "return"] and steps.tolist() == list(range(1, 900, 3)) == (values / 2).tolist()


def test_a_sweep_finished_and_in_progress(command):
    lines = [f"{name} = {json.dumps(value)}" for name, value in TINY_SWEEP.items() if name != "score"]
    Path("s.toml").write_text(
        "\n".join([*lines, "seeds = 2\n[score]\nepisodes = 64\n[grid]\nlearning_rate = [0.0, 0.03]"])
    )
    command("sweep s.toml --out sweep")
    best = json.loads(Path("sweep/summary.json").read_text())["ranking"][0]
    command("report sweep")
    page = Read("sweep/report.html")
    assert page.rows[1][:5] == ["1", "1", "0.03", "2", canvas.number(best["mean"])] and page.charts == 3
    assert {"configuration 0", "configuration 1", "default"} <= set(page.texts) and "never imports code" in page.text
    assert "The best is configuration 1, learning_rate 0.03." in page.text

    shutil.rmtree("sweep/members/0001")
    Path("sweep/members/0002/fresh_scores.npz").unlink()
    edit("sweep/sweep.json", lambda record: record["configurations"][0].update(learning_rate="$<i>$"))
    command("report sweep --overwrite")
    page = Read("sweep/report.html")
    assert "3 of 4 members have ended" in page.text and "The best is" not in page.text
    assert page.rows[2][:4] == ["2", "0", "$<i>$", "1"] and page.texts.count("$<i>$") == 3

    shutil.rmtree("sweep/members")
    command("report sweep --overwrite")
    assert "0 of 4 members have ended" in Read("sweep/report.html").text


def test_a_setting_is_drawn_in_order_with_its_means():
    with canvas.figure(3, 3) as figure:
        sweep_page.draw_setting(axes := figure.add_subplot(), [10, 2, 10, 2], [1.0, 5.0, 3.0, 6.0], False)
        assert [label.get_text() for label in axes.get_xticklabels()] == ["2", "10"]
        assert axes.lines[1].get_ydata().tolist() == [5.5, 2]


def test_a_replay(command):
    columns = TRACE.submit, TRACE.duration, TRACE.size, TRACE.limit, [AWKWARD, "al"] * 60
    with open("jobs.csv", "w", newline="") as file:
        csv.writer(file).writerows([["submit", "duration", "size", "limit", "user"], *zip(*columns, strict=True)])
    line = "replay jobs.csv --gpus 8 400 --policy easy --policy sjf --out kept"
    command(line)
    assert "not an empty folder" in command(line, 2)[1]
    whole = Path("kept/replay.json").read_text()
    record, wait = json.loads(whole), plain_starts(TRACE, 8, "easy") - TRACE.submit
    series = record["settings"][0]["series"]
    curves = series["policies"]["easy"]
    assert record["format"] == 1 and curves["wait"][::100] == [wait.min(), np.sort(wait)[59], wait.max()]
    assert np.mean(curves["utilization"]) * 8 * series["span"] == pytest.approx(TRACE.size @ TRACE.duration, rel=1e-3)
    assert max(curves["utilization"]) <= 1

    command("report kept")
    page = Read("kept/report.html")
    assert {"What if", "utilisation (%)", "400 GPUs"} <= set(page.texts) and page.charts == 3
    starts = [row[:2] for row in page.rows] + [row[:3] for row in page.rows]
    assert ["8 GPUs", duration(wait.mean())] in starts and [AWKWARD, "60", duration(wait[::2].mean())] in starts

    for change, message in [
        (lambda record: record.update(format=2), "has format 2, and this jaxcluster reads format 1"),
        (lambda record: record["settings"][1].update(gpus="many"), "settings[1].gpus should be a number"),
        (lambda record: record["settings"][1]["policies"].pop("sjf"), "a policy or a series is missing"),
    ]:
        Path("kept/replay.json").write_text(whole)
        edit("kept/replay.json", change)
        assert message in command("report kept --overwrite", 2)[1]


@pytest.mark.parametrize(
    ("line", "damage", "message"),
    [
        ("none", {}, "there is no folder at none"),
        (".", {}, "holds no sweep, run or replay"),
        ("run --out run/config.json --overwrite", {}, "must end in .html"),
        ("run --episodes -1", {}, "episodes must be"),
        ("run", {"metrics.jsonl": '{"steps": 1}\nwhat\n'}, "damaged at line 2"),
        ("run", {"evaluation.json": '{"episodes": 1, "policies": []}'}, "policies should be an object"),
        ("run", {"config.json": "{"}, "config.json is damaged"),
    ],
)
def test_mistakes(command, line, damage, message):
    for name, text in damage.items():
        Path("run", name).write_text(text)
    assert message in command(f"report {line}", 2)[1] and not list(Path().rglob("*.html"))
