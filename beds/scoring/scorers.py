"""Turns whatever a user gives as a ranker into scores for a log's candidates."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from beds.logs.features import own_features
from beds.logs.log import Log
from beds.logs.planner_log import PlannerLog
from beds.logs.reading.arrays import as_array
from beds.logs.reading.columns import listed
from resolvent.errors import UsageError


def scores_of(name: str, ranker: Any, log: PlannerLog) -> list[np.ndarray]:
    """Return finite scores [N, K] for each block of `log`. `evaluate` lists what `ranker` may be.

    Raises `UsageError` for scores of the wrong shape, and for NaN. The ranker's own errors pass through, with a note.
    """
    if isinstance(ranker, str):
        if ranker not in log.score_names:
            known = listed(log.score_names) or "none"
            raise UsageError(f"The log has no scores {ranker!r:.60}. Those named as `scores` to read_log are: {known}.")
        blocks = [block.scores[ranker] for block in log.blocks]
    elif callable(ranker) or hasattr(ranker, "predict") or hasattr(ranker, "costs"):
        try:
            blocks = [
                np.concatenate([_score_piece(ranker, piece) for _, piece in each.pieces()]) for each in log.blocks
            ]
        except Exception as error:
            error.add_note(
                f"This came from the ranker {name!r:.60}, which was shown {len(log.feature_names)} features. One that "
                "was trained on a bed takes two more: evaluate it on `log.with_base()`."
            )
            raise
    else:
        blocks = _given(name, as_array(ranker, name), log)
    checked = []
    for block, scores in zip(log.blocks, blocks, strict=True):
        if scores.dtype.kind not in "biuf":
            raise UsageError(f"The scores of {name!r:.60} are {scores.dtype}, and must be real numbers.")
        if (unknown := np.isnan(scores) & block.mask).any():
            episode = log.rows[block.places[unknown.any(1).argmax()]]
            raise UsageError(f"{name!r:.60} has no score, or NaN, for a real candidate of episode {episode}.")
        checked.append(np.nan_to_num(np.where(block.mask, scores, 0).astype(float)))
    return checked


def _given(name: str, scores: np.ndarray | list[np.ndarray], log: PlannerLog) -> list[np.ndarray]:
    if isinstance(scores, np.ndarray) and scores.shape == (len(log), log.candidates):
        return [scores[block.places, : block.mask.shape[1]] for block in log.blocks]
    if isinstance(scores, np.ndarray) and scores.ndim == 1 and log.blocks[0].source.is_regrouped:
        raise UsageError(
            f"The scores of {name!r:.60} could be in the table's order or in the log's, which differ, since the "
            "table's episodes are interleaved. Make them a column, and name it as `scores` to read_log; or give "
            "the model itself."
        )
    sizes = np.empty(len(log), int)
    for block in log.blocks:
        sizes[block.places] = block.mask.sum(1)
    if isinstance(scores, list) and [each.shape for each in scores] == [(size,) for size in sizes]:
        scores = np.concatenate(scores)
    if isinstance(scores, list) or scores.shape != (sizes.sum(),):
        found = "episodes of other sizes" if isinstance(scores, list) else f"shape {list(scores.shape)}"
        raise UsageError(
            f"The scores of {name!r:.60} have {found}. Give [{len(log)}, {log.candidates}], or one for each of the "
            f"{sizes.sum():,} real candidates. From scores of the whole source, take `scores[log.rows]`."
        )
    starts = sizes.cumsum() - sizes
    return [scores[starts[block.places, None] + (block.mask.cumsum(1) - 1).clip(0)] for block in log.blocks]


def _score_piece(ranker: Any, piece: Log) -> np.ndarray:
    features, mask, scores = own_features(piece), piece.mask, np.zeros(piece.mask.shape)
    if hasattr(ranker, "costs") and hasattr(ranker, "scores"):
        names = () if ranker.feature_names[0] == "feature_0" else piece.feature_names  # unnamed ones go by position
        return ranker.scores(features, None if piece.baseline == "random" else piece.base_scores, mask, names)
    if hasattr(ranker, "costs"):
        predicted, others = (features, None) if piece.predicted is None else (piece.predicted, piece.features)
        for at, real in enumerate(mask):
            known = None if others is None else others[at, real]
            scores[at, real] = -ranker.costs(predicted[at, real], piece.base_scores[at, real], known)
    elif not callable(ranker):
        scores[mask] = _shaped(ranker.predict(features[mask]), (int(mask.sum()),))
    else:
        call, takes_mask = _as_function(ranker)
        if takes_mask:
            return _shaped(call(features.copy(), mask.copy()), mask.shape)
        sizes = mask.sum(1)
        for size in np.unique(sizes):  # it cannot tell padding from a candidate, so it is shown none
            real = mask & (sizes == size)[:, None]
            shown = features[real].reshape(-1, size, features.shape[2])
            scores[real] = _shaped(call(shown, np.ones(shown.shape[:2], bool)), shown.shape[:2]).ravel()
    return scores


def _as_function(ranker: Any) -> tuple[Callable[[np.ndarray, np.ndarray], Any], bool]:
    """Return a function of features and a mask, and whether the ranker gets that mask."""
    if "torch" not in sys.modules or not isinstance(ranker, sys.modules["torch"].nn.Module):
        parameters = inspect.signature(ranker).parameters
        if "mask" in parameters:
            return lambda features, mask: ranker(features, mask=mask), True
        if any(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in list(parameters.values())[1:2]):
            return ranker, True
        return lambda features, mask: ranker(features), False

    import torch

    from resolvent.ranker import caller

    forward, takes_mask = caller(ranker)
    like = next((each for each in (*ranker.parameters(), *ranker.buffers()) if each.is_floating_point()), torch.ones(0))

    def call(features: np.ndarray, mask: np.ndarray) -> Any:
        modes = {module: module.training for module in ranker.modules()}
        try:
            ranker.eval()
            with torch.no_grad():
                return forward(torch.from_numpy(features).to(like), torch.from_numpy(mask).to(like.device))
        finally:
            for module, mode in modes.items():
                module.training = mode

    return call, takes_mask


def _shaped(output: Any, shape: tuple[int, ...]) -> np.ndarray:
    scores = np.asarray(as_array(output[0] if isinstance(output, tuple) else output, "scores"))
    if scores.shape not in (shape, (*shape, 1)):
        raise UsageError(f"A ranker returned shape {list(scores.shape)}, and not one score a candidate, {list(shape)}.")
    return scores.reshape(shape).copy()  # a view would keep all the features that it came from
