"""`fit`: tries networks, boosted trees and their blend on a log, and returns the best as a reranker."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch

from beds.bed import Floats
from beds.fitting import one_thread
from beds.learning.blending import choose_shares, spread, worth
from beds.learning.boosting import (
    FEWEST_CANDIDATES,
    MOST_CANDIDATES,
    MOST_NUMBERS,
    Flags,
    boost,
    for_choosing,
    random_candidates,
)
from beds.learning.networks import Judge, NetworkData, fit_line, fit_network
from beds.logs.features import bed_features
from beds.logs.log import varies
from beds.logs.planner_log import PlannerLog, as_log
from beds.scoring.evaluate import evaluate
from beds.scoring.results import Evaluation
from resolvent.errors import BadLog, UsageError
from resolvent.fitted import FittedReranker, Network
from resolvent.trees import Trees

FOLDS, FEWEST_EPISODES, FEWEST_GROUPS = 5, 20, 3
CROSS_VALIDATED = 40_000  # candidates: a smaller log is validated on several folds, as one would say too little
MOST_ATTENDED = 128  # candidates; attention over more is slow

Model = Trees | Network


@dataclass(frozen=True)
class _Sample:
    """The episodes that are fitted to, with the features of a bed. A large log gives only some of its candidates."""

    x: Floats
    values: Floats
    mask: Flags
    episodes: np.ndarray  # their places in the log

    @classmethod
    def of(cls, log: PlannerLog, rng: np.random.Generator) -> Self:
        width = len(log.feature_names) + 2
        most = np.clip(MOST_NUMBERS // (len(log) * width), FEWEST_CANDIDATES, MOST_CANDIDATES)
        sizes = np.concatenate([block.mask.sum(1) for block in log.blocks]).clip(max=most)
        count = int(min(sizes.max(), max(FEWEST_CANDIDATES, 4 * sizes.mean())))
        episodes = np.sort(rng.permutation(len(log))[: max(MOST_NUMBERS // (count * width), 100)])
        x = np.zeros((len(episodes), count, width), np.float32)
        values, mask = np.zeros(x.shape[:2], np.float32), np.zeros(x.shape[:2], bool)
        for at, piece in (each for block in log.blocks for each in block.pieces()):
            is_chosen, some = np.isin(at, episodes), random_candidates(piece.mask, count, rng)
            for whole, part in ((x, bed_features(piece)), (values, piece.values), (mask, piece.mask)):
                whole[np.searchsorted(episodes, at[is_chosen]), : some[1].shape[1]] = part[some][is_chosen]
        return cls(x, values, mask, episodes)


def fit(log: Any, *, seed: int = 0) -> FittedReranker:
    """Learn a reranker from every episode of `log`, which is usually `read_log(...).train`.

    The base score, a line, three networks and four kinds of boosted trees are validated on groups that they did not
    see, and blended. The result's `shares` give the blend, and its `validation` says how each model did. The same
    `seed` gives the same reranker.

    Raises:
        BadLog: If the log is too small, or all candidates turn out alike.
        SetupError: If LightGBM cannot load.
    """
    log = as_log(log)
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**30:
        raise UsageError(f"The seed is {seed!r:.40}, and must be a whole number from 0 to {2**30 - 1:,}.")
    rng = np.random.default_rng(seed)
    sample = _Sample.of(log, rng)
    group = np.unique(log.group[sample.episodes], return_inverse=True)[1]
    if len(group) < FEWEST_EPISODES or group.max() + 1 < FEWEST_GROUPS:
        raise BadLog(
            f"There are {len(group)} episodes in {group.max() + 1} groups, and `fit` needs at least {FEWEST_EPISODES} "
            f"in {FEWEST_GROUPS}."
        )
    if not varies(sample.values, sample.mask).any():
        raise BadLog("In every episode all the candidates turn out alike. Check the labels.")
    fold, has_base = rng.permutation(group.max() + 1)[group] % FOLDS, log.baseline != "random"
    wanted = np.clip(CROSS_VALIDATED // sample.mask.sum(), 1, FOLDS) if group.max() >= 4 * FOLDS else FOLDS
    folds = int(min(wanted, fold.max() + 1))

    models: dict[str, list[tuple[float, Model]]] = {}  # each fold's, with the weight that brings it to a common scale
    scores: dict[str, np.ndarray] = {}
    judged = for_choosing(sample.x, sample.values, sample.mask)
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad(), one_thread():
        data = NetworkData.of(sample.x, sample.values, sample.mask)
        for held in (fold == each for each in range(folds)):
            judge = partial(worth, values=judged[held], mask=sample.mask[held])
            for name, model in _fit_models(sample, data, held, judge, has_base, int(rng.integers(2**30))):
                x, mask = sample.x[held], sample.mask[held]
                found = model(x, mask) if isinstance(model, Trees) else data.scores(model, held)
                weight = 1 / spread(found, mask)
                models.setdefault(name, []).append((weight / folds, model))
                scores.setdefault(name, np.zeros(sample.mask.shape))[held] = weight * found

    seen = fold < folds
    scores = {name: each[seen] for name, each in scores.items()}
    shares = choose_shares(scores, judged[seen], sample.mask[seen])
    blend = [(share * weight, model) for name, share in shares.items() for weight, model in models[name]]
    scores["blend"] = np.sum([share * scores[name] for name, share in shares.items()], 0)
    return FittedReranker(
        feature_names=list(log.feature_names),
        has_base=has_base,
        takes_goal=log.blocks[0].source.features is None,
        shares=shares,
        trees=Trees.weighted_sum([(weight, model) for weight, model in blend if isinstance(model, Trees)]),
        networks=[(weight, model) for weight, model in blend if isinstance(model, Network)],
        centre=data.centre,
        scale=data.scale,
        validation=_validation(log, sample, seen, group, scores),
    )


def _fit_models(
    sample: _Sample, data: NetworkData, held: Flags, judge: Judge, has_base: bool, seed: int
) -> Iterator[tuple[str, Model]]:
    if has_base:
        yield "base score", replace(Trees.weighted_sum([]), slope=np.array([-1.0]))
    yield "linear", (line := fit_line(data, held))
    set_head = "set-transformer" if sample.mask.shape[1] <= MOST_ATTENDED else "low-rank"
    with ThreadPoolExecutor(1) as second_core:  # LightGBM and torch each use one thread, and release the GIL
        trees = second_core.submit(_fit_trees, sample, held, seed)
        for kind in ("pointwise", "deepsets", set_head):
            yield kind, fit_network(kind, data, line, held, judge, seed)
        yield from trees.result()


def _fit_trees(sample: _Sample, held: Flags, seed: int) -> list[tuple[str, Trees]]:
    episodes = sample.x, sample.values, sample.mask, held
    alone = boost(*episodes, ("trees", "small trees", "lambdamart"), seed)
    return [*alone, *((f"set {kind}", trees) for kind, trees in boost(*episodes, ("trees",), seed, sees_set=True))]


def _validation(
    log: PlannerLog, sample: _Sample, seen: Flags, group: np.ndarray, scores: dict[str, np.ndarray]
) -> Evaluation:
    """Evaluate the held-out scores. They chose the blend, so its figure flatters it a little."""
    rows, base = np.arange(seen.sum()), sample.x[seen, :, -2].astype(float)
    block = replace(log.blocks[0], places=rows, values=sample.values[seen], mask=sample.mask[seen], base_scores=base)
    held = replace(log, blocks=(block,), group=np.unique(group[seen], return_inverse=True)[1], rows=rows)
    return evaluate(held, {name: each for name, each in scores.items() if name != "base score"})
