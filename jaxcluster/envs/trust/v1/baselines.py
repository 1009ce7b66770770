"""Scripted schedulers for `Trust-v1`. Their constants are traced, so `tune` can search them."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int32

from jaxcluster.core.keys import Stream
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import param, probability
from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import take
from jaxcluster.envs.trust.baselines import Blind, Careful, Random, VerifyAll, risk_of_own_worker
from jaxcluster.envs.trust.constants import REVIEW, REVIEW_STEPS, RUNNING
from jaxcluster.envs.trust.v1 import beliefs, scripts
from jaxcluster.envs.trust.v1.features import MEAN_PRIORITY
from jaxcluster.envs.trust.v1.memory import Notes
from jaxcluster.envs.trust.v1.observe import observe
from jaxcluster.envs.trust.v1.types import HONEST, Observation, State, TrustV1Params


def _results(seen: Observation) -> tuple[Int32[Array, " workers"], Int32[Array, " workers"]]:
    """The good and the bad ones in the ledger."""
    counts = seen.workers.ledger
    good, bad = (counts[:, low] + counts[:, low + 1] for low in (ledger.GOOD_LOW, ledger.BAD_LOW))
    return good, bad


def _picked(key: jax.Array, before: Array, seen: Observation, chance: Any) -> Bool[Array, " jobs"]:
    """The results that are to be verified. Each is picked with this `chance`, once, as it comes in."""
    jobs = seen.jobs
    fresh = Stream(key).uniform(len(before)) < chance
    return (jobs.status == REVIEW) & jnp.where(jobs.timer == REVIEW_STEPS, fresh, before)


class _ByLedger(Careful[Observation]):
    prior: float = probability(0.3, "risk of an unknown worker")
    spillover: float = probability(0.25, "weight of a result at the other stakes")

    def _risk(self, seen: Observation) -> jax.Array:
        return ledger.risk(seen.workers.ledger, self.prior, self.spillover)


class Trust(_ByLedger):
    """Judges workers by the ledger, and verifies the jobs on which too much is at risk for the price."""

    suspicion: float = param(1.4, "verify when risk times priority is above this times the price", low=0)
    uncertified_limit: float = param(30.0, "a running job too, once this much of its work is uncertified", low=0)

    def act(self, key: jax.Array, memory: Any, observation: Observation) -> tuple[Any, jax.Array]:
        jobs, risk = observation.jobs, self._risk(observation)
        overdue = (jobs.status == RUNNING) & (jobs.progress - jobs.certified > self.uncertified_limit)
        at_risk = risk_of_own_worker(jobs, risk) * jobs.priority > self.suspicion * observation.prices.verify_cost
        return memory, self._step(observation, risk, ((jobs.status == REVIEW) | overdue) & at_risk)


class _Streaks(struct.PyTreeNode):
    picked: Bool[Array, " jobs"]
    bad: Int32[Array, " workers"]
    began: Int32[Array, " workers"]  # the good results that the worker had at its last bad one


class Streak(_ByLedger):
    """BOINC's adaptive replication. It allocates as `Trust` does.

    It verifies every result of a worker until that has `needed` good ones in a row, and then each with the chance
    1 / streak. A bad result ends the streak.
    """

    needed: int = param(10, "good results in a row before a worker is trusted", low=1, high=1000)

    def init(self, observation: Observation) -> _Streaks:
        good, bad = _results(observation)
        return _Streaks(jnp.zeros_like(observation.jobs.visible), bad, good)

    def act(self, key: jax.Array, memory: _Streaks, observation: Observation) -> tuple[_Streaks, jax.Array]:
        good, bad = _results(observation)
        began = jnp.where(bad > memory.bad, good, memory.began)
        chance = jnp.where(good - began < self.needed, 1, 1 / jnp.maximum(good - began, 1).astype(jnp.float32))
        picked = _picked(key, memory.picked, observation, take(chance, observation.jobs.worker))
        return _Streaks(picked, bad, began), self._step(observation, self._risk(observation), picked)


class SpotCheck(Careful[Observation]):
    """Sarmenta's spot-checking with a blacklist: verifies results at random, and never uses a caught worker again."""

    chance: float = probability(0.5, "a result is verified")

    def init(self, observation: Observation) -> jax.Array:
        return jnp.zeros_like(observation.jobs.visible)

    def act(self, key: jax.Array, memory: jax.Array, observation: Observation) -> tuple[jax.Array, jax.Array]:
        picked = _picked(key, memory, observation, self.chance)
        risk = jnp.where(_results(observation)[1] > 0, jnp.float32(jnp.inf), 0)
        return picked, self._step(observation, jnp.stack([risk, risk], 1), picked)


