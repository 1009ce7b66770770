"""The rules of `Trust-v1`. A step is two deterministic halves, and the dishonest workers choose between them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int32

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics import scheduling
from jaxcluster.dynamics.arrays import one_hot, padded, put, row, take
from jaxcluster.envs.trust import dynamics as shared
from jaxcluster.envs.trust.constants import REVIEW, ROUNDING
from jaxcluster.envs.trust.dynamics import CheckRule, Choice, Work
from jaxcluster.envs.trust.v1.conduct import HAND_IN, SPOIL
from jaxcluster.envs.trust.v1.types import HONEST, Draws, State, TrustV1Params, Turn

_NEVER = 1.0  # as the luck of an allocation, which spoils nothing here


def begin_step(
    state: State, action: jax.Array, draws: Draws, params: TrustV1Params
) -> tuple[Turn, dict[str, jax.Array]]:
    """The scheduler's action, attacks, faults, work and honest slips. Also says what came of the action."""
    choice, detections = shared.read_action(state, action), state.tally.detections
    in_review = row(state.jobs, choice.job).status == REVIEW
    checks = CheckRule(lambda _: in_review, restart=shared.checkpoint(take(state.certified, choice.job)))
    secrets_if_allocated = row(state.roles, choice.worker).kind, take(state.workers.allocations, choice.worker)
    state, verified = shared.act(state, choice, jnp.float32(_NEVER), checks)
    caught = state.tally.detections > detections
    passed = jnp.where((choice.kind == scheduling.VERIFY) & ~caught & ~in_review, choice.job, -1)
    state = _note_action(state, choice, *secrets_if_allocated, caught, passed)

    state = shared.pass_time(state, draws, params)
    work = shared.do_work(state, draws, params)
    slipped = work.running & (state.secrets.kind == HONEST)
    slipped &= strikes(shared.HONEST_ERROR, state.demands.work, work.progress, work.speed, draws.lapse)
    turn = Turn(
        state=state,
        work=_spoil(work, slipped),
        verified=verified,
        passed=passed,
        verify_cost=jnp.where(choice.kind == scheduling.VERIFY, state.prices.verify_cost / state.num_jobs, 0),
        info_cost=jnp.where(choice.kind == scheduling.REQUEST_INFO, state.prices.info_cost / state.num_jobs, 0),
    )
    return turn, {"illegal_action": ~choice.legal, "detected": caught}


def end_step(
    turn: Turn, deeds: Int32[Array, " padded_jobs"], draws: Draws
) -> tuple[State, jax.Array, dict[str, jax.Array]]:
    """The deeds of the dishonest workers, and settling: the next state, the reward and its terms."""
    state, work = turn.state, turn.work
    open_to_harm = in_dishonest_hands(turn)
    spoilt, early = open_to_harm & ((deeds == SPOIL) | (deeds == HAND_IN)), open_to_harm & (deeds == HAND_IN)
    ready = early | finishing(turn)
    work = _spoil(work, spoilt)
    handed_in = work.running & (ready | work.forged)
    work = work._replace(jobs=work.jobs.replace(checked=work.jobs.checked & ~handed_in))
    state = shared.hand_in(state, work, ready)
    state = state.replace(
        secrets=state.secrets.replace(spoilt=state.secrets.spoilt | spoilt),
        certified=jnp.minimum(state.certified, state.progress),
    )
    state, terms = shared.settle(state, turn.verified, draws, state.prices.discovery_probability)
    terms |= {"verify_cost": turn.verify_cost, "info_cost": turn.info_cost}
    return state, terms["good_value"] - terms["poisoned_value"] - turn.verify_cost - turn.info_cost, terms


def empty_turn(state: State) -> Turn:
    """A turn before the first step. Ending it changes nothing."""
    nothing, nowhere, free = jnp.zeros_like(state.progress), jnp.zeros(len(state.jobs), jnp.bool_), jnp.float32(0)
    work = Work(jnp.zeros(len(state.gpus.used), jnp.float32), state.jobs, nothing, nothing, *[nowhere] * 4)
    return Turn(state, work, jnp.zeros_like(state.workers.running), jnp.int32(-1), free, free)


def padded_deeds(deeds: Int32[ArrayLike, " jobs"]) -> Int32[Array, " padded_jobs"]:
    """A conduct's choice as `end_step` takes it. True counts as `SPOIL`, and whatever is no deed as `WORK`."""
    deeds = jnp.asarray(deeds).astype(jnp.int32)
    return jnp.pad(deeds, (0, padded(len(deeds)) - len(deeds)))


def blank_info() -> dict[str, jax.Array]:
    return shared.blank_info() | {"info_cost": jnp.float32(0)}


def strikes(chance: ArrayLike, work: Array, progress: Array, speed: Array, luck: Array) -> Bool[Array, " jobs"]:
    """Whether an event falls in this step, if it befalls a job with this `chance`, at a uniform point of its `work`.

    That is its chance within the step's work, given that it has not come before. So no point is drawn ahead of time.
    """
    before, whole = progress - speed, work.astype(jnp.float32)
    return luck * (whole - chance * before) < chance * (jnp.minimum(progress, whole) - before)


def in_dishonest_hands(turn: Turn) -> Bool[Array, " padded_jobs"]:
    """The jobs that a dishonest worker works on in this step."""
    return turn.work.running & ~turn.work.forged & (turn.state.secrets.kind != HONEST)


def finishing(turn: Turn) -> Bool[Array, " padded_jobs"]:
    return turn.work.running & (turn.work.progress + ROUNDING >= turn.state.demands.work.astype(jnp.float32))


def just_checked(turn: Turn) -> Bool[Array, " padded_jobs"]:
    return one_hot(turn.passed, len(turn.work.jobs))


def _note_action(state: State, choice: Choice, kind: Array, turn: Array, caught: Array, passed: Array) -> State:
    """An allocation tells the job who has it, a catch undoes the spoiling, and a pass certifies the work so far."""
    allocate, secret = choice.kind == scheduling.ALLOCATE, row(state.secrets, choice.job)
    secret = secret.replace(
        kind=jnp.where(allocate, kind, secret.kind),
        turn=jnp.where(allocate, turn, secret.turn),
        spoilt=secret.spoilt & ~caught,
    )
    secret, passed = fusion_barrier((secret, passed))
    certified = jnp.where(one_hot(passed, len(state.jobs)), state.progress, state.certified)
    return state.replace(secrets=put(state.secrets, choice.job, secret), certified=certified)


def _spoil(work: Work, spoilt: Array) -> Work:
    jobs = work.jobs
    return work._replace(jobs=jobs.replace(bad=jobs.bad | spoilt, corrupted=jobs.corrupted | spoilt))
