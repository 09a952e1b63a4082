"""Finds runs: episodes that resemble their neighbours in the log, or those a fixed number of rows away."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import chdtrc

from beds.logs.dependence.summaries import Summary

SIGNIFICANT = 1e-4  # it is small because each summary is tried at many lengths
PERIOD_ERRORS = 6  # standard errors by which the correlation at a period must stand out
LEAST_JUMP = 0.25  # of the mean squared difference between two runs: neighbours that differ by less stay together
GRADUAL = 0.25  # of the correlation within runs. If more is left across the cuts, the log drifts and has no true ends
DRIFT_LENGTHS = 2.5


@dataclass(frozen=True)
class Persistence:
    """How long the episodes of a log stay alike in one summary."""

    summary: Summary
    length: float  # the typical run, in episodes
    correlation: float  # between two episodes of one run
    p_value: float


def find_persistence(summary: Summary) -> Persistence | None:
    """Fit the autocorrelation that runs of one length would have. Return None if there is no significant one."""
    episodes, columns = summary.vectors.shape
    products, pairs = _lagged(summary.vectors), _lagged(summary.present[:, None].astype(float))
    fits = []
    for length in np.unique(np.geomspace(2, episodes / 2, 60).round()):
        lags = slice(1, int(length))
        weights = 1 - np.arange(1, length) / length
        total, information = weights @ products[lags], max(weights**2 @ pairs[lags], 1e-9)
        fits.append((total / information**0.5, length, total, information))
    _, length, total, information = max(fits)
    # Without dependence this is a Bartlett estimate of variance, which is close to a scaled chi-square.
    ratio, freedom = 1 + 2 * total / pairs[0], pairs[0] ** 2 * columns / (2 * information)
    p_value = float(chdtrc(freedom, max(freedom * ratio, 0)))
    return Persistence(summary, length, min(total / information, 1), p_value) if p_value < SIGNIFICANT else None


def find_period(summaries: list[Summary]) -> int | None:
    """Return the number of runs that were logged in turn, as by a vectorised environment, if that shows."""
    strongest, found = float(PERIOD_ERRORS), None
    for summary in summaries:
        products, pairs = _lagged(summary.vectors), _lagged(summary.present[:, None].astype(float))
        errors = (products * (summary.vectors.shape[1] / pairs.clip(1)) ** 0.5)[: len(pairs) // 2 + 1]
        period = int(errors[2:].argmax()) + 2
        # A multiple of the period correlates about as well as the period itself.
        period = next(lag for lag in range(2, period + 1) if errors[lag] >= 0.7 * errors[period] or lag == period)
        if errors[period] > max(strongest, 2 * errors[1], 2 * errors[period - 1]):
            strongest, found = errors[period], period
    return found


def cut_into_runs(found: list[Persistence], fewest: int) -> NDArray[np.intp]:
    """Return each episode's run, by cutting the log where it jumps most. There are `fewest` runs at least."""
    length = max(each.length for each in found)
    found = [each for each in found if each.length >= length / 2]
    total = sum(each.correlation for each in found)
    vectors = np.hstack([each.summary.vectors * (each.correlation / total) ** 0.5 for each in found])
    correlation = sum(each.correlation**2 for each in found) / total
    episodes, window = len(vectors), max(round(length / 2), 1)

    sums, places = np.pad(vectors.cumsum(0), ((1, 0), (0, 0))), np.arange(1, episodes)
    starts, ends = (places - window).clip(0), (places + window).clip(None, episodes)
    before, after = (places - starts)[:, None], (ends - places)[:, None]
    jumps = np.square((sums[places] - sums[starts]) / before - (sums[ends] - sums[places]) / after).sum(1)
    jumps -= (1 - correlation) * (1 / before + 1 / after)[:, 0]  # what noise alone would give

    widest = episodes // (2 * fewest)  # with cuts this far apart there is always room for `fewest` runs
    cuts = _spaced_cuts(jumps, min(window, widest))
    real = min(np.count_nonzero(jumps[cuts - 1] >= 2 * LEAST_JUMP * correlation), round(1.1 * episodes / length))
    cuts = cuts[: max(real, fewest - 1)]
    if np.vdot(vectors[cuts - 1], vectors[cuts]) > GRADUAL * correlation * len(cuts):
        cuts = _spaced_cuts(jumps, min(round(DRIFT_LENGTHS * length), widest))
    return np.searchsorted(np.sort(cuts), np.arange(episodes), "right")


def _spaced_cuts(jumps: np.ndarray, spacing: int) -> NDArray[np.intp]:
    """Return the rows before which the log jumps, largest jump first, and at least `spacing` apart."""
    free, cuts = np.ones(len(jumps) + 1, bool), list[int]()
    free[:spacing] = free[len(free) - spacing + 1 :] = False
    for place in (np.argsort(-jumps) + 1).tolist():
        if free[place]:
            cuts.append(place)
            free[max(place - spacing + 1, 0) : place + spacing] = False
    return np.array(cuts)


def _lagged(vectors: np.ndarray) -> np.ndarray:
    """Return, for each lag from 0, the sum of the dot products of all the rows that are that far apart."""
    size = next_fast_len(2 * len(vectors), real=True)
    power = np.zeros(size // 2 + 1)
    for column in vectors.T:  # one at a time, to save memory
        power += np.abs(rfft(column, size)) ** 2
    return irfft(power, size)[: len(vectors)]
