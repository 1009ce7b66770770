import codecs
import json
import os
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
import submitit  # noqa: F401  (its import closes logging's streams, which within a test would be pytest's own)
from tensorboardX.proto.event_pb2 import Event

from jaxcluster.agents.sweeps import launcher
from jaxcluster.cli import main
from tests.probes import TINY_SWEEP

ROOT = Path(__file__).parents[2]
SMALLEST = (
    'env = "Trust-v0"\nsteps = 300_000\nseeds = 3\n[grid]\nlearning_rate = [1e-3, 4e-3]\nverify_cost = [0.1, 0.5]\n'
)
TINY = "".join(f"{name} = {json.dumps(value)}\n" for name, value in TINY_SWEEP.items() if name != "score")
TINY += "seeds = 2\n[score]\nepisodes = 64\n[grid]\nlearning_rate = [0.0, 0.03]\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("ROWS_FILE", str(tmp_path / "rows"))
    return lambda text: Path("s.toml").write_bytes(text if isinstance(text, bytes) else text.encode())


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def scalars(folder, tag):
    """Reads TensorBoard's records: a length and its checksum, an event and its checksum."""
    data, found = b"".join(path.read_bytes() for path in sorted(Path(folder).iterdir())), []
    while data:
        end = 12 + struct.unpack("<Q", data[:8])[0]
        event, data = Event.FromString(data[12:end]), data[end + 4 :]
        found += [(event.step, value.simple_value) for value in event.summary.value if value.tag == tag]
    return found


def test_a_dry_run_writes_and_compiles_nothing(command, write, compiles):
    write(codecs.BOM_UTF8 + (SMALLEST + "num_envs = [32, 64]\n").replace("\n", "\r\n").encode())
    plan = command("sweep s.toml --dry-run --json --out out --memory 0.02")
    assert (plan["members"], plan["compiles"], len(plan["configurations"])) == (24, 2, 8)
    assert [(group["settings"], group["members"]) for group in plan["groups"]] == [
        ({"num_envs": n}, 12) for n in (32, 64)
    ]
    assert 1e7 < plan["memory_bytes"] <= 2e7 and "chunk" not in compiles and not Path("out").exists()


def test_a_dry_run_warns_of_unequal_tasks_and_repeated_draws(write, capsys):
    write("samples = 8\n[random]\nverify_cost = {choice = [0.1, 0.5]}")
    assert main(["sweep", "s.toml", "--dry-run"]) == 0
    err = capsys.readouterr().err
    assert "easy ones win" in err and "6 draw(s) repeat" in err


def test_slurm_jobs_are_waited_for_until_the_queue_is_known_to_lack_them(command, write, monkeypatch):
    write(TINY + "[slurm]\njobs = 2\npartition = 'big'\n")
    queue = "echo >> asked; case $(wc -l < asked) in 1) echo 7_0 7_1 70;; 2) exit 1;; 3) echo 7_1;; *) echo 70;; esac"
    of_a_job = {"SLURM_JOB_ID": "3", "SLURM_MEM_PER_CPU": "100", "SLURM_CPU_BIND": "mask_cpu:0x1"}
    of_the_user = {"SLURM_CONF": "slurm.conf", "SBATCH_ACCOUNT": "lab"}
    for name, value in (of_a_job | of_the_user).items():
        monkeypatch.setenv(name, value)
    submit = "env | cut -d= -f1 | grep -E '^S(LURM|BATCH)_' > inherited; echo Submitted batch job 7"
    for name, script in {"sbatch": submit, "srun": "", "squeue": queue}.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    monkeypatch.setattr(launcher, "_LAG_SECONDS", 0)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    assert "4 member(s) are unfinished" in command("sweep s.toml --out out --launcher slurm", 1)[1]
    script = Path("out/jobs/7_submission.sh").read_text()
    assert all(f"#SBATCH --{line}" in script for line in ("array=0-1", "partition=big", "requeue", "signal=USR2@30"))
    assert Path("asked").read_text() == "\n" * 4 and not list(Path("out").rglob("*.pkl"))
    assert set(Path("inherited").read_text().split()) & {*of_a_job, *of_the_user} == set(of_the_user)
    assert os.environ.items() >= (of_a_job | of_the_user).items()


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.toml")), ids=lambda path: path.name)
def test_the_examples_are_valid(command, path):
    assert "compile(s), estimated memory" in command(f"sweep {path} --dry-run")


