"""FGD in plain NumPy with cached scores, and the published way to tabulate a run. The benchmark times it too."""

import numpy as np


def by_demand(arrived, values, capacity, columns=131):
    """`values` after each arrival, as a percentage of `capacity`, for each whole percentage of demand."""
    demand = np.round(100 * np.cumsum(arrived) / capacity)
    percent = np.round(100 * np.asarray(values, float) / capacity, 2)

    def column(x):
        near = demand == x if (demand == x).any() else abs(demand - x) <= 1
        return round(percent[near].mean(), 2) if near.any() else np.nan

    return np.array([column(x) for x in range(columns)])


class PlainFgd:
    """It starts from the first observation of an episode, as NumPy arrays."""

    def __init__(self, seen):
        nodes, self.shapes, typical = seen.nodes, seen.mix.shapes, seen.mix.typical
        self.cpu, self.memory, self.model = nodes.cpu.copy(), nodes.memory.copy(), nodes.model.astype(np.int32)
        self.gpus = nodes.gpus.T.astype(np.int32)
        self.idle, self.emptiest = (self.gpus == 1000).sum(1), self.gpus.max(1)
        self.total = int(seen.mix.weights.sum())
        wanted = (typical.gpus > 0) & (seen.mix.weights > 0)
        self.weights = seen.mix.weights[wanted]
        self.typical = [field[wanted] for field in (typical.cpu, typical.gpus, typical.share, typical.models)]
        self.sharing = (self.shapes.gpus == 1) & (self.shapes.share < 1000)
        self.scores = np.zeros((len(self.sharing), len(self.cpu)), np.int32)
        self.best_gpu = np.zeros_like(self.scores)
        for kind in np.unique(nodes.kind):
            alike = np.flatnonzero(nodes.kind == kind)
            self.scores[:, alike], self.best_gpu[:, alike] = (column[:, None] for column in self.rate(alike[0]))

    def rate(self, node):
        """For each shape of pod, its best score on the node and the first GPU that has it."""
        cpu, count, share, models = self.typical
        gpus, shapes = self.gpus[node], self.shapes
        weights = self.weights * (models >> self.model[node] & 1)
        reach = (gpus[:, None] * (gpus[:, None] >= share)).sum(0, dtype=np.int32)
        before = (reach * (reach >= count * share) * (cpu <= self.cpu[node])) @ weights
        free = np.where(self.sharing[:, None], gpus, np.int32(1000))[..., None]
        taken, left = (
            shapes.gpus[:, None, None] * free,
            (free - shapes.share[:, None, None]) * self.sharing[:, None, None],
        )
        reach = reach - taken * (free >= share) + left * (left >= share)
        served = weights * (cpu <= self.cpu[node] - shapes.cpu[:, None])
        after = np.einsum("sgt,st->sg", reach * (reach >= count * share), served)
        relief = (self.total * (shapes.gpus * shapes.share)[:, None] - before + after) / self.total
        scores = np.where(free[..., 0] >= shapes.share[:, None], 100 / (1 + np.exp(-relief / 1000)), -1).astype(int)
        return scores.max(1), scores.argmax(1)

    def place(self, cpu, memory, count, share, models, shape):
        """The node that the pod went to, or -1."""
        fits = (self.cpu >= cpu) & (self.memory >= memory)
        if count:
            fits &= self.emptiest >= share if share < 1000 else self.idle >= count
            fits &= models >> self.model & 1 == 1
        node = np.where(fits, self.scores[shape], -1).argmax()
        if not fits[node]:
            return -1
        gpus = self.gpus[node]
        gpus[self.best_gpu[shape, node] if self.sharing[shape] else np.flatnonzero(gpus == 1000)[:count]] -= share
        self.cpu[node] -= cpu
        self.memory[node] -= memory
        self.idle[node], self.emptiest[node] = (gpus == 1000).sum(), gpus.max()
        self.scores[:, node], self.best_gpu[:, node] = self.rate(node)
        return node
