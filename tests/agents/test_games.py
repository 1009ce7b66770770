"""Attacks and self-play, on a game small enough to solve by hand."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.agents import PPO, TrainConfig, checkpoint, load_run, sweep, train
from jaxcluster.agents.self_play import POOL_SIZE, Pool
from jaxcluster.core.catalogue import Family
from jaxcluster.core.game import AdversarySide, Game
from jaxcluster.core.keys import fold_in
from jaxcluster.wrappers import CustomReward
from tests.probes import Probe

SETTINGS = {"num_envs": 64, "rollout_length": 4, "minibatches": 2, "width": 2, "eval_presets": ""}
DAMPED = {"entropy_weight": 1.0, "final_fraction": 1.0}  # or the two would circle round their mixed strategies
SELF_PLAY = {**SETTINGS, **DAMPED, "steps": 256 * 160, "self_play": True, "pool_share": 1.0}


class Stakes(jaxcluster.Params):
    second_door: float = jaxcluster.param(1.0, "what a theft through door 1 costs; through door 0 it costs 3")
    script_door: int = jaxcluster.param(1, "where the scripted thief comes")


def _played(state, guarded, entered, params):
    loss = jnp.where(state | (guarded == entered), 0, jnp.where(entered == 0, 3, params.second_door))
    return jnp.bool_(True), jaxcluster.TimeStep(jnp.ones(1), -loss.astype(jnp.float32), jnp.bool_(True))


@dataclasses.dataclass(frozen=True, eq=False)
class Doors(jaxcluster.Environment):
    """A guard picks one of two doors, and so does a thief. The safest guard picks door 0 three times in four."""

    thief: object = None
    share: object = None

    max_steps, truncates, evaluation_episodes = 1, False, 512
    observation_space, action_space = jaxcluster.spaces.Box(0, 1, (1,)), jaxcluster.spaces.Discrete(2)
    default_params = Stakes()

    def reset(self, key, params):
        return jnp.bool_(False), jaxcluster.TimeStep(jnp.ones(1))

    def step(self, key, state, action, params):
        door = params.script_door
        if self.thief is not None:
            own = self.thief.act(fold_in(key, 0), self.thief.init(jnp.ones(1)), jnp.ones(1))[1]
            door = own if self.share is None else jnp.where(jax.random.uniform(key) < self.share, own, door)
        return _played(state, action, door, params)

    @property
    def _game(self):
        return DoorsGame(self)


class Thief(AdversarySide):
    max_steps, truncates, reset = 1, False, Doors.reset
    observation_space, action_space = Doors.observation_space, Doors.action_space
    training_defaults = SETTINGS | {"steps": 256 * 40, "learning_rate": 0.02}

    def step(self, key, state, action, params):
        state, timestep = _played(state, self.scheduler.act(key, (), jnp.ones(1))[1], action, params)
        return state, timestep.replace(reward=-timestep.reward)


@dataclasses.dataclass
class DoorsGame(Game):
    env: Doors
    scripts = ("second",)

    def scripted(self, name, params):
        return params.replace(script_door=1)

    def against(self, adversary, share=None):
        return Doors(adversary, share)

    def adversary_side(self, scheduler):
        return Thief(self.env, scheduler, Family())


class Guard(jaxcluster.Policy, jaxcluster.Params):
    first_door: float = jaxcluster.param(0.0)

    def act(self, key, memory, observation):
        return memory, (jax.random.uniform(key) >= self.first_door).astype(jnp.int32)


def test_an_attack_finds_the_unguarded_door_and_is_an_ordinary_run(tmp_path):
    result = jaxcluster.attack(Doors(), Guard(), out=tmp_path)
    assert result.returns["scripted"].mean == result.returns["second"].mean == 0
    assert result.attacked_return == result.returns["attack"].mean < -2.8
    assert result.history[-1]["return"] > 2.8 and "attacked return is -" in repr(result)
    with pytest.raises(ValueError, match=r"env.attacked.sha256 was"):
        jaxcluster.attack(Doors(), Guard(first_door=0.5), out=tmp_path, resume=True)
    with pytest.raises(ValueError, match="holds an adversary"):
        jaxcluster.compare(Doors(), [tmp_path])


class Stop(Exception):
    pass


def stop_after(update):
    def callback(row):
        if row["update"] >= update:
            raise Stop

    return callback


def test_self_play_resumes_bit_equal_and_is_harder_to_exploit(tmp_path):
    result = train(Doors(), SELF_PLAY, out=tmp_path / "whole")
    with pytest.raises(Stop):
        train(Doors(), SELF_PLAY, out=tmp_path / "broken", callback=stop_after(50))
    train(Doors(), out=tmp_path / "broken", resume=True)
    whole, broken = (checkpoint.read(tmp_path / name / "checkpoint.npz") for name in ("whole", "broken"))
    jax.tree.map(np.testing.assert_array_equal, whole, broken)
    assert len(np.unique(whole["pool.scores.bias"], axis=0)) == POOL_SIZE

    # Against the script alone a guard would keep to door 1, and lose 3. The value of the game is -0.75.
    losses = [jaxcluster.evaluate(Doors(), result.policy, 512, 0, Stakes(script_door=door)).returns for door in (0, 1)]
    assert min(map(np.mean, losses)) > -1.3
    assert 0.3 < result.history[-1]["adversary_return"] < 1.3


def test_the_pool_keeps_one_member_for_an_episode_and_draws_only_those_that_it_has():
    ppo = PPO(Doors(), TrainConfig(**SELF_PLAY))
    shapes = jax.eval_shape(ppo.init, 0)
    latest, earlier = jax.tree.map(jnp.zeros_like, (shapes.adversary.weights, shapes.pool))
    pool = Pool(latest, earlier, 3, jaxcluster.agents.MlpNetwork((2,), None, 8))

    def members(key):
        first = pool.act(key, pool.init(jnp.ones(1)), jnp.ones(1))[0]
        return first[0], pool.act(fold_in(key, 5), first, jnp.ones(1))[0][0]

    first, second = jax.jit(jax.vmap(members))(jax.random.split(jax.random.key(0), 3000))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(np.bincount(first) / 3000, [1 / 6] * 3 + [0] * (POOL_SIZE - 3) + [1 / 2], atol=0.03)


@pytest.mark.slow
def test_a_sweep_varies_how_often_the_pool_is_met(tmp_path):
    fixed = {name: value for name, value in SELF_PLAY.items() if name != "pool_share"}
    spec = {"env": f"{__name__}:Doors", **fixed, "grid": {"pool_share": [0.0, 1.0]}, "score": {"episodes": 256}}
    sweep(spec, out=tmp_path)
    runs = [load_run(folder, env=Doors()) for folder in sorted((tmp_path / "members").iterdir())]
    against_the_thief = {float(run.config.pool_share): run.history[-1]["adversary_return"] for run in runs}
    assert against_the_thief[0] > 1.8 and against_the_thief[1] < 1.3


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Probe(), "needs an environment with an adversary"),
        (CustomReward(Doors(), lambda timestep: timestep.reward), "without a wrapper"),
        (jaxcluster.make("Trust-v1", adversary="sneak"), "brings its own adversary"),
    ],
)
def test_a_game_is_needed(env, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(env, {"self_play": True}, out=tmp_path / "run")
    with pytest.raises(ValueError, match=message):
        jaxcluster.attack(env, "random", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.platforms
def test_self_play_on_trust_lowers_for_accelerators():
    ppo = PPO(env := jaxcluster.make("Trust-v1"), TrainConfig.suited_to(env, "cpu", self_play=True))
    state = jax.eval_shape(ppo.init, 0)
    exported = jax.export.export(jax.jit(lambda state: ppo.update(state)[0]), platforms=["cuda"])(state)
    assert "callback" not in exported.mlir_module() and "stablehlo.while" in exported.mlir_module()
