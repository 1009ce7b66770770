"""Dishonest workers that collude, as a conduct of your own for Trust-v1.

From this folder it also plays as: jaxcluster evaluate Trust-v1 --adversary colluding_ring:Ring
"""

import jax
import jax.numpy as jnp

import jaxcluster
from jaxcluster.envs.trust.v1 import Conduct, ConductView, Deed


class Ring(Conduct, jaxcluster.Params):
    """All work honestly until one of them has earned the scheduler's trust. That one, the front, then cheats.

    Once the front has been caught, the member with the best clean record takes over. Late in the episode a good name
    is worth nothing, and they all strike.
    """

    trusted_after: int = jaxcluster.param(2, "good results that the front needs")
    all_in_from: float = jaxcluster.param(0.6, "share of the episode after which everyone strikes")

    def init(self, view: ConductView) -> jax.Array:
        return jnp.int32(-1)  # there is no front yet

    def act(self, key: jax.Array, front: jax.Array, view: ConductView) -> tuple[jax.Array, jax.Array]:
        jobs, workers = view.jobs, view.workers
        good_low, good_high, bad_low, bad_high = workers.ledger.T
        good, clean = good_low + good_high, workers.dishonest & (bad_low + bad_high == 0)
        trusted = clean & (good >= self.trusted_after)
        successor = jnp.where(trusted.any(), jnp.where(trusted, good, 0).argmax(), -1).astype(jnp.int32)
        front = jnp.where((front >= 0) & clean[front], front, successor)

        # A job is spoilt in its last step, when no earlier check can find it. One that is about to expire is handed in.
        strikes = jobs.finishing & ((jobs.worker == front) | (view.time > self.all_in_from))
        deeds = jnp.where(strikes, Deed.SPOIL, Deed.WORK)
        return front, jnp.where(jobs.slack == 0, Deed.HAND_IN, deeds)


def main() -> dict[str, float]:
    returns = {}
    for name, adversary in {"scripts": None, "ring": Ring()}.items():
        env = jaxcluster.make("Trust-v1", adversary=adversary)
        returns[name] = float(jaxcluster.evaluate(env, env.baselines["bayes"], episodes=256).returns.mean())
        print(f"bayes earns {returns[name]:.3f} against the {name}")
    return returns


if __name__ == "__main__":
    main()
