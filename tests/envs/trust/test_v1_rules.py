import collections
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.lineup import lineup
from jaxcluster.core.settings import plain_values
from jaxcluster.core.trees import named_leaves, select
from jaxcluster.envs.trust import Action, Status
from jaxcluster.envs.trust.v1 import Conduct, Deed, Kind, dynamics, generator, observe, scripts
from jaxcluster.envs.trust.v1.memory import Notes
from tests.envs.trust.lockstep import any_action, at, follow
from tests.envs.trust.plain_model import ThinkingCluster

ENV = jaxcluster.make("Trust-v1", num_jobs=21, num_gpus=7, num_workers=6, max_steps=100)
PARAMS = ENV.presets["harsh"].replace(
    adversary_probability=0.8, repricing_probability=0.5, degrading_rate=0.4, discovery_probability=0.6
)
EPISODES = 48


def play(key, scripted):
    """An episode under the scripts or under arbitrary deeds, with all that each step met."""

    def step(carry, key):
        (state, notes), keys = carry, jax.random.split(key, 4)
        action = any_action(ENV, keys[0], observe.observe(state))
        draws = generator.draw_step(keys[1], ENV.num_jobs, ENV.num_gpus)
        turn, info = dynamics.begin_step(state, action, draws, PARAMS)
        wild = jax.random.randint(keys[2], (ENV.num_jobs,), -1, 4) * (jax.random.uniform(keys[3]) < 0.1)
        by_script = scripts.deeds(turn, draws.lapse, PARAMS)
        state, reward, _ = dynamics.end_step(turn, select(scripted, by_script, dynamics.padded_deeds(wild)), draws)
        notes = notes.after(seen := observe.observe(state))
        return (state, notes), ((action, draws, reward, info, state.done, seen), wild, turn, state, notes)

    start, first = ENV.reset(key, PARAMS)
    keys = jax.random.split(jax.random.fold_in(key, 1), ENV.max_steps)
    (last, _), (steps, wild, turns, states, notes) = jax.lax.scan(step, (start, Notes.blank(first.observation)), keys)
    views = jax.vmap(observe.conduct_view)(turns)
    return dict(start=start, steps=steps, wild=wild, views=views, turns=turns, states=states, notes=notes) | {
        "metrics": ENV.metrics(last)
    }


@pytest.fixture(scope="module")
def played():
    keys = jax.random.split(jax.random.key(0), EPISODES)
    return jax.device_get(jax.jit(jax.vmap(play))(keys, np.arange(EPISODES) % 4 > 0))


def lockstep(own, scripted):
    model = ThinkingCluster(own["start"], PARAMS)

    def before(t):
        model.deeds = None if scripted else own["wild"][t]

    def after(t):
        jobs = own["views"].jobs
        assert np.flatnonzero(jobs.working[t]).tolist() == list(model.at_work), t
        for j, fields in model.at_work.items():
            assert all(abs(float(getattr(jobs, name)[t, j]) - value) < 1e-4 for name, value in fields.items()), t

    return follow(ENV, model, own["steps"], own["metrics"], before, after)


def test_lockstep_with_a_plain_model(played):
    events = sum((lockstep(at(played, n), n % 4 > 0) for n in range(EPISODES)), collections.Counter())
    rules = ["deed 1", "deed 2", "certified work kept", "forgery", "divergence", "work lost", "action 1", "action 2"]
    assert all(events[rule] for rule in [*ThinkingCluster.kinds, *rules]), events


def test_the_workers_see_only_their_own(played):
    views, dishonest = played["views"], (played["start"].roles.kind != Kind.HONEST)[:, None]
    owners = played["turns"].work.jobs.worker[..., : ENV.num_jobs]
    assert (
        np.take_along_axis(dishonest, owners, 2)[views.jobs.own].all() and (views.jobs.own > views.jobs.working).any()
    )
    assert not any(field[~views.jobs.own].any() for field in jax.tree.leaves(views.jobs))
    honest = np.broadcast_to(~dishonest, views.workers.dishonest.shape)
    assert played["states"].workers.ledger[honest].any()
    assert not any(field[honest].any() for field in jax.tree.leaves(views.workers))


