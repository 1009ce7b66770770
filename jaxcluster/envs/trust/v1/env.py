"""`Trust-v1` as an environment."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.errors import UsageError, look_up
from jaxcluster.core.frozen import normalize_fields
from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.game import Game, Opponent, opponent_of
from jaxcluster.core.keys import fold_in
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import file_option
from jaxcluster.core.spaces import Space
from jaxcluster.core.trees import select
from jaxcluster.envs.trust.baselines import Blind
from jaxcluster.envs.trust.env import SharedTrustEnv
from jaxcluster.envs.trust.v1 import baselines, dynamics, generator, hidden, observe, scripts
from jaxcluster.envs.trust.v1.adversary_side import WorkersSide
from jaxcluster.envs.trust.v1.types import SCRIPTS, Observation, State, TrustV1Params, Turn


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrustV1Env(SharedTrustEnv[State, Observation, TrustV1Params]):
    """Scheduling when workers choose their moment to lie, and GPUs fail."""

    adversary: Any = file_option("whom all dishonest workers follow: a scripted kind, pretrained, a run or a conduct")
    _opponent: Opponent | str | None = dataclasses.field(init=False, default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        normalize_fields(self, _opponent=opponent_of(self.adversary, self._game, Blind()))
        if isinstance(self._opponent, Opponent) and self._opponent is not self.adversary:
            self._require_a_conduct(self._opponent.policy)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._identity == self._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[Any, ...]:
        """Its fields, but for the adversary as it was given, which may hold arrays."""
        return tuple(getattr(self, field.name) for field in dataclasses.fields(self) if field.name != "adversary")

    def _require_a_conduct(self, policy: Policy) -> None:
        """Traces one choice, so that a misfit shows before any long work."""
        name = getattr(policy, "source", f"the adversary {type(policy).__name__}")
        if policy.privileged:
            raise UsageError(f"{name} is privileged, and a conduct sees only what the dishonest workers know")

        def first_choice() -> Any:
            view = observe.conduct_space(self.sizes).sample(jax.random.key(0))
            return jnp.asarray(policy.act(jax.random.key(1), policy.init(view), view)[1])

        try:
            deeds = jax.eval_shape(first_choice)
        except AttributeError as error:
            raise UsageError(f"{name} cannot read a ConductView ({error}); is it a scheduler?") from error
        if deeds.shape != (self.num_jobs,):
            raise UsageError(f"{name} must give a Deed for each of the {self.num_jobs} jobs, not shape {deeds.shape}")

    def _start(self, key: jax.Array, params: TrustV1Params) -> State:
        if not isinstance(params, TrustV1Params):
            raise UsageError("these parameters belong to another environment; start from this one's default_params")
        if not isinstance(opponent := self._opponent, Opponent):
            params = params if opponent is None else self._game.scripted(opponent, params)
            return generator.draw_start(key, params, self.sizes, unscripted=0)
        chance = 1 if opponent.share is None else opponent.share * params.adversary_probability
        state = generator.draw_start(key, params, self.sizes, chance)
        return state.replace(memory=opponent.policy.init(observe.conduct_view(dynamics.empty_turn(state))))

    def _start_if(self, done: jax.Array, key: jax.Array, params: TrustV1Params, state: State) -> State:
        if isinstance(self._opponent, Opponent):  # `_start` then closes over its weights, which may be traced
            return fusion_barrier(select(done, self._start(key, params), state))
        return super()._start_if(done, key, params, state)

    def _observe(self, state: State) -> Observation:
        return observe.observe(state)

    def reset(self, key: jax.Array, params: TrustV1Params) -> tuple[State, TimeStep[Observation]]:
        state = self._start(key, params)
        return state, TimeStep(observe.observe(state), info=dynamics.blank_info())

    def step(
        self, key: jax.Array, state: State, action: Any, params: TrustV1Params
    ) -> tuple[State, TimeStep[Observation]]:
        draws = generator.draw_step(key, self.num_jobs, self.num_gpus)
        turn, events = dynamics.begin_step(state, self.action_space.coerce(action), draws, params)
        turn, deeds = self._conduct(key, turn, draws.lapse, params)
        state, reward, terms = dynamics.end_step(turn, deeds, draws)
        return state, TimeStep(observe.observe(state), reward, state.done, info=terms | events)

    def _conduct(self, key: jax.Array, turn: Turn, luck: jax.Array, params: TrustV1Params) -> tuple[Turn, jax.Array]:
        """The deeds of the dishonest workers, and the turn with their adversary's next memory."""
        state, opponent = turn.state, self._opponent
        by_script = scripts.deeds(turn, luck, params)
        if not isinstance(opponent, Opponent):
            return turn, by_script
        memory, deeds = opponent.policy.act(fold_in(key, 1), state.memory, observe.conduct_view(turn))
        turn = turn.replace(state=state.replace(memory=select(state.done, state.memory, memory)))
        deeds = dynamics.padded_deeds(deeds)
        return turn, deeds if opponent.share is None else jnp.where(state.scripted, by_script, deeds)

    def critic_potential(self, state: State, params: TrustV1Params) -> jax.Array:
        return hidden.potential(state, params)

    def critic_features(self, state: State, params: TrustV1Params) -> jax.Array:
        return hidden.features(state)

    @property
    def _game(self) -> Game:
        return _WorkersGame(self)

    @property
    def observation_space(self) -> Space:
        return observe.observation_space(self.sizes)

    @property
    def default_params(self) -> TrustV1Params:
        return TrustV1Params()

    @property
    def baselines(self) -> Mapping[str, Policy]:
        return baselines.tuned()


@dataclasses.dataclass(frozen=True)
class _WorkersGame(Game):
    env: TrustV1Env
    scripts = SCRIPTS

    def scripted(self, name: str, params: TrustV1Params) -> TrustV1Params:
        look_up("adversary", name, dict.fromkeys(SCRIPTS))
        return params.replace(**{f"{kind}_weight": float(kind == name) for kind in SCRIPTS})

    def against(self, adversary: Policy, share: ArrayLike | None = None) -> Environment:
        return dataclasses.replace(self.env, adversary=Opponent(adversary, share))

    def adversary_side(self, scheduler: Policy) -> WorkersSide:
        return WorkersSide(self.env, scheduler)
