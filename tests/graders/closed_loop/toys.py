"""Small tasks whose right answers are known."""

import numpy as np

SUCCESS = -1.5  # an episode succeeds below this cost


def pick(seed, reranker):
    """One choice of eight. The true cost is the sum of both columns, and the planner knows only the first."""
    rng = np.random.default_rng(seed)
    reranker.observe(rng.normal(size=2))
    ends = rng.normal(size=(8, 2))
    end = ends[np.argmin(reranker.costs(ends, ends[:, 0]))]
    reranker.observe(end)
    return {"cost": end.sum(), "success": end.sum() < SUCCESS}


def true_cost(predicted, base_costs):
    return predicted.sum(-1)


def backwards(predicted, base_costs):
    return -base_costs


def picks(seeds, reranker):
    """`pick`, batched."""
    draws = np.array([np.random.default_rng(seed).normal(size=(9, 2)) for seed in seeds])
    reranker.observe(draws[:, 0])
    ends = draws[:, 1:]
    end = ends[np.arange(len(seeds)), reranker.costs(ends, ends[..., 0]).argmin(1)]
    reranker.observe(end)
    return {"cost": end.sum(1), "success": end.sum(1) < SUCCESS}


def with_outcome(change, task=pick):
    return lambda seed, reranker: change(task(seed, reranker))
