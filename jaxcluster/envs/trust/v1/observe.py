"""What the scheduler sees of `Trust-v1`, and what the dishonest workers see."""

import jax
import jax.numpy as jnp

from jaxcluster.core.spaces import Tree, bool_box, float_box, int_box
from jaxcluster.envs.trust import constants
from jaxcluster.envs.trust import observe as shared
from jaxcluster.envs.trust.generator import Sizes
from jaxcluster.envs.trust.v1 import dynamics, types
from jaxcluster.envs.trust.v1.conduct import ConductView, OwnJobs, OwnWorkers
from jaxcluster.envs.trust.v1.types import Observation, State, Turn
from jaxcluster.envs.trust.v1.views import JobView, Prices


def observe(state: State) -> Observation:
    seen = shared.observe(state)
    certified = jnp.where(seen.jobs.visible, state.certified[: state.num_jobs], 0)
    jobs = JobView(**vars(seen.jobs), certified=certified)
    return Observation(jobs, seen.gpus, seen.workers, seen.time, seen.masks, state.prices)


def _padded_jobs(turn: Turn) -> OwnJobs:
    """The fields of `OwnJobs` for every job in the state, whoever has it."""
    state, work, working = turn.state, turn.work, dynamics.in_dishonest_hands(turn)
    return OwnJobs(
        own=working | (work.jobs.status == constants.REVIEW) & (state.secrets.kind != types.HONEST),
        working=working,
        worker=work.jobs.worker,
        turn=state.secrets.turn,
        priority=state.demands.priority,
        work=state.demands.work,
        progress=jnp.minimum(work.progress, state.demands.work),
        speed=work.speed,
        finishing=dynamics.finishing(turn),
        slack=state.demands.deadline - state.t,
        just_checked=dynamics.just_checked(turn),
        certified=state.certified,
        spoilt=state.secrets.spoilt,
    )


def conduct_view(turn: Turn) -> ConductView:
    state, jobs = turn.state, _padded_jobs(turn)
    dishonest = state.roles.kind != types.HONEST
    return ConductView(
        jobs=jax.tree.map(lambda field: jnp.where(jobs.own, field, jnp.zeros_like(field))[: state.num_jobs], jobs),
        workers=OwnWorkers(
            dishonest=dishonest,
            allocations=jnp.where(dishonest, state.workers.allocations, 0),
            ledger=jnp.where(dishonest[:, None], state.workers.ledger, 0),
        ),
        time=jnp.minimum(state.t.astype(jnp.float32) / state.horizon, 1),
        prices=state.prices,
    )


def _prices_space() -> Prices:
    dearest = 1.001 * types.REPRICING_FACTOR * types.MAX_PRICE  # with room for rounding
    return Prices(float_box(0, dearest), float_box(0, types.MAX_PRICE), float_box(0, 1))


def observation_space(sizes: Sizes) -> Tree:
    fields = shared.observation_space(*sizes).spaces
    jobs = JobView(**vars(fields.jobs), certified=float_box(0, constants.MAX_WORK, sizes.jobs))
    return Tree(Observation(**vars(fields) | {"jobs": jobs}, prices=_prices_space()))


def conduct_space(sizes: Sizes) -> Tree:
    seen, flags = observation_space(sizes).spaces, bool_box(sizes.jobs)
    jobs = OwnJobs(
        **dict.fromkeys(("own", "working", "finishing", "just_checked", "spoilt"), flags),
        **{name: getattr(seen.jobs, name) for name in ("priority", "work", "progress", "speed", "slack", "certified")},
        worker=int_box(0, sizes.workers - 1, sizes.jobs),
        turn=int_box(0, sizes.horizon, sizes.jobs),
    )
    workers = OwnWorkers(bool_box(sizes.workers), seen.workers.allocations, seen.workers.ledger)
    return Tree(ConductView(jobs, workers, seen.time, seen.prices))
