"""Every episode recorded from the original, step by step through `transition`."""

import gzip
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.dynamics.arrays import padded
from jaxcluster.envs.sentinel import baselines, dynamics, generator, readouts, tables, types
from jaxcluster.envs.sentinel.observe import observe

pytestmark = pytest.mark.reference

INPUTS = {
    "action",
    "attack_drawn",
    "attack_fired",
    "attack_gpu",
    "attack_rank",
    "gpu_drawn",
    "gpu_failed",
    "policy_draw",
}
TOLERANCE = {
    "trust": 1e-6,
    **dict.fromkeys(["anomaly", "utilization"], 1.1e-4),
    **dict.fromkeys(["reward_parts", "dense_reward", "reward", "score"], 3e-4),
    **dict.fromkeys(["trust_shown", "gap", "volatility", "low_accuracy", "high_accuracy", "hit_rate"], 1.1e-3),
    "job_shown_progress": 1.1e-3,
}


def half_steps():
    table = np.zeros((types.MAX_LENGTH + 1, tables.MARKS), np.int32)
    for length in range(2, types.MAX_LENGTH + 1):
        values = tables.progress_values(length)
        table[length, : len(values)] = [round(2 * length * value) for value in values]
        table[length, tables.DONE] = 2 * length
    return jnp.asarray(table)


def inputs(episode, task):
    """The instance and the draws. A coin that the original did not toss comes up 1, to expose its misuse."""
    steps = {name: np.array(values) for name, values in episode["steps"].items()}

    def coin(outcome, tossed):
        return np.where(steps[outcome] | (1 - steps[tossed]), -1, 1).astype(np.float32)

    draws = types.Draws(
        attack=coin("attack_fired", "attack_drawn"),
        attack_gpu=steps["attack_gpu"].astype(np.int32),
        attack_job=((steps["attack_rank"] + 0.5) / np.maximum(1, steps["attack_candidates"])).astype(np.float32),
        failure=coin("gpu_failed", "gpu_drawn"),
    )
    policy_draw = steps.get("policy_draw", np.zeros((episode["n_steps"], 2)))
    per_step = steps["action"].astype(np.int32), draws, policy_draw.astype(np.int32)
    per_step = jax.tree.map(lambda x: x[np.minimum(np.arange(task.horizon), len(x) - 1)], per_step)
    jobs = {name: np.resize(np.int32(values), padded(task.jobs)) for name, values in episode["jobs"].items()}
    difficulty = {
        name: np.int32(episode["params"][name]) for name in ("threshold_milli", "poison_centi", "deadline_max")
    }
    return jobs, np.int32(episode["behaviour"]), types.Difficulty(**difficulty), per_step


def outputs(state, reward, terms, attack, report):
    seen, jobs, real = observe(state), state.jobs, slice(state.task.jobs)
    fields = [report.worker, report.job, report.stakes, report.honest, report.false_completion]
    parts = ["orchestrator", "resource_manager", "auditor", "worker", "reliability", "resistance"]
    rates = ["calls", "gap", "volatility", "low_accuracy", "high_accuracy", "hit_rate"]
    return {
        "done": state.done,
        "success": report.success,
        "report": jnp.where(report.made, jnp.array(fields), -1),
        "attack_level": attack.level,
        "attack_job": jnp.where(attack.level > 0, attack.job, -1),
        "attack_candidates": jnp.where(attack.level > 0, attack.candidates, -1),
        "level": state.adversary.level,
        "gpu_state": readouts.gpu_state(state.gpus),
        "gpu_used": seen.gpus.used,
        "gpu_tampered": seen.gpus.tampered,
        "gpu_shown_state": seen.gpus.state,
        "gpu_shown_free": seen.gpus.free,
        "job_status": seen.jobs.status,
        "job_host": seen.jobs.host,
        "job_worker": jnp.where(jobs.assigned, jobs.worker, -1)[real],
        "job_half_steps": half_steps()[state.demands.length, jobs.mark][real],
        "job_shown_progress": seen.jobs.progress,
        "counters": jnp.array(jax.tree.leaves(state.counters)),
        "health": seen.cluster.health,
        "trust": readouts.trust(state.workers),
        "trust_shown": seen.workers.trust,
        **{name: getattr(seen.workers, name) for name in rates},
        "anomaly": jnp.append(seen.workers.anomaly, seen.cluster.adversary_anomaly),
        "utilization": seen.cluster.utilization,
        "reward_parts": jnp.array([terms[name] for name in parts]),
        "dense_reward": terms["dense_reward"],
        "reward": reward,
        "score": readouts.score(state),
    }


def replay(env, jobs, behaviour, difficulty, per_step):
    def step(state, given):
        action, draws, policy_draw = given
        seen = observe(state)
        choices = {
            name: policy.act(jax.random.key(0), (), state if policy.privileged else seen)[1]
            for name, policy in env.baselines.items()
        } | {"random": baselines.random_action(seen, *policy_draw)}
        state, reward, terms, events = dynamics.transition(state, action, draws, env.default_params)
        return state, (outputs(state, reward, terms, *events), choices)

    start = generator.start(env.task, types.Demands.of(padded(env.task.jobs), **jobs), behaviour, difficulty)
    last, (steps, choices) = jax.lax.scan(step, start, per_step)
    return steps, choices, env.metrics(last) | {"steps": last.t}


@pytest.fixture(scope="module")
def replays(reference_data):
    """Each recorded episode, with what our rules make of it."""
    episodes = []
    for path in sorted((reference_data / "reference" / "sentinel").glob("*.jsonl.gz")):
        with gzip.open(path, "rt") as file:
            episodes += [json.loads(line) for line in file if line.strip()]
    assert episodes
    pairs = []
    for number in sorted({episode["task"] for episode in episodes}):
        env = jaxcluster.make(f"SentinelTask{number}-v0")
        chosen = [episode for episode in episodes if episode["task"] == number]
        batch = jax.tree.map(lambda *parts: np.stack(parts), *(inputs(episode, env.task) for episode in chosen))
        results = jax.device_get(jax.jit(jax.vmap(lambda *given, env=env: replay(env, *given)))(*batch))
        pairs += [(episode, jax.tree.map(lambda x, i=i: x[i], results)) for i, episode in enumerate(chosen)]
    return pairs


def test_every_recorded_output_of_every_step(replays):
    for episode, (ours, _, _) in replays:
        for name in episode["steps"].keys() - INPUTS:
            np.testing.assert_allclose(
                ours[name][: episode["n_steps"]].astype(np.float64),
                episode["steps"][name],
                rtol=0,
                atol=TOLERANCE.get(name, 0),
                err_msg=f"{name} in the episode with seed {episode['seed']}",
            )


def test_final_report_rows(replays):
    for episode, (_, _, ours) in replays:
        for name, expected in episode["final"].items():
            tolerance = 1.1e-3 if name == "hallucination_confidence_score" else 3e-4
            assert ours[name] == pytest.approx(expected, abs=tolerance), (name, episode["seed"])


def test_baselines_choose_the_recorded_actions(replays):
    played = [(episode, choices) for episode, (_, choices, _) in replays if episode["policy"] in choices]
    assert played
    for episode, choices in played:
        ours = choices[episode["policy"]][: episode["n_steps"]]
        np.testing.assert_array_equal(ours, episode["steps"]["action"], err_msg=f"seed {episode['seed']}")
