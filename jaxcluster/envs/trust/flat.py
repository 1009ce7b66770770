"""The action as one integer, for the adapters."""

from jaxcluster.core.environment import Environment
from jaxcluster.core.flat_action import FlatAction, by_default
from jaxcluster.core.spaces import MultiDiscrete
from jaxcluster.dynamics.scheduling import ActionLayout


def flat_action(env: Environment) -> FlatAction:
    own = env.action_space
    return ActionLayout().numbered(own) if isinstance(own, MultiDiscrete) else by_default(own)
