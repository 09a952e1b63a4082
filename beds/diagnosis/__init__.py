"""Would re-ranking help a planner? Its world model's shared error, and the gain to expect, from logged endpoints."""

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from beds.diagnosis.correction import Expectations, Split, expect_distances
from beds.logs.log import Log, Outcome, Source, chunks, distances, read_log
from beds.picks import margin_of_error, picked

FEWEST_EPISODES = 50
WORTHWHILE = 0.005  # of the regret: a smaller gain is not worth a ranker
SHORTLIST = 16  # the candidates that either ranking might pick, on which the correction is checked
DISAGREEMENT = 1.5  # 95% margins, so about three standard errors


class Figure(BaseModel):
    """An estimate with its 95% interval."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    value: float
    low: float
    high: float


class Diagnosis(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    episodes: int
    dropped: int = Field(description="Episodes with fewer than two real candidates, which are left out")
    candidates: int
    dimensions: int
    objective: Outcome = Field(description="What the gains are in")
    shared_fraction: Figure = Field(description="The share of the squared error that an episode's candidates all have")
    error: float = Field(description="Root mean square length of realised minus predicted")
    shared_error: float = Field(description="The same for its shared part")
    spread: float = Field(description="Root mean square distance of a prediction from its set's centre")
    shared_to_spread: float | None = Field(description="shared_error over spread; null if there is no spread")
    hit: Figure = Field(description="How often the distance pick ends nearest the goal")
    regret: Figure = Field(description="How much farther from the goal it ends than the best candidate")
    gain: Figure = Field(description="What re-ranking gains an episode, held out; positive is better")
    direct_gain: Figure = Field(description="The same from the two picks alone, which assumes less and is noisier")
    changed: float = Field(description="The share of episodes in which re-ranking changes the pick")
    rerank: bool
    recommendation: str


def diagnose(source: Source, objective: Outcome | None = None) -> Diagnosis:
    """`source` is a file, or a dict, with `predicted` and `realised` [N, K, D] and `goal` [N, D]. Raises `BadLog`."""
    log = read_log(source, FEWEST_EPISODES, objective, needs=("predicted", "realised", "goal"))
    assert log.predicted is not None and log.realised is not None and log.goal is not None  # noqa: PT018
    distance, ended = distances(log.predicted, log.goal), distances(log.realised, log.goal)
    least = picked(-ended, ended, log.mask)
    shared, own, spread = _variances(log)
    shared_error, expected = max(shared.mean(), 0) ** 0.5, expect_distances(log, distance)
    direct_gain, gain = (_figure(each, log) for each in _gains(log, distance, expected))
    changed = np.where(log.mask, expected.corrected, np.inf).argmin(1) != np.where(log.mask, distance, np.inf).argmin(1)
    at_stake = (picked(log.values, log.values, log.mask) - picked(-distance, log.values, log.mask)).mean()
    rerank = bool(gain.low > 0 and gain.value > WORTHWHILE * at_stake > 0)
    return Diagnosis(
        episodes=len(distance),
        dropped=log.dropped,
        candidates=distance.shape[1],
        dimensions=log.goal.shape[1],
        objective=log.objective,
        shared_fraction=_shared_fraction(shared, own, log),
        error=(shared + own).mean() ** 0.5,
        shared_error=shared_error,
        spread=spread,
        shared_to_spread=shared_error / spread if spread else None,
        hit=_figure(picked(-distance, ended <= least[:, None], log.mask), log, 0, 1),
        regret=_figure(picked(-distance, ended, log.mask) - least, log, 0),
        gain=gain,
        direct_gain=direct_gain,
        changed=changed.mean(),
        rerank=rerank,
        recommendation=_advice(rerank, gain, at_stake, log.objective),
    )


def _variances(log: Log) -> tuple[np.ndarray, np.ndarray, float]:
    """Each episode's shared and own squared error, and the predictions' spread.

    The mean of K errors keeps 1/K of their own parts, which is taken out again, as in an analysis of variance.
    """
    assert log.predicted is not None
    count, (mean_square, own, spread) = log.mask.sum(1), np.empty((3, len(log.mask)))
    for rows in chunks(np.arange(len(count)), log.predicted):
        split = Split.of(log, rows)
        mean_square[rows] = np.square(split.shared_error).sum(1)
        own[rows], spread[rows] = (np.einsum("nkd,nkd->n", each, each) for each in (split.own_error, split.place))
    own /= count - 1
    return mean_square - own / count, own, float(np.mean(spread / (count - 1)) ** 0.5)


def _shared_fraction(shared: np.ndarray, own: np.ndarray, log: Log) -> Figure:
    """A ratio of means, with its interval by the delta method."""
    total = (shared + own).mean() or 1
    fraction = shared.mean() / total
    return _figure(fraction + (shared - fraction * (shared + own)) / total, log, 0, 1)


def _gains(log: Log, distance: np.ndarray, expected: Expectations) -> tuple[np.ndarray, np.ndarray]:
    """Two estimates of the gain, each as one number an episode whose mean and scatter are the estimate's.

    The direct one sets the two picks' outcomes side by side. The other learns from all the shortlisted candidates
    how much of the promised correction really comes about, and so needs far fewer episodes. It rests on a straight
    line, and gives way to the direct one if they disagree.
    """

    def change(values: np.ndarray) -> np.ndarray:
        return picked(-expected.corrected, values, log.mask) - picked(-distance, values, log.mask)

    ranks = [np.where(log.mask, each, np.inf).argsort(1).argsort(1) for each in (distance, expected.corrected)]
    listed = log.mask & (np.minimum(*ranks) < SHORTLIST)
    terms = np.stack([expected.corrected - expected.plain, expected.plain, distance])  # [3, N, K]
    terms /= np.abs(terms).mean((1, 2), keepdims=True) + 1e-100
    design, outcome = _centred(terms, listed), _centred(log.values, listed)
    inverse = np.linalg.pinv(np.einsum("ank,bnk->ab", design, design), rcond=1e-9)
    slopes, moves = inverse @ np.einsum("ank,nk->a", design, outcome), np.stack([change(term) for term in terms])
    pulls = np.einsum("ank,nk->an", design, outcome - np.tensordot(slopes, design, 1))
    direct, fitted = change(log.values), slopes @ moves + len(distance) * moves.mean(1) @ inverse @ pulls
    agree = abs((direct - fitted).mean()) <= DISAGREEMENT * margin_of_error(direct - fitted, log.group)
    return direct, fitted if agree else direct


def _centred(values: np.ndarray, listed: np.ndarray) -> np.ndarray:
    return (values - (values * listed).sum(-1, keepdims=True) / listed.sum(1, keepdims=True)) * listed


def _figure(values: np.ndarray, log: Log, least: float = -np.inf, most: float = np.inf) -> Figure:
    value, low, high = np.clip(values.mean() + np.array([0, -1, 1]) * margin_of_error(values, log.group), least, most)
    return Figure(value=value, low=low, high=high)


def _advice(rerank: bool, gain: Figure, at_stake: float, objective: Outcome) -> str:
    improves = "lowers the cost" if objective == "cost" else "raises success"
    if rerank:
        return (
            f"Re-rank. On held-out episodes a simple correction {improves} by {gain.value:.3g} ({gain.low:.3g} to "
            f"{gain.high:.3g}), which is {gain.value / at_stake:.1%} of what the distance pick loses to the best "
            "candidate. A trained ranker may gain more: add these episodes with `daedalus bed add`, and grade some."
        )
    if at_stake <= 0:
        return "Keep the distance pick. It already picks the best candidate in every episode."
    beyond = "Features other than endpoints might still help: try them with `daedalus bed add`."
    if gain.high > WORTHWHILE * at_stake:
        return (
            f"Keep the distance pick for now. On held-out episodes, no correction of the endpoints surely {improves}, "
            f"but they could hide a gain of {gain.high:.3g}; four times as many would about halve that. {beyond}"
        )
    return (
        f"Keep the distance pick. On held-out episodes, no correction of the endpoints {improves} by enough to matter. "
        f"A ranker might pick the best candidate more often, and still make the planner worse. {beyond}"
    )
