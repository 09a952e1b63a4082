"""The stages that check that a score means what it seems to: `order`, `ceiling` and `report`."""

import math

from scipy.special import ndtr

from beds.figures import figure
from beds.intervals import estimate
from beds.picks import by_group, picked
from graders.limits import Limits
from graders.measurements import Measurements
from graders.verdict import Finding


def order(measured: Measurements, limits: Limits) -> Finding:
    """A ranker must not lean on the order in which candidates are listed."""
    baselines = measured.baselines
    gains = baselines.value(measured.scores_in_planner_order) - baselines.value(measured.scores)
    gain, on_these_seeds = estimate(gains), estimate(gains.mean(0))
    # Honest seeds differ a little in what the order is worth to them. A cheat could make them differ a lot.
    luck = limits.order_luck * (baselines.ceiling - baselines.blind).mean()
    least = max(gain.at_least(limits.accusation), on_these_seeds.at_least(limits.accusation) - luck)
    allowed = limits.order_gain
    if measured.bed.hindsight:  # a log has its own unit, and may have so few groups that its error is itself unsure
        as_sure = on_these_seeds.interval(2 * float(ndtr(limits.accusation)) - 1)
        least, allowed = min(least, as_sure.low), baselines.negligible_gain(baselines.floor)
    if least > allowed:
        return Finding.failed(
            "uses_order",
            f"Its {measured.bed.objective} is better by {figure(gain.mean)} when the candidates come nearest first. "
            "Score them by their features, not their position.",
        )
    return Finding.passed(f"The planner's order gains it {figure(gain.mean, signed=True)}.")


def ceiling(measured: Measurements, limits: Limits) -> Finding:
    """Picks must turn out no better than the posterior says they will. If they do, the bed leaks its outcomes."""
    if measured.closed_loop:
        return Finding.skipped("Its score comes from fresh episodes, whose outcomes do not exist until it has ranked.")
    if measured.bed.hindsight:
        return Finding.skipped("Logged episodes have no posterior. They were audited for leaks when they were added.")
    exam = measured.baselines.exam
    realised = by_group(picked(measured.scores, exam.realised, exam.mask), exam.group)
    luck = estimate((realised - measured.values).mean(0))  # zero for every seed, so only episodes are noise
    if luck.at_least(limits.accusation) > 0:
        return Finding.failed(
            "above_ceiling",
            f"Its picks turn out better by {luck.mean:.3f} (±{luck.error:.3f}) than the posterior allows, so outcomes "
            "are leaking into the features. Tell the bed's operator.",
        )
    return Finding.passed(f"Its picks turn out as the posterior says ({luck.mean:+.3f} ± {luck.error:.3f}).")


def report(measured: Measurements, limits: Limits) -> Finding:
    """The author's own figure must be no better than ours, but for the noise in both."""
    objective, sign = measured.scored_bed.objective, measured.value_baselines.sign
    reported = (measured.submission.manifest.reported or {}).get(objective)
    if reported is None:
        return Finding.skipped("The manifest reports no figure.")
    baselines, exam = measured.baselines, measured.baselines.exam
    is_logged = measured.bed.hindsight and not measured.closed_loop
    ours = baselines.estimate(measured.scores) if is_logged else estimate(measured.values)
    figures = f"It reports {objective} {figure(reported)}, and we measure {figure(sign * ours.mean)}."
    # The author's figure is noisy too. On a log, it is taken to rest on no more episodes than ours.
    outcomes = measured.values if measured.closed_loop else picked(measured.scores, exam.realised, exam.mask)
    scatter = outcomes.std(1).min()
    episodes_error = min(baselines.estimate(seed).error for seed in measured.scores) if is_logged else 0
    their_error = max(scatter / math.sqrt(limits.report_episodes), episodes_error)
    # Seeds that disagree widen our error, but no seed can be above the ceiling. In closed loop, none is above the best.
    top = measured.values[measured.values.mean(1).argmax()] if measured.closed_loop else baselines.ceiling
    most = min(each.mean + limits.accusation * math.hypot(each.error, their_error) for each in (ours, estimate(top)))
    if sign * reported > most:
        return Finding.failed("overstated", f"{figures} Measure on more episodes, or remove the figure.")
    return Finding.passed(figures)
