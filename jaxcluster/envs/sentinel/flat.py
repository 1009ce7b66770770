"""The action as one integer, for the adapters."""

from jaxcluster.core.environment import Environment
from jaxcluster.core.flat_action import FlatAction, by_default
from jaxcluster.core.spaces import MultiDiscrete
from jaxcluster.envs.sentinel.features import LAYOUT


def flat_action(env: Environment) -> FlatAction:
    own = env.action_space
    return LAYOUT.numbered(own) if isinstance(own, MultiDiscrete) else by_default(own)
