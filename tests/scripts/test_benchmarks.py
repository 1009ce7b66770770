"""The benchmarks run, on the least that they accept. What they measure is not judged here."""

import subprocess

import pytest

import jaxcluster
from jaxcluster.core.curriculum import Dial
from jaxcluster.core.errors import UsageError
from jaxcluster.testing import speed
from scripts import benchmarks
from scripts.benchmarks import scale, slurm, sweep
from scripts.benchmarks.all import TABLES
from scripts.benchmarks.shared import tables, turns
from tests.probes import TINY_TRAINING, Probe


@pytest.fixture
def run(capsys, monkeypatch):
    """Runs a benchmark, and gives the cells of its table's rows."""
    monkeypatch.setenv("PJRT_NPROC", "1")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")

    def run(words):
        assert benchmarks.main(words.split()) == 0
        run.out = capsys.readouterr().out
        return [line[2:-2].split(" | ") for line in run.out.splitlines() if line.startswith("| ")][1:]

    return run


@pytest.mark.parametrize("name", benchmarks.descriptions())
def test_each_benchmark_is_listed_and_has_help(name, run, capsys):
    run("")
    assert f"\n  {name} " in run.out
    with pytest.raises(SystemExit, match="0"):
        benchmarks.main([name, "--help"])
    assert f"usage: python -m scripts.benchmarks {name}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sentinal", "did you mean 'sentinel'"),
        ("sentinel --turns 0", "--turns: must be at least 1"),
        ("learner rate nowhere", "nowhere has no agents"),
        ("sweep", "required: TABLE"),
        ("fleet absent absent", "cannot read the throughput file"),
        ("fleet a b --checkout nowhere", "has no scheduler"),
        ("fleet-published absent", "cannot read the throughput file"),
        ("fleet-agent --out nowhere --baselines maxmin", "did you mean 'max_min'"),
        ("fleet-lying --factors -1", "overstatement must be between"),
    ],
)
def test_mistakes(words, message, capsys):
    assert benchmarks.main(words.split()) == 2
    assert message in capsys.readouterr().err


def test_sides_take_turns_and_the_first_turn_does_not_count():
    clock = iter(range(100))
    one, two = turns.take_turns(lambda: next(clock), lambda: (next(clock), -1), turns=2)
    assert one.tolist() == [2, 4] and two.tolist() == [[3, 5], [-1, -1]]


def test_a_workload_counts_the_steps_that_it_takes():
    env = Probe()
    assert speed.stepping(env, env.baselines["random"], env.default_params, 1024).call() == 1024 * 244


@pytest.mark.parametrize(("wanted", "steps"), [(3, 110), (120, 110), (430, 440)])
def test_the_turns_of_scale_add_up_to_whole_episodes(wanted, steps):
    assert scale.steps_a_turn(wanted, length=330, turns=3) == steps


@pytest.mark.parametrize("old", ["", "\n| old |\n\n"])
def test_one_table_of_a_page_is_replaced_and_nothing_else(old, tmp_path):
    page, rest = tmp_path / "page.md", "<!-- end -->\ntext\n<!-- b -->\n<!-- end -->\n"
    page.write_text(f"<!-- a -->\n{old}{rest}")
    tables.write_into(page, "a", "versions\n| x |\n| 1 |\n\n| y |\n")
    for name, printed, message in [("a", "no table", "no table was printed"), ("c", "| x |\n", "no mark")]:
        with pytest.raises(UsageError, match=message):
            tables.write_into(page, name, printed)
    assert page.read_text() == f"<!-- a -->\n\n| x |\n| 1 |\n\n| y |\n\n{rest}"


def test_all_writes_what_it_can_and_names_the_rest(tmp_path, monkeypatch, capsys):
    def start(command, **_):
        return subprocess.CompletedProcess(command, command[3] == "cores", f"| {' '.join(command[3:])} |\n")

    monkeypatch.setattr(subprocess, "run", start)
    page = tmp_path / "page.md"
    page.write_text((benchmarks.ROOT / "docs/performance.md").read_text())
    assert benchmarks.main(["all", "--page", str(page), "--release", "a b"]) == 1
    assert "dag (it needs --tpch), placement (it needs --placement), cores (it failed)" in capsys.readouterr().err
    assert "<!-- first -->\n\n| learner first a b |\n" in page.read_text() and "| cores |" not in page.read_text()
    assert {words.split()[0] for words in TABLES.values()} <= benchmarks.descriptions().keys()


@pytest.mark.slow
def test_sentinel_says_when_it_has_no_original(monkeypatch, run):
    monkeypatch.setattr(speed, "_STEPS_PER_CALL", 1)
    rows = run("sentinel --turns 1 --batch-sizes 64")
    assert "estimated from a yardstick" in run.out
    assert [row[0] for row in rows] == ["`Trust-v0`, 64 episodes", "`SentinelTask3-v0`, 64 episodes"]


@pytest.mark.slow
def test_sweep_counts_the_compiles_of_its_commands(monkeypatch, run):
    monkeypatch.setattr(sweep, "SHORT", TINY_TRAINING | {"env": "tests.probes:Probe"})
    rows = run("sweep time --members 3 --commands 1")[:2]
    assert [(row[0], row[3]) for row in rows] == [("`train` commands, scaled from 1", "3"), ("one sweep", "1")]


def test_sweep_takes_turns_with_a_single_run(monkeypatch, run):
    taken = []
    single = speed.Workload(lambda: taken.append(1) or sum(range(10**6)))
    monkeypatch.setattr(sweep, "SHORT", {"env": "tests.probes:Probe", "steps": 9000, "width": 2})
    monkeypatch.setattr(sweep, "training", lambda env: single)
    assert len(run("sweep rate --members 3")) == 1 and len(taken) == 3


def test_slurm_writes_an_export_of_the_load_that_was_asked(tmp_path, run):
    folder = tmp_path / "made-up"
    folder.mkdir()
    slurm.write_export(folder / "jobs.txt", 100, load=3)
    (folder / "nodes.txt").write_text("NODELIST|GRES\nn[1-128]|gpu:8\n")
    (folder / "qos.txt").write_text("Name|MaxTRESPU\nnormal|gres/gpu=256\nhigh|\n")
    setting = jaxcluster.replay_trace(folder / "jobs.txt", 1024, "fcfs", since=0).settings[0]
    assert setting.jobs == 100 and setting.offered_load == pytest.approx(3, rel=0.01)
    assert [row[0] for row in run(f"slurm recordings {tmp_path}")] == ["made-up", "mean, without signs"]


def test_vector_env_times_both_loops(run):
    rows = run("vector-env --id tests.probes:Probe --num-envs 3 --turns 1")
    assert [row[0] for row in rows] == ["jitted Python loop", "`VectorEnv`"] and rows[1][3] == "1.00"


def test_curricula_trains_under_each(tmp_path, monkeypatch, capsys):
    class Calmable(Probe):
        presets = {name: Probe.default_params.replace(scale=x) for x, name in enumerate(["calm", "default", "harsh"])}
        dials = (Dial("scale", ("scale",), lambda state: (1, 1), 0.8, 0.7),)

    monkeypatch.setattr(jaxcluster, "make", lambda id: Calmable(), raising=False)
    assert (
        benchmarks.main(["curricula", "--out", str(tmp_path), "--seeds", "0", "--steps", "1", "--episodes", "2"]) == 0
    )
    assert "| agent, `regret` | 0.000 | 1.000 | 2.000 | 1.000 |" in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir()] == ["seed-0-steps-1-on-2-of-31337.json"]
