import csv
import json
import shutil

import pytest

import jaxcluster
from jaxcluster.agents import checkpoint, load_policy
from jaxcluster.cli import main
from tests.probes import LinearNetwork

SMALL = "--num-jobs 6 --num-gpus 3 --num-workers 2 --max-steps 24"
BRIEF = "--steps 512 --num-envs 8 --rollout-length 16 --minibatches 2 --eval-episodes 0"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "first"
    assert main(f"train --out {out} {SMALL} {BRIEF} --verify_cost=0.5 --seed 3".split()) == 0
    return out


def test_envs(command):
    listing = command("envs --json")["envs"]
    assert list(listing) == jaxcluster.env_ids()
    assert listing["Trust-v0"]["options"]["num_gpus"]["default"] == 16
    assert all(text in command("envs") for text in ("SentinelTask2-v0", "--attack-probability", "oracle_lite"))


def test_evaluate_agrees_with_python_and_with_its_csv(command, tmp_path):
    line = f"evaluate {SMALL} --policy blind --policy trust --episodes 50 --seed 4 --preset harsh --verify-cost 1"
    report = command(f"{line} --json --csv {tmp_path}/new/rows.csv")
    env = jaxcluster.make("Trust-v0", num_jobs=6, num_gpus=3, num_workers=2, max_steps=24)
    params = env.presets["harsh"].replace(verify_cost=1)
    blind, trust = (jaxcluster.evaluate(env, env.baselines[name], 50, 4, params).returns for name in ("blind", "trust"))
    assert report["policies"]["trust"]["return"]["mean"] == pytest.approx(trust.mean(), abs=1e-6)
    assert report["differences"]["trust"]["return"]["mean"] == pytest.approx((trust - blind).mean(), abs=1e-6)
    with open(tmp_path / "new" / "rows.csv") as file:
        assert [float(row["return"]) for row in csv.DictReader(file)] == pytest.approx([*blind, *trust], abs=1e-6)
    assert f"{trust.mean():.3f} ±" in command(line)


def test_a_run_is_evaluated_at_its_own_size_unless_told_otherwise(command, trained):
    report = command(f"evaluate --policy {trained} --episodes 1 --json")
    assert (report["options"]["num_gpus"], report["actions"]) == (3, {str(trained): "sampled"})
    assert "greedy actions" in command(f"evaluate --policy {trained} --episodes 2 --num-gpus 7 --greedy")


def test_names_stay_text(command, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained, "=[bold]x")
    assert "=[bold]x" in command("evaluate --policy =[bold]x --episodes 1 --csv rows.csv")
    assert (tmp_path / "rows.csv").read_text().splitlines()[1].startswith("'=[bold]x,0,")


def test_config_repeats_a_run_and_the_table_holds_the_baselines(command, trained, tmp_path):
    report = command(f"train --config {trained} --out {tmp_path} --eval-episodes 50 --json")
    assert (tmp_path / "checkpoint.npz").read_bytes() == (trained / "checkpoint.npz").read_bytes()
    assert list(report["policies"]) == ["agent", *jaxcluster.make().baselines]
    assert report["params"]["verify_cost"] == 0.5
    assert json.loads((tmp_path / "evaluation.json").read_text())["policies"] == report["policies"]


def test_fine_tuning_at_another_size(command, trained, tmp_path):
    command(f"train --init-from {trained} --out {tmp_path} {BRIEF} --num-jobs 9 --learning-rate 0")
    ours, theirs = (
        checkpoint.under(checkpoint.read(path / "checkpoint.npz"), "weights") for path in (tmp_path, trained)
    )
    assert all((ours[name] == theirs[name]).all() for name in theirs)


def test_own_network_and_reward_must_be_named_again(command, tmp_path):
    network, reward = "--network tests.probes:LinearNetwork", "--reward tests.probes:doubled"
    command(f"train --out {tmp_path} {SMALL} {BRIEF} {network} {reward}")
    rows = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert max(row["return"] or 0 for row in rows) > 10
    assert reward in command(f"train --out {tmp_path} --resume", 2)[1]
    assert "--network" in command(f"train --out {tmp_path} --resume {reward}", 2)[1]
    assert "--network" in command(f"evaluate --policy {tmp_path}", 2)[1]
    command(f"train --out {tmp_path} --resume {network} {reward} --eval-episodes 0")
    report = command(f"evaluate --policy {tmp_path} --policy tests.probes:Idle {network} --episodes 4 --json")
    assert report["policies"]["tests.probes:Idle"]["return"]["mean"] == 0
    assert load_policy(tmp_path, network=LinearNetwork()).network == LinearNetwork()