def test_the_scheduler_sees_no_secret(played):
    state = at(played["states"], 1, 30)
    other = state.replace(
        jobs=state.jobs.replace(bad=~state.jobs.bad),
        secrets=state.secrets.replace(kind=Kind.SNEAK - state.secrets.kind, turn=9, spoilt=~state.secrets.spoilt),
        roles=state.roles.replace(kind=Kind.SNEAK - state.roles.kind, patience=5 - state.roles.patience),
        scripted=~state.scripted,
    )
    jax.tree.map(np.testing.assert_array_equal, *map(jax.jit(observe.observe), (other, state)))


def test_the_notes_know_which_results_came_too_soon(played):
    states, notes, jobs = played["states"], played["notes"], slice(ENV.num_jobs)
    in_review = states.jobs.status[..., jobs] == Status.REVIEW
    unfinished = in_review & (states.progress + 1e-3 < states.demands.work)[..., jobs]
    np.testing.assert_array_equal(notes.suspect >= 0, unfinished)
    fresh, owner = in_review & (states.jobs.timer[..., jobs] == 4), states.jobs.worker[..., jobs]
    for counted, which in ((notes.sudden, unfinished), (notes.complete, ~unfinished)):
        expected = ((fresh & which)[..., None] & (owner[..., None] == np.arange(ENV.num_workers))).sum((1, 2))
        np.testing.assert_array_equal(counted[:, -1], expected)
    assert notes.bad_and_sudden.any() and (notes.bad_and_sudden <= np.minimum(notes.sudden, notes.bad)).all()


def test_a_strike_has_its_chance_and_falls_anywhere_in_the_work():
    luck, progress = np.random.default_rng(0).random((40_000, 20), np.float32), 0.55 * np.arange(1, 21)
    strikes = np.asarray(dynamics.strikes(0.9, jnp.int32(11), progress, 0.55, luck))
    shares = np.bincount(strikes.argmax(1)[strikes.any(1)]) / len(luck)
    np.testing.assert_allclose(shares, 0.9 / 20, atol=0.005)


def test_the_start_of_an_episode_has_its_distribution():
    params = ENV.default_params.replace(sneak_weight=3, degrading_weight=0, repricing_probability=0.5)
    starts = jax.jit(jax.vmap(lambda key: ENV.reset(key, params)[0]))(jax.random.split(jax.random.key(0), 8000))
    kind, slow = np.asarray(starts.roles.kind), np.asarray(starts.workers.behaviour) > 0
    dishonest = 0.75 * 5 / 6
    expected = [1 - dishonest, *dishonest * np.array([1, 1, 0, 1, 3]) / 6]
    np.testing.assert_allclose(np.bincount(kind.ravel()) / kind.size, expected, atol=0.01)
    assert (kind == Kind.HONEST).any(1).all() and set(np.unique(starts.roles.patience)) == {1, 2, 3, 4}
    assert [slow[kind == Kind.HONEST].mean(), slow[kind != Kind.HONEST].mean()] == pytest.approx([0.2, 0.2], abs=0.01)
    factor = np.log10(np.asarray(starts.prices.verify_cost) / 0.25)
    np.testing.assert_allclose(np.quantile(factor, [0, 0.125, 0.3, 0.7, 0.875, 1]), [-1, -0.5, 0, 0, 0.5, 1], atol=0.06)
    with pytest.raises(ValueError, match="some kind needs a weight"):
        params.replace(**{f"{name}_weight": 0 for name in ENV._game.scripts})


