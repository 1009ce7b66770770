"""A made-up throughput table, with about the spread of the one that Gavel measured."""

import numpy as np

from jaxcluster.workloads.gavel_throughputs import Throughputs

_MODELS = 24
_SIZES = (1, 2, 4, 8)
# The speed-up of the last type over the first, at these quantiles of the models.
_QUANTILES, _SPEED_UPS = (0, 0.15, 0.25, 0.5, 0.8, 1), (0.67, 1.0, 2.2, 4.0, 7.0, 12.0)


def _spread(stride: int) -> np.ndarray:
    """A number from 0 to 1 for each model. Strides that are prime to their count give unrelated orders."""
    return np.arange(_MODELS) * stride % _MODELS / (_MODELS - 1)


def synthetic_throughputs(types: int) -> Throughputs:
    """Speeds on `types` generations of GPU, from the slowest on average to the fastest. Nothing is random."""
    generation = np.linspace(0, 1, types)[:, None] if types > 1 else np.ones((1, 1))
    log_speed_up = np.interp(_spread(1), _QUANTILES, np.log(_SPEED_UPS))
    # A middle generation has most of the speed-up, and is the best of all for models that gain little.
    bulge = generation * (1 - generation) * (0.9 * log_speed_up + 2.4 * (1 - _spread(1)) ** 4 + _spread(7) - 0.5)
    single = 0.53 * 60 ** _spread(11) * np.exp(generation * log_speed_up + bulge)

    # The models that gain least cannot be distributed. The others lose some speed with each doubling.
    model, size = np.array([(m, s) for s in _SIZES for m in range(0 if s == 1 else _MODELS // 4, _MODELS)]).T
    scaling = 0.5 + 0.3 * _spread(5)[model] + generation * (0.08 + 1.3 * (1 - generation) * (_spread(19)[model] - 0.2))
    alone = single[:, model] * size**scaling

    # Two jobs slow down as far as their loads overfill a GPU, and cannot share one if their memory does.
    load = (1 - 0.5 * generation * _spread(13))[:, model]
    memory = _spread(17)[model]
    fits = (size == 1) & (size == 1)[:, None] & (memory + memory[:, None] < 1.65)
    paired = np.where(fits, alone[:, :, None] / (load[:, :, None] + load[:, None]), 0)
    names = tuple(f"type{index}" for index in range(types))
    return Throughputs(names, np.array([f"model{index}" for index in model]), size, alone, paired)
