"""A tiny task and its bed. The planner counts only a move's first column, and pays for its second as well."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from beds.bed import Recipe
from beds.closed_loop import ClosedLoopBed, Preparation
from beds.pusht import PushT

SUCCESS = -2.4  # an episode succeeds below this cost
HIDDEN = 0.25  # added to every true end, and never predicted


def episodes(seeds, reranker):
    moves = np.array([np.random.default_rng(seed).normal(size=(2, 8, 2)) for seed in seeds], np.float32)
    state, rows = np.zeros((len(seeds), 2), np.float32), np.arange(len(seeds))
    for step in range(2):
        reranker.observe(state)
        ends = state[:, None] + moves[:, step]
        costs = reranker.costs(ends, ends[..., 0], moves[:, step], realised=lambda ends=ends: ends + HIDDEN)
        state = ends[rows, costs.argmin(1)] + HIDDEN
    reranker.observe(state)
    cost = state.sum(1)
    return {"cost": cost, "success": cost < SUCCESS}


class Detour(ClosedLoopBed):
    family: ClassVar = "detour"
    version: ClassVar = 1
    summary: ClassVar = "Two picks of eight"
    objective: ClassVar = "success"
    terms: ClassVar = replace(
        PushT.terms,
        recipe=Recipe(steps=60, batch=32, learning_rate=1e-2, learning_rates=(1e-4, 1e-1)),
        training_episodes=400,
        test_episodes=400,
    )
    batch: ClassVar = 100
    preparation: ClassVar = Preparation(learning_episodes=300, held_out_decisions=400, top_episodes=200)

    @property
    def candidates(self):
        return 8

    @property
    def features(self):
        return ("end_0", "end_1", "move_0", "move_1", "base_score", "base_rank")

    def task(self, cache):
        return episodes

    def outlines(self, state):
        x, y = (50 + 5 * state).tolist()
        return [[(x, y), (x + 2, y), (x, y + 2)]]