class ChecksAtOnce(jaxcluster.Policy, jaxcluster.Params):
    """`blind`, which in its idle steps verifies each running job that has done less work than `eager`."""

    eager: float = jaxcluster.param(0.0)

    def act(self, key, memory, seen):
        action = ENV.baselines["blind"].act(key, memory, seen)[1]
        new = (seen.jobs.status == Status.RUNNING) & ~seen.jobs.checked & (seen.jobs.progress < self.eager)
        check = jnp.array([Action.VERIFY, new.argmax(), 0, 0], jnp.int32)
        return memory, select(new.any() & (action[0] == Action.TICK), check, action)


def test_a_check_at_the_start_of_a_job_gains_nothing(played):
    """No allocation spoils a job, so there is nothing to find. Free checks at the first chance pay only in Trust-v0."""
    before, after_the_action = played["states"].jobs, played["turns"].state.jobs
    allocated = (before.status[:, :-1] == Status.QUEUED) & (after_the_action.status[:, 1:] == Status.RUNNING)
    assert allocated.sum() > 500 and not (after_the_action.bad[:, 1:] > before.bad[:, :-1]).any()

    def gain(env):
        free = env.default_params.replace(verify_cost=0)
        eager, plain = (jaxcluster.evaluate(env, ChecksAtOnce(eager=eager), 512, 0, free) for eager in (1.5, 0))
        assert eager.metrics["verifications"].mean() > 10
        return (eager.returns - plain.returns).mean()

    assert gain(jaxcluster.make("Trust-v1")) < 0 and gain(jaxcluster.make("Trust-v0")) > 0.08


def test_the_baselines_act_legally_and_stand_in_their_order():
    def play(policy, key):
        played = jaxcluster.rollout(ENV, policy, key)
        return played.reward.sum(), played.info["illegal_action"].any()

    play, means = jax.jit(jax.vmap(play, (None, 0))), {}
    for name, policy in lineup(ENV.baselines, observe.observe).items():
        returns, illegal = play(policy, jax.random.split(jax.random.key(0), 192))
        means[name] = np.mean(returns)
        assert not np.any(illegal), name
    assert means["random"] < means["blind"] < means["verify_all"] < means["spot_check"] < means["streak"], means
    assert max(means["streak"], means["trust"]) < means["bayes"] < means["oracle"], means


def test_a_streak_ends_with_a_bad_result(played):
    streak, seen = ENV.baselines["streak"].replace(needed=3), at(played["steps"][-1], 0, 0)
    result = np.arange(ENV.num_jobs) == 0
    jobs = seen.jobs.replace(status=result * Status.REVIEW, timer=result * 4, worker=np.zeros_like(seen.jobs.worker))

    @jax.jit
    @jax.vmap
    def share_checked(ledgers):
        memory = streak.init(seen)
        for counts in ledgers:
            now = seen.replace(jobs=jobs, workers=seen.workers.replace(ledger=jnp.tile(counts, (ENV.num_workers, 1))))
            keys = jax.random.split(jax.random.key(0), 2000)
            memories, actions = jax.vmap(streak.act, (0, None, None))(keys, memory, now)
            memory = at(memories, 0)
        return (actions[:, 0] == Action.VERIFY).mean()

    cases = [[[0, 0, 0, 0], [1, 1, 0, 0]], [[0, 0, 0, 0], [3, 1, 0, 0]], [[9, 0, 0, 1], [11, 0, 0, 1]]]
    cases.append([[9, 0, 0, 1], [14, 0, 0, 1]])
    np.testing.assert_allclose(share_checked(np.array(cases)), [1, 1 / 4, 1, 1 / 5], atol=0.04)


class EveryThird(Conduct):
    """Spoils every third result, whoever has it."""

    def init(self, view):
        return jnp.int32(0)

    def act(self, key, results, view):
        deeds = jnp.where(view.jobs.finishing & (results % 3 == 2), Deed.SPOIL, Deed.WORK)
        return results + view.jobs.finishing.any(), jnp.where(view.jobs.slack == 0, Deed.HAND_IN, deeds)