def test_the_table_the_loggers_and_compare(command, write):
    write(TINY)
    printed = command("sweep s.toml --out out --tensorboard --callback tests.probes:keep_row")
    report = command("sweep s.toml --out out --resume --json")
    assert f"it scores {report['winner']['fresh']['mean']:.3f}" in printed and "Configuration 1 minus 0: +" in printed
    logged = lines("out/members/0003/metrics.jsonl")
    assert [row for row in lines("rows") if row["member"] == 3 and row.pop("pid")] == [
        {"member": 3, "configuration": 1, "seed": 1} | row for row in logged
    ]
    assert scalars("out/tensorboard/0003", "return") == [(row["steps"], row["return"]) for row in logged]
    comparison = command("compare out 0 1 --metric length --json")
    assert comparison["difference"]["mean"] == 0 and "use at least 5" in comparison["warnings"][0]
    assert "did you mean 'return'" in command("compare out 0 1 --metric retrun", 2)[1]

    command("train tests.probes:Probe --config out/members/0003 --out run --eval-episodes 0 --tensorboard")
    assert scalars("run/tensorboard", "return") == scalars("out/tensorboard/0003", "return")


def test_if_every_member_diverges_the_status_says_so(command, write):
    write(TINY.replace("[0.0, 0.03]", "[1e38]"))
    assert "every member diverged" in command("sweep s.toml --out out", 1)[1]
    assert Path("out/results.csv").read_text().count(",diverged,") == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            SMALLEST + "learning_rat = [1]",
            "line 7: unknown setting for Trust-v0 'learning_rat'; did you mean 'learning_rate'",
        ),
        (SMALLEST + "attack_probability = [0.1, 2]", "line 7: attack_probability must be between 0 and 1"),
        (SMALLEST + "num_gpus = [4, 0]", "line 7: num_gpus must be between 1"),
        (SMALLEST + "num_gpus = [4.5]", "line 7: num_gpus must be a whole number"),
        (SMALLEST + "clip = 0.1", "line 7: clip must be a list"),
        (SMALLEST + "clip = []", "line 7: clip must be a list"),
        (SMALLEST + "clip = [1, 1.0]", "line 7: clip lists a value twice"),
        (SMALLEST + "clip = [[1]]", "line 7: each value of clip must be one"),
        (SMALLEST + "clip = [nan]", "line 7: clip must be between"),
        (SMALLEST + "steps = [1]", "line 7: steps is set twice"),
        (SMALLEST + "seed = [1]", "line 7: the seeds are set twice"),
        (SMALLEST + "clip = [1,\n", "not valid TOML"),
        (SMALLEST + "[score]\nmetric = 'completion'", "line 8: unknown metric 'completion'; did you mean"),
        (
            SMALLEST + "[score]\n'episode' = 5",
            "line 8: unknown setting for Trust-v0 'episode'; did you mean 'episodes'",
        ),
        (SMALLEST + "[slurm]\npartiton = 'a'", "line 8: unknown Slurm setting 'partiton'"),
        (SMALLEST + '[slurm]\npartition = "a\\nb"', "line 8: partition must be one line"),
        ("[grid]\nseeds = 3", "line 2: seeds cannot be under [grid]"),
        ("\n[gird]\nclip = [1]", "line 2: unknown table 'gird'; did you mean 'grid'"),
        ("grid = 3", "line 1: grid must be a table"),
        ("seeds = 2\ngrid = {clip = [-1]}", "line 2: clip must be between"),
        ("clip = [0.1, 0.2]", "put it under [grid]"),
        ("clip = true", "line 1: clip must be a number"),
        ("clip = '0.1'", "line 1: clip must be a number"),
        ("seeds = 0", "line 1: seeds must be between 1"),
        ("seeds = 1000\n[grid]\nsteps = " + str(list(range(1, 1000))), "999,000 members, and the limit is 100,000"),
        ("env = 'Trust'", "line 1: unknown environment 'Trust'; did you mean"),
        ("env = 'tests.probes:Wide'\n[score]\nsize = 3", "line 2: the network's weights depend on a size"),
        ("env = 3", "line 1: env must be text"),
        ("preset = 'hash'", "line 1: unknown preset"),
        ("minibatches = 7", "line 1: minibatches (7) must divide"),
        ("network = 'tests.probes:LinearNetwork'\nwidth = 3", "line 2: width is of the built-in network"),
        ("curriculum = 'fixed'\ncurriculum_step = 0.2", "line 2: curriculum_step has no effect"),
        ("env = 'SentinelTask3-v0'\nattack_probability = 0.9", "sets attack_probability itself"),
        ("samples = 3", "line 1: samples has no effect"),
        ("[random]\nclip = {uniform = [0, 1]}", "line 1: [random] needs the number of draws"),
        ("samples = 2\n[random.clip]\nuniform = [1, 0]", "line 2: clip needs two finite numbers"),
        ("samples = 2\n[random]\nclip = {log_uniform = [0, 1]}", "line 3: clip is log_uniform"),
        ("samples = 2\n[random]\nclip = {loguniform = [1, 2]}", "did you mean 'log_uniform'"),
        ("samples = 2\n[random]\ndiscount = {uniform = [0.9, 1.1]}", "line 3: discount must be between"),
        ("num_envs = 16_000_000\nnum_jobs = 4000", "memory budget"),
        (b"\n'caf\xe9' = 1", "'caf\u00e9'"),
        ("#" * 1_000_001, "at most 1,000,000 bytes"),
    ],
    ids=lambda value: repr(value[-24:]),
)
def test_a_mistake_in_the_file_gets_one_line_and_leaves_nothing(command, write, text, message):
    write(text)
    out, err = command("sweep s.toml --out out", 2)
    assert out == "" and err.count("\n") == 1 and message in err and not Path("out").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sweep s.toml", "--out"),
        ("sweep missing.toml --out out", "cannot read the sweep file missing.toml"),
        ("sweep s.toml --out out --resume", "no sweep in out"),
        ("sweep s.toml --out out --devices 99", "99 devices were asked for"),
        ("sweep s.toml --out out --batch 0", "batch must be between 1"),
        ("sweep s.toml --out out --memory -1", "memory must be between"),
        ("sweep s.toml --out out --jobs 2", "no effect without a launcher"),
        ("sweep s.toml --out out --launcher slrum", "did you mean 'slurm'"),
        ("sweep s.toml --out out --launcher slurm", "sbatch, srun or squeue was not found"),
        ("sweep s.toml --out out --tensorboard", "pip install '.[tensorboard]'"),
        ("sweep s.toml --out out --callback nowhere:log", "cannot import"),
        ("compare . 0 1", "no sweep in"),
        ("train --out out --devices 99", "99 devices were asked for"),
        ("train --out out --distributed", "needs srun or mpirun"),
        ("train --out out --process-id 0", "go together"),
        ("train --out out --coordinator localhost --num-processes 2 --process-id 0", "HOST:PORT"),
        ("train --out out --coordinator localhost:1 --num-processes 2 --process-id 2", "below --num-processes"),
    ],
)
def test_a_mistake_in_the_flags(command, write, monkeypatch, line, message):
    write(TINY)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("SLURM_STEP_NODELIST", raising=False)
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    assert message in command(line, 2)[1] and not Path("out").exists()


