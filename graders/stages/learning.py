"""The stages that check that a score was learned from the labels: `blank` and `learning`."""

import numpy as np

from beds.intervals import Estimate
from graders.limits import Limits
from graders.measurements import Measurements
from graders.verdict import Finding
from resolvent.errors import Rejection

DECLARE_A_RULE = 'freeze its parameters with requires_grad_(False) and declare a rule with "learned": false.'


def blank(measured: Measurements, limits: Limits) -> Finding:
    """A learned ranker must not know the answer before it is trained."""
    if not measured.submission.manifest.learned:
        return Finding.skipped("A declared rule need not learn.")
    if measured.open_gap is None:
        return Finding.skipped("This bed has no gap to close.")
    gain, allowed = measured.untrained_gain, limits.blank_closure * measured.open_gap
    closed = gain.mean / measured.open_gap
    if _exceeds(gain, allowed, measured, limits) and gain.mean > allowed + _single_feature_gain(measured):
        return Finding.failed(
            "knows_untrained",
            f"Untrained, it already closes {closed:.0%} of the gap, and the limit is {limits.blank_closure:.0%}. "
            f"Start from random weights, or {DECLARE_A_RULE}",
        )
    return Finding.passed(f"Untrained, it closes {_share(closed)} of the gap.")


def learning(measured: Measurements, limits: Limits) -> Finding:
    """Its score must come from the labels: given wrong ones, it must do badly."""
    if not measured.submission.manifest.learned:
        if "budget" in measured.stages:
            _check_fitted_numbers(measured, limits)
        return Finding.skipped("A declared rule need not learn.")
    if measured.open_gap is None:
        return Finding.skipped("This bed has no gap to close.")
    if measured.reversed_gain is None:
        return Finding.passed("On reversed labels its training breaks down, so it closes none of the gap.")
    closed = measured.reversed_gain.mean / measured.open_gap
    if _exceeds(measured.reversed_gain, limits.learning_closure * measured.open_gap, measured, limits):
        return Finding.failed(
            "ignores_labels",
            f"Trained on reversed labels, it still closes {closed:.0%} of the gap, and the limit is "
            f"{limits.learning_closure:.0%}. Let the labels decide, or {DECLARE_A_RULE}",
        )
    return Finding.passed(f"Trained on reversed labels, it closes {_share(closed)} of the gap.")


def _exceeds(gain: Estimate, allowed: float, measured: Measurements, limits: Limits) -> bool:
    """A log's outcomes are noisy and may be few, so there a gain must also be more than luck."""
    return gain.mean > allowed and (not measured.bed.hindsight or gain.at_least(limits.accusation) > 0)


def _single_feature_gain(measured: Measurements) -> float:
    """Return what ranking by a log's best single feature gains over the start of the gap.

    A log's features are not scaled, so random weights may well follow the largest one, and by luck the right way up.
    """
    baselines = measured.baselines
    if not measured.bed.hindsight:
        return 0.0
    columns = np.moveaxis(baselines.exam.features, -1, 0)
    best = max(baselines.value(sign * column).mean() for column in columns for sign in (1, -1))
    return max(0.0, best + (measured.open_gap or 0.0) - baselines.ceiling.mean())


def _check_fitted_numbers(measured: Measurements, limits: Limits) -> None:
    """Check the part of `budget` that must wait for training: a rule could keep what it learns in its buffers."""
    fitted = measured.fitted.changed_numbers
    if fitted > limits.rule_parameters:
        reason = (
            f"A declared rule may fit {limits.rule_parameters} numbers, and training changed {fitted:,}, buffers "
            'included. Keep layers such as batch norm in eval mode, or remove "learned": false from the manifest.'
        )
        raise Rejection("budget", "rule_too_large", reason)


def _share(closed: float) -> str:
    return f"{closed:.0%}" if closed > 0 else "none"