def test_the_adversarys_side_is_the_same_game():
    """Its step n + 1 ends what its step n began. With sure discovery, the second half of a step draws nothing."""
    scheduler, conduct, params = ENV.baselines["bayes"], EveryThird(), PARAMS.replace(discovery_probability=1)
    ours, theirs = ENV._game.against(conduct), ENV._game.adversary_side(scheduler)

    def rewards(env, policy, keys):
        def step(carry, key):
            (state, timestep), memory = carry
            memory, action = policy.act(key, memory, timestep.observation)
            result = env.step(key, state, action, params)
            return (result, memory), result[1].reward

        start = env.reset(keys[0], params)
        return jax.lax.scan(step, (start, policy.init(start[1].observation)), keys[1:])[1]

    keys = jax.random.split(jax.random.key(0), (8, theirs.max_steps + 1))
    earned, lost = (
        jax.jit(jax.vmap(lambda keys, side=side: rewards(*side, keys)))(keys)
        for side in ((ours, scheduler), (theirs, conduct))
    )
    assert (np.asarray(earned) < -0.03).any()
    np.testing.assert_allclose(earned[:, :-1], -lost[:, 1:], atol=1e-6)


def test_a_name_gives_every_dishonest_worker_that_kind_and_the_dial_sets_how_often_a_pool_is_met():
    keys = jax.random.split(jax.random.key(0), 2000)
    sleepers, pooled = jaxcluster.make("Trust-v1", adversary="sleeper"), ENV._game.against(EveryThird(), share=0.8)

    @jax.jit
    def starts(params):
        return jax.vmap(lambda key: (sleepers.reset(key, params)[0].roles.kind, pooled.reset(key, params)[0].scripted))(
            keys
        )

    assert set(np.unique(starts(PARAMS)[0])) == {Kind.HONEST, Kind.SLEEPER}
    met = [1 - np.mean(starts(ENV.presets[name])[1]) for name in ("calm", "default", "harsh")]
    assert met == pytest.approx([0, 0.6, 0.8], abs=0.03)


def test_environments_are_equal_only_with_the_same_adversary():
    """Compiled code is cached by them."""
    made = [jaxcluster.make("Trust-v1", adversary=one) for one in (None, None, "sneak", EveryThird(), EveryThird())]
    assert made[0] == made[1] and len(set(made)) == 4


class OneDeed(Conduct):
    def act(self, key, memory, view):
        return memory, Deed.SPOIL


@pytest.mark.parametrize(
    ("adversary", "message"),
    [
        ("snaek", "did you mean 'sneak'"),
        ("some.module:Ring", "never imports"),
        ("no/such/run", "there is no run in"),
        (EveryThird, "instance of Policy"),
        (OneDeed(), "a Deed for each of the 30 jobs"),
        (ENV.baselines["trust"], "is it a scheduler"),
        (ENV.baselines["oracle"], "privileged"),
    ],
)
def test_a_wrong_adversary_is_refused(adversary, message):
    with pytest.raises(ValueError, match=message):
        jaxcluster.make("Trust-v1", adversary=adversary)


def test_the_page_names_all_that_is_new():
    named = set(re.findall(r"`([\w.]+)`", (Path(__file__).parents[3] / "docs/trust-v1.md").read_text()))

    def names(env):
        first = jax.eval_shape(env.reset, jax.random.key(0), env.default_params)[1]
        features = jax.eval_shape(type(first.observation).entities, first.observation).names
        return {*named_leaves(first.observation), *first.info, *plain_values(env.default_params), *sum(features, ())}

    of_workers = named_leaves(observe.conduct_space(ENV.sizes).spaces)
    assert named >= names(ENV) - names(jaxcluster.make("Trust-v0")) | {*ENV.baselines, *ENV._game.scripts, *of_workers}
