import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import jaxcluster
from jaxcluster.wrappers import GymnasiumEnv, GymnasiumVectorEnv
from tests.envs.test_every_env import SHORTER
from tests.probes import Probe

PROBE = Probe("match", max_steps=2)
SIZES = SHORTER | {
    id: {"num_jobs": 7, "num_gpus": 3, "num_workers": 2, "max_steps": 40} for id in ("Trust-v0", "Trust-v1")
}
FAMILIES = [id for id in jaxcluster.env_ids() if id not in ("SentinelTask2-v0", "SentinelTask3-v0")]


@pytest.mark.slow
@pytest.mark.parametrize("id", FAMILIES)
def test_the_checker_passes_and_the_mask_agrees_with_the_rules(id):
    env = gymnasium.make(f"jaxcluster:{id}", **SIZES.get(id, {})).unwrapped
    check_env(env)
    env.action_space.seed(0)
    _, info = env.reset(seed=0)
    for _ in range(20):
        mask = info.get("action_mask")
        if mask is not None and info["decision"]:
            for wanted in (1, 0):
                for action in env.np_random.permutation(np.flatnonzero(mask == wanted))[:20]:
                    assert copy.copy(env).step(action)[4]["illegal_action"] != wanted, action
        seen, _, terminated, truncated, info = env.step(env.action_space.sample(mask))
        assert seen in env.observation_space
        if terminated or truncated:
            _, info = env.reset()


@pytest.mark.parametrize("id", jaxcluster.env_ids())
def test_every_id_is_registered_with_a_native_vector_env(id):
    spec = gymnasium.spec(id)
    assert spec.kwargs == {"env": id}
    assert gymnasium.envs.registration.load_env_creator(spec.vector_entry_point) is GymnasiumVectorEnv


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_vector_env_plays_as_gymnasiums_own_does(mode):
    ours = GymnasiumVectorEnv(PROBE, 3, autoreset_mode=mode)
    theirs = SyncVectorEnv([lambda: GymnasiumEnv(PROBE)] * 3, autoreset_mode=mode)
    assert (ours.metadata["autoreset_mode"], ours.action_space) == (mode, theirs.action_space)
    assert ours.observation_space == theirs.observation_space
    for seed in (0, 4, [9, 2, 5]):
        np.testing.assert_array_equal(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0], strict=True)
        for step in range(2):
            (seen, *own, info), (other_seen, *other, other_info) = (env.step([0, 1, 1]) for env in (ours, theirs))
            np.testing.assert_array_equal(own, other)
            if step and mode is AutoresetMode.SAME_STEP:  # the next episodes are drawn otherwise
                assert not seen[:, 1].any() and info["_final_obs"].all()
                seen, other_seen = np.stack(info["final_obs"]), np.stack(other_info["final_obs"])
            np.testing.assert_array_equal(seen, other_seen)
    assert ours.action_masks().tolist() == [[True, True]] * 3


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED])
def test_a_reset_mask_resets_some_episodes_as_gymnasiums_own_does(mode):
    def play(env):
        def reset(seed, *chosen):
            seen, info = env.reset(seed=seed, options={"reset_mask": np.isin(range(3), chosen)})
            return seen, info["_action_mask"]

        def step():
            return env.step([0, 1, 1])[:4]

        return [env.reset(seed=0)[0], step(), reset(5, 1), step(), reset([7, 8, 9], 0, 2), step()]

    ours = play(GymnasiumVectorEnv(PROBE, 3, autoreset_mode=mode))
    np.testing.assert_equal(ours, play(SyncVectorEnv([lambda: GymnasiumEnv(PROBE)] * 3, autoreset_mode=mode)))
    assert [ours[step][2].tolist() for step in (3, 5)] == [[1, 0, 1], [0, 1, 0]]
    with pytest.raises(gymnasium.error.ResetNeeded):
        GymnasiumVectorEnv(PROBE, 3).reset(options={"reset_mask": np.arange(3) > 0})


def test_the_step_after_an_end_begins_a_new_episode_and_pays_nothing():
    env = GymnasiumVectorEnv(PROBE, 3)
    env.reset(seed=0)
    seen, reward, terminated, truncated = map(np.array, zip(*(env.step([1] * 3)[:4] for _ in range(60)), strict=True))
    assert terminated[:, 0].tolist() == [0, 1, 0] * 20 and not truncated.any()
    assert not seen[2::3, :, 1].any() and not reward[2::3].any()
    assert 0.2 < seen[2::3, :, 0].mean() < 0.8 and len(np.unique(seen[2::3, :, 0], axis=0)) > 2


def test_parameters_change_at_a_reset_and_stay(compiles):
    env = GymnasiumEnv(PROBE, params={"scale": 2})
    rewards = []
    for options in (None, {"params": {"scale": 5}}, None, {"params": "default"}):
        rewards.append(env.step(int(env.reset(options=options)[0][0]))[1])
    assert rewards == [2, 5, 5, 1] and compiles.count("_step") <= 1


def test_without_flattening_the_spaces_are_the_environments_own():
    trust = GymnasiumEnv("Trust-v0", flat_observation=False, flat_action=False, **SIZES["Trust-v0"])
    assert trust.action_space.nvec.tolist() == [5, 7, 3, 2] and trust.observation_space["workers/ledger"].shape == (
        2,
        4,
    )
    assert set(GymnasiumEnv("Fleet-v0", flat_action=False).action_space) == {"priority", "eligible"}


def test_mistakes_name_their_cause():
    env, vector = GymnasiumEnv(PROBE), GymnasiumVectorEnv(PROBE, 3)
    for fresh in (env, vector):
        with pytest.raises(gymnasium.error.ResetNeeded):
            fresh.step(0)
        with pytest.raises(ValueError, match="only after reset"):
            fresh.action_masks()
        fresh.reset()
    for message, call in {
        "integers of shape": lambda: env.step(0.5),
        r"shape \(3,\)": lambda: vector.step([0, 1]),
        "a seed must be": lambda: env.reset(seed=-1),
        "one seed or 3": lambda: vector.reset(seed=[1, 2]),
        "did you mean 'params'": lambda: env.reset(options={"param": {}}),
        "unknown preset": lambda: GymnasiumEnv(PROBE, params="harsh"),
        "another environment": lambda: GymnasiumEnv("Autotune-v0", params=PROBE.default_params),
        "go with an id": lambda: GymnasiumEnv(PROBE, max_steps=3),
        "num_envs must be": lambda: GymnasiumVectorEnv(PROBE, 0),
        "unknown autoreset_mode": lambda: GymnasiumVectorEnv(PROBE, autoreset_mode="Never"),
        "reset_mask must be bool": lambda: vector.reset(options={"reset_mask": np.ones(3)}),
        "at least one": lambda: vector.reset(options={"reset_mask": np.zeros(3, bool)}),
        "must reset all": lambda: vector.reset(options={"reset_mask": np.arange(3) > 0, "params": "default"}),
        "flat_action=False": lambda: GymnasiumEnv("Trust-v0", num_jobs=1000, num_gpus=1000),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
