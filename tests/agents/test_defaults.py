"""`TrainConfig.suited_to`, and a run that takes its settings from one device to another."""

import json

import jax
import pytest

import jaxcluster
from jaxcluster.agents import MlpNetwork, TrainConfig, train
from jaxcluster.agents.defaults import default_network
from jaxcluster.wrappers import Wrapper
from tests.probes import Probe, Wide

TRUST = jaxcluster.make("Trust-v0")


@pytest.mark.parametrize("id", jaxcluster.env_ids())
def test_an_accelerator_gets_a_wider_batch_and_enough_updates(id):
    env = jaxcluster.make(id)
    cpu, gpu, tpu = (TrainConfig.suited_to(env, platform) for platform in ("cpu", "gpu", "tpu"))
    assert cpu == TrainConfig(**env.training_defaults) and gpu == tpu
    assert gpu.num_envs >= 4 * cpu.num_envs and gpu.steps > cpu.steps and gpu.learning_rate > cpu.learning_rate
    assert gpu.updates >= min(150, cpu.updates)


def test_what_the_user_names_comes_first():
    assert TrainConfig.suited_to(TRUST, "gpu", num_envs=64) == TrainConfig.suited_to(TRUST, "cpu", num_envs=64)
    assert TrainConfig.suited_to(TRUST, "gpu", steps=50_000) == TrainConfig.suited_to(TRUST, "cpu", steps=50_000)
    config = TrainConfig.suited_to(TRUST, "gpu", steps=6e6, learning_rate=0.5)
    assert (config.steps, config.learning_rate, config.num_envs) == (6_000_000, 0.5, 1024)
    assert jax.jit(lambda rate: TrainConfig.suited_to(TRUST, "gpu", learning_rate=rate).learning_rate)(0.5) == 0.5
    with pytest.raises(ValueError, match="did you mean 'gpu'"):
        TrainConfig.suited_to(TRUST, "gpus")


def test_a_large_observation_keeps_the_batch_narrow():
    assert [TrainConfig.suited_to(Wide(size=size), "gpu").num_envs for size in (2, 30_000)] == [8192, 1024]


def test_a_wrapper_that_changes_the_observation_gets_no_notes():
    class Clock(Wrapper):
        observation_space = jaxcluster.spaces.Box(0, 1, ())

    assert isinstance(default_network(Clock(TRUST), TrainConfig.suited_to(Clock(TRUST), "cpu")), MlpNetwork)


def test_a_run_resumes_on_a_cpu_with_what_a_gpu_chose(tmp_path, monkeypatch):
    class Brief(Probe):
        training_defaults = {"steps": 1200, "num_envs": 4, "rollout_length": 4, "minibatches": 1, "eval_presets": ""}

    def stop(row):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(jax, "default_backend", lambda: "gpu")
        train(Brief(), out=tmp_path, callback=stop)
    stored = json.loads((tmp_path / "config.json").read_text())
    assert (stored["platform"], stored["config"]["num_envs"]) == ("gpu", 16)
    assert train(Brief(), out=tmp_path, resume=True).history[-1]["steps"] == stored["config"]["steps"] == 4800
