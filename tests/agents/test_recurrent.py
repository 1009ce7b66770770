"""Networks with a carry, on a task that cannot be solved without one."""

import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest

import jaxcluster
from jaxcluster.agents import Categorical, TrainConfig, load_policy, ppo, sweep, train
from jaxcluster.agents.defaults import default_network
from jaxcluster.agents.learner import Learner
from jaxcluster.agents.models import first_carry
from tests.probes import Probe, Recall

SETTINGS = {"steps": 30_000, "num_envs": 32, "rollout_length": 8, "minibatches": 2, "width": 4, "learning_rate": 0.02}


class Counting(nn.Module):
    """Its carry and its value are the steps that it has seen, from 10."""

    def initial_carry(self, observation):
        return {"seen": jnp.float32(10)}

    @nn.compact
    def __call__(self, carry, observation):
        return {"seen": carry["seen"] + 1}, Categorical(nn.Dense(2)(observation)), carry["seen"]


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize("minibatches", [2, 8])  # the second cuts the sequences in time too
def test_the_carry_is_cleared_at_both_kinds_of_end(cut, minibatches):
    env, config = Probe(max_steps=3, cut=cut), TrainConfig(num_envs=2, rollout_length=8, minibatches=minibatches)
    learner, params = Learner(env, Counting()), env.default_params

    @jax.jit
    def run():
        state = learner.init(0, params, config).replace(value_scale=ppo.ValueScale(*jnp.array([0.0, 1, 1])))
        inputs, _, steps = learner.collect(jax.random.key(0), state, params, config)[1]
        samples = ppo.Sample(steps.decision, steps.log_prob, steps.reward, steps.value, steps.done, None)
        weights = state.weights, state.critic
        return steps, ppo.update_parameters(learner.model, weights, state.optimizer, inputs, samples, config)[2]

    steps, losses = run()
    assert steps.value[:, 0].tolist() == [10, 11, 12, 10, 11, 12, 10, 11]
    assert steps.bootstrap_value[:, 0].tolist() == [0, 0, 13 * cut, 0, 0, 13 * cut, 0, 0]
    assert losses["value_loss"] == 0  # so the gradient steps met the same carries


def test_it_recalls_what_an_agent_without_memory_cannot(command, tmp_path):
    flags = "".join(f" --{name} {value}" for name, value in SETTINGS.items())
    report = command(f"train tests.probes:Recall --recurrent {flags} --out {tmp_path} --eval-episodes 256 --json")
    assert report["policies"]["agent"]["return"]["mean"] > 0.95
    assert jaxcluster.evaluate(Recall(), load_policy(tmp_path, greedy=True), 256).returns.mean() == 1
    assert train(Recall(), SETTINGS).history[-1]["return"] == pytest.approx(0.5, abs=0.1)


def test_a_sweep_tells_the_two_apart(tmp_path):
    result = sweep({"env": "tests.probes:Recall", **SETTINGS, "grid": {"recurrent": [False, True]}}, tmp_path)
    assert [member["return"] for member in result.members] == pytest.approx([0.5, 1], abs=0.06)
    assert json.loads((tmp_path / "members/0001/config.json").read_text())["network"]["kind"] == "RecurrentMlpNetwork"


def test_which_environments_have_a_built_in_one():
    trust = jaxcluster.make("Trust-v0")
    config = TrainConfig.suited_to(trust, "cpu", recurrent=True)
    assert not config.remember and type(default_network(trust, config)).__name__ == "RecurrentClusterNetwork"
    with pytest.raises(ValueError, match="do not go together"):
        config.replace(remember=True)
    with pytest.raises(ValueError, match="no built-in recurrent network"):
        default_network(jaxcluster.make("Queue-v0"), config)
    assert type(default_network(jaxcluster.make("Autotune-v0"), config)).__name__ == "RecurrentMlpNetwork"


def test_a_carry_may_come_from_a_cell():
    class InSetup(nn.Module):
        def setup(self):
            self.cell = nn.LSTMCell(4)

        def initial_carry(self, observation):
            return self.cell.initialize_carry(jax.random.key(0), observation.shape)

    class Inline(nn.Module):
        def initial_carry(self, observation):
            return nn.LSTMCell(4).initialize_carry(jax.random.key(0), observation.shape)

    assert [part.shape for part in first_carry(InSetup(), jnp.zeros(2))] == [(4,), (4,)]
    with pytest.raises(ValueError, match="nowrap"):
        first_carry(Inline(), jnp.zeros(2))
