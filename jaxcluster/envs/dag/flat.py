"""The action as one integer, for the adapters."""

from jaxcluster.core.environment import Environment
from jaxcluster.core.flat_action import Block, FlatAction, NumberedActions, by_default
from jaxcluster.core.spaces import MultiDiscrete


def flat_action(env: Environment) -> FlatAction:
    """A stage with 1, 2, 4, ... or all executors; the last action idles all that are on offer."""
    if not isinstance(own := env.action_space, MultiDiscrete):
        return by_default(own)
    slots, stages, executors = int(own.high[0]) + 1, int(own.high[1]) + 1, int(own.high[2])
    counts = [*(2**power for power in range((executors - 1).bit_length())), executors]
    blocks: list[Block] = [[range(slots), range(stages), counts], [[-1], [0], [executors]]]
    return NumberedActions(own, blocks, lambda seen: [seen.stages.schedulable[..., None] & (seen.offered > 0), True])