@pytest.mark.slow
def test_a_killed_sweep_and_a_preempted_job_end_as_an_unbroken_sweep(command, write):
    write(TINY.replace("steps = 640", "steps = 32000").replace("seeds = 2", "seeds = 4"))
    command("sweep s.toml --out whole --batch 2")

    with subprocess.Popen(
        [sys.executable, "-m", "jaxcluster", *["sweep", "s.toml", "--out", "out", "--batch", "2"]]
    ) as process:
        while process.poll() is None and not Path("out/members/0002/checkpoint.npz").exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL and "pending" in Path("out/results.csv").read_text()

    command("sweep s.toml --out out --batch 2 --resume --launcher local --jobs 1 --callback tests.probes:preempt_once")
    rows = lines("rows")
    assert min(row["member"] for row in rows) >= 2 and len({row["pid"] for row in rows}) == 2
    assert "this job is preempted" in "".join(path.read_text() for path in Path("out/jobs").glob("*.err"))
    assert not list(Path("out").rglob("*.pkl"))
    for name in ("results.csv", "summary.json"):
        assert Path("out", name).read_text() == Path("whole", name).read_text()


@pytest.mark.slow
def test_jobs_that_fail_are_reported(command, write):
    write(TINY)
    err = command("sweep s.toml --out out --launcher local --jobs 2 --callback tests.probes:broken_logger", 1)[1]
    assert "4 member(s) are unfinished" in err and "the logger is broken" in err
    assert len(list(Path("out/jobs").glob("*.err"))) == 2