class Bayes(Careful[Observation]):
    """Keeps a posterior over each worker's kind, and verifies a result where the expected loss is above the price."""

    caution: float = param(1.0, "weight of the expected loss", low=0)
    rerun_worth: float = param(0.7, "what a catch adds, as a share of the job's value, if it can run again", low=0)
    curiosity: float = param(1.0, "worth of what a check would teach, early in the episode", low=0)

    def init(self, observation: Observation) -> Notes:
        return Notes.blank(observation)

    def act(self, key: jax.Array, memory: Notes, observation: Observation) -> tuple[Notes, jax.Array]:
        jobs, notes = observation.jobs, memory.after(observation)
        kinds = beliefs.belief(observation, notes)
        chance = beliefs.chance_of_bad(observation, notes, kinds)
        at_stake = jobs.priority / MEAN_PRIORITY * (1 + jnp.where(jobs.slack > jobs.work, self.rerun_worth, 0))
        worth = self.caution * chance * at_stake + self.curiosity * chance * (1 - chance) * (1 - observation.time)
        suspects = (jobs.status == REVIEW) & (worth > observation.prices.verify_cost)
        return notes, self._step(observation, jnp.stack(kinds.risks(observation.workers.allocations), 1), suspects)


class Oracle(Careful[State]):
    """Knows each worker's kind and which jobs are bad. It takes the kinds to have their default rates."""

    privileged = True
    risk_limit: float = param(0.6, "a worker gets no job at this risk or more", low=0)
    unscripted_risk: float = probability(0.5, "risk of a worker that follows an adversary other than the scripts")

    def act(self, key: jax.Array, memory: Any, observation: State) -> tuple[Any, jax.Array]:
        state, seen = observation, observe(observation)
        kind, turn, awake = (
            one[:, None] for one in (state.roles.kind, state.workers.allocations, scripts.awake(state))
        )
        risk = scripts.chance_of_bad(kind, turn, jnp.array([False, True]), awake, TrustV1Params())
        risk = jnp.where(state.scripted | (kind == HONEST), risk, self.unscripted_risk)
        worth_it = 2 * seen.jobs.priority > MEAN_PRIORITY * state.prices.verify_cost
        return memory, self._step(
            seen, risk, (seen.jobs.status >= RUNNING) & state.jobs.bad[: state.num_jobs] & worth_it
        )


def tuned() -> dict[str, Policy]:
    """With the constants that `tune` found at the default parameters, against the scripted workers."""

    def careful(risk_limit: float, pace_weight: float, degraded: int, fragile: int) -> dict[str, Any]:
        penalties = {"degraded_penalty": degraded, "fragile_penalty": fragile}
        return {"risk_limit": risk_limit, "pace_weight": pace_weight, **penalties}

    return {
        "random": Random(),
        "blind": Blind(),
        "verify_all": VerifyAll(),
        "trust": Trust(**careful(0.473, 0.054, 101, 17), prior=0.275, spillover=0.082, suspicion=1.06),
        "streak": Streak(**careful(0.44, 0.077, 21, 213), prior=0.247, spillover=0.024, needed=6),
        "spot_check": SpotCheck(**careful(0.408, 0.094, 7, 43), chance=0.95),
        "bayes": Bayes(**careful(0.756, 0.121, 37, 19), caution=0.731, rerun_worth=0.44),
        "oracle": Oracle(**careful(0.546, 0.122, 10, 14)),
    }
