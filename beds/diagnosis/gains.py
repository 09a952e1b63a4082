"""Fits each correction that a log allows, and measures its gain over the planner's own pick on held-out episodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beds.diagnosis.endpoints import EndpointModel, ErrorSums, fit_endpoints
from beds.diagnosis.folds import FOLDS, Rows, Scorer, held_out
from beds.diagnosis.learners import Inputs, Targets, fit_linear, fit_trees
from beds.figures import Interval
from beds.intervals import estimate, mean_interval
from beds.logs.log import Log, centred
from beds.ordering import ranks
from beds.picks import estimate_picks
from resolvent.objectives.base import picked

SHORTLIST = 16  # the candidates of either ranking on which the endpoints' correction is checked
DISAGREEMENT = 3  # standard errors


@dataclass(frozen=True)
class Tried:
    """One correction, and how it did. The intervals of all the corrections of a log hold together at 95%."""

    name: str
    scorers: Sequence[Scorer]  # one for each fold
    gain: Interval
    direct_gain: Interval
    is_sure: bool  # it surely beats the planner's pick
    changed: float


def try_corrections(log: Log, fold: Rows, group: Rows, sums: ErrorSums | None, maybe_reward: bool) -> list[Tried]:
    """Return the corrections that were tried. `sums` is None if the log has no predicted and realised endpoints.

    With `maybe_reward`, the planner may pick the highest base score, so a sure gain must beat that pick too.
    """
    inputs, targets = Inputs.of(log), [Targets.of(log, fold != held) for held in range(FOLDS)]
    models = fit_endpoints(log, fold, sums) if sums else []
    fitted: dict[str, Sequence[Scorer]] = {"endpoints": models} if models else {}
    if log.features is not None or not models:
        fitted["linear"] = fit_linear(log, fold, inputs, targets)
    fitted["trees"] = fit_trees(log, fold, inputs, targets)

    confidence = 1 - 0.05 / len(fitted)

    def gain_over(rival: np.ndarray, scores: np.ndarray) -> Interval:
        found = estimate_picks(scores, log.values, log.mask, group, log.objective == "success", rival)
        return found.interval(confidence)

    own_pick, tried = np.where(log.mask, log.base_scores, np.inf).argmin(1), []
    for name, scorers in fitted.items():
        scores = held_out(scorers, log, fold)
        gain = direct_gain = gain_over(-log.base_scores, scores)
        if name == "endpoints" and log.baseline == "distance" and log.objective == "cost" and log.cost_is_distance:
            pooled = _pooled_gains(log, -scores, models, fold)
            direct = picked(scores, log.values, log.mask) - picked(-log.base_scores, log.values, log.mask)
            difference = estimate(direct - pooled, group)
            if abs(difference.mean) < DISAGREEMENT * difference.error:
                gain = mean_interval(pooled, group, confidence)
        is_sure = gain.low > 0 and (not maybe_reward or gain_over(log.base_scores, scores).low > 0)
        changed = float(np.mean(np.where(log.mask, scores, -np.inf).argmax(1) != own_pick))
        tried.append(Tried(name, scorers, gain, direct_gain, is_sure, changed))
    return tried


def _pooled_gains(log: Log, corrected: np.ndarray, models: list[EndpointModel], fold: Rows) -> np.ndarray:
    """Estimate the gain of ranking by `corrected` distances, as one number an episode with the right mean and scatter.

    Comparing two picks wastes the other candidates. This learns from all that are shortlisted how much of the promised
    correction comes about, and so needs far fewer episodes. It assumes a straight line, so the caller checks it.
    """
    distance, plain = log.base_scores, held_out([model.uncorrected_distance for model in models], log, fold)
    places = np.minimum(ranks(distance, log.mask), ranks(corrected, log.mask)) * (log.mask.sum(1, keepdims=True) - 1)
    listed = log.mask & (places.round() < SHORTLIST)
    terms = np.dstack([corrected - plain, plain, distance])
    terms /= np.abs(terms).mean((0, 1)) + 1e-100
    design, outcome = centred(terms, listed), centred(log.values, listed)
    inverse = np.linalg.pinv(np.einsum("nka,nkb->ab", design, design), rcond=1e-9)
    slopes, by_term = inverse @ np.einsum("nka,nk->a", design, outcome), np.moveaxis(terms, 2, 0)
    moves = picked(-corrected, by_term, log.mask) - picked(-distance, by_term, log.mask)
    pulls = np.einsum("nka,nk->an", design, outcome - design @ slopes)
    return slopes @ moves + len(distance) * moves.mean(1) @ inverse @ pulls
