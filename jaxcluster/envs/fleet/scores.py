"""Running totals of constant size, and the metrics that come of them."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.trees import select
from jaxcluster.dynamics.arrays import ratio, take
from jaxcluster.envs.fleet.types import HOUR, LONGEST_KEPT, Group, Layout, State, Tally, Total


def blank(layout: Layout) -> Tally:
    zero, none, by_type = jnp.zeros((), layout.dtype), jnp.int32(0), jnp.zeros(len(layout.gpus), layout.dtype)
    nobody = Group(none, none, none, Total(zero, zero))
    return Tally(
        everyone=nobody,
        liars=nobody,
        prioritized=nobody,
        fairness=Total(zero, zero),
        worst_fairness=zero,
        longest=jnp.zeros(min(LONGEST_KEPT, len(layout.measured) // 100 + 1), layout.dtype),
        finished=none,
        dropped=none,
        delayed=none,
        shortened=none,
        busy=Total(by_type, by_type),
        makespan=zero,
    )


def with_job(
    tally: Tally,
    counts: jax.Array,
    seconds: jax.Array,
    fairness: jax.Array,
    prompt: jax.Array,
    liar: jax.Array,
    weight: jax.Array,
) -> Tally:
    """`tally` with one more job scored, if it `counts`."""
    seconds, fairness = jnp.where(counts, seconds, 0), jnp.where(counts, fairness, 0)

    def joined(group: Group, member: jax.Array) -> Group:
        total = group.seconds.plus(jnp.where(member, seconds, 0))
        return Group(
            group.jobs + member, group.on_time + (member & (fairness <= 1)), group.prompt + (member & prompt), total
        )

    above = jnp.concatenate([seconds[None], tally.longest[:-1]])
    return tally.replace(
        everyone=joined(tally.everyone, counts),
        liars=joined(tally.liars, counts & liar),
        prioritized=joined(tally.prioritized, counts & (weight != 1)),
        fairness=tally.fairness.plus(fairness),
        worst_fairness=jnp.maximum(tally.worst_fairness, fairness),
        longest=jnp.maximum(tally.longest, jnp.minimum(above, seconds)),
    )


def metrics(state: State, prices: tuple[float, ...]) -> dict[str, jax.Array]:
    tally, layout = state.tally, state.layout
    charged = state.out_of_time & ~state.terminated & (not layout.faithful)

    def mean(total: Total, group: Group) -> jax.Array:
        return total.value / jnp.maximum(group.jobs, 1).astype(layout.dtype)

    def mean_hours(group: Group) -> jax.Array:
        """A group may have members among the jobs that a cut-off episode never saw, so there it is not left empty."""
        group = select(charged & (group.jobs == 0), tally.everyone, group)
        return mean(group.seconds, group) / HOUR

    offered = sum(layout.gpus) * tally.makespan
    return {
        "average_jct": mean_hours(tally.everyone),
        "tail_jct": take(tally.longest, tally.everyone.jobs // 100) / HOUR,
        "liar_jct": mean_hours(tally.liars),
        "priority_jct": mean_hours(tally.prioritized),
        "makespan": (tally.makespan + jnp.where(charged, tally.longest[0], 0)) / HOUR,
        "utilization_rate": tally.busy.value.sum() / jnp.where(offered > 0, offered, 1),
        "cost": (tally.busy.value * np.array(prices, layout.dtype)).sum() / HOUR,
        "finish_time_fairness": mean(tally.fairness, tally.everyone),
        "worst_finish_time_fairness": tally.worst_fairness,
        "on_time_rate": ratio(tally.everyone.on_time, tally.everyone.jobs),
        "prompt_rate": ratio(tally.everyone.prompt, tally.everyone.jobs),
        "lying_jobs": tally.liars.jobs,
        "priority_jobs": tally.prioritized.jobs,
        "delayed_jobs": tally.delayed,
        "dropped_jobs": tally.dropped,
        "unfinished_jobs": len(layout.measured) - tally.finished - tally.dropped,
    }