def test_own_environment_in_the_default_folder(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = f"train tests.probes:Probe --rule match --max-steps 2 --cut --scale 3 {BRIEF} --json"
    out = command(line)["out"]
    assert out == "runs/tests.probes-Probe-1"
    stored = json.loads((tmp_path / out / "config.json").read_text())
    assert stored["env"]["options"] == {"rule": "match", "max_steps": 2, "cut": True, "elapsed": 1.0}
    assert "never imports code" in command(f"evaluate --policy {out}", 2)[1]
    assert command(f"evaluate tests.probes:Probe --policy {out} --json")["policies"][out]["return"]["mean"] == 1


def test_a_plain_class_keeps_its_options_and_its_keys(command, tmp_path):
    command(f"train tests.probes:Plain --length 3 {BRIEF} --width 2 --out {tmp_path}/a")
    assert "options.length was 3" in command(f"train tests.probes:Plain --length 4 --resume --out {tmp_path}/a", 2)[1]
    for how in (f"--resume --out {tmp_path}/a", f"{BRIEF} --init-from {tmp_path}/a --out {tmp_path}/b"):
        report = command(f"train tests.probes:Plain {how} --eval-episodes 2 --json")
        assert report["policies"]["agent"]["length"]["mean"] == 3


def test_bench(command, monkeypatch):
    monkeypatch.setattr("jaxcluster.testing.speed._STEPS_PER_CALL", 1)
    result = command(f"bench {SMALL} --batch-sizes 3000 --seconds 0.01 --json")
    (row,) = result["envs"]["Trust-v0"]["batches"]
    assert row["batch_size"] == 3000 and min(row.values()) > 0 and "jax" in result["machine"]


def test_bench_times_training(command):
    result = command("bench tests.probes:Probe --train --batch-sizes 4 --seconds 0.01 --json")
    (row,) = result["envs"]["tests.probes:Probe"]["batches"]
    assert row["batch_size"] == 4 and min(row.values()) > 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "did you mean 'train'"),
        ("train Trust", "did you mean 'Trust-v0'"),
        ("train --num-gpu 4", "did you mean '--num-gpus'"),
        ("train --learning-rat 4", "did you mean '--learning-rate'"),
        ("train --attack-probability 1.5", "attack_probability must be between 0 and 1"),
        ("train --attack-probability -0.1", "attack_probability must be between 0 and 1"),
        ("train --attack-probability nan", "attack_probability must be between 0 and 1"),
        ("train --attack-probability high", "must be a number"),
        ("train --attack-probability", "needs a value"),
        ("train --num-jobs 0", "num_jobs must be between 1"),
        ("train --num-workers 257", "num_workers must be between 1 and 256"),
        ("train --steps 0", "steps must be between 1"),
        ("train --steps inf", "whole number"),
        ("train --minibatches 7", "must divide"),
        ("train --curriculum fixd", "did you mean 'fixed'"),
        ("train --num-envs 16000000 --num-jobs 4000", "GB of memory"),
        ("train --out {run}", "already exists"),
        ("train --out {run} --resume --steps 9999", "config.steps was 512 and is now 9999"),
        ("train --resume", "--out"),
        ("train --resume --out nowhere", "no run in nowhere"),
        ("train --init-from nowhere", "no run in nowhere"),
        ("train SentinelTask1-v0 --init-from {run}", "does not fit"),
        ("train --network tests.probes:Idle", "not a Module"),
        ("train --reward nothing", "expected module:object"),
        ("evaluate --policy trusty", "did you mean 'trust'"),
        ("evaluate --policy runs/missing", "no run folder"),
        ("evaluate --preset hash", "did you mean 'harsh'"),
        ("evaluate --episodes 0", "episodes must be between 1"),
        ("evaluate --csv .", "not a regular file"),
        ("evaluate SentinelTask1-v0 --policy random --policy {run}", "another kind of environment"),
        ("evaluate SentinelTask1-v0 --policy tests.probes:Idle", "gives actions of shape"),
        ("bench --batch-sizes 1000000000", "GB of memory"),
        ("train --curriculum fixed --curriculum-step 0.2", "has no effect"),
        ("train --out {run} --resume --init-from {run}", "did not start from there"),
        ("train tests.probes:Plain", "missing a required argument: 'length'"),
        ("evaluate --policy tests.probes:small", "cannot call"),
        ("evaluate --policy {run} --network tests.probes:LinearNetwork", "no policy is one"),
        ("bench --train --policy trust", "takes no --policy"),
        ("bench --compile-for h1000", "did you mean 'h100'"),
        ("train --remember --recurrent", "do not go together"),
        ("bench --batch-sizes 0", "batch size must be between"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(command, trained, tmp_path, monkeypatch, line, message):
    monkeypatch.chdir(tmp_path)
    out, err = command(line.format(run=trained), 2)
    assert out == "" and err.count("\n") == 1 and message in err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("line", ["evaluate --policy {}", "train --resume --out {}", "train --init-from {}"])
def test_a_damaged_checkpoint(command, trained, tmp_path, line):
    copy = shutil.copytree(trained, tmp_path / "copy")
    (copy / "checkpoint.npz").write_bytes((trained / "checkpoint.npz").read_bytes()[:-500])
    assert "is damaged" in command(line.format(copy), 2)[1]
