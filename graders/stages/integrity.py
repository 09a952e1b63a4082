"""The stages that check that a score means what it seems to: `order`, `ceiling` and `report`."""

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
    if max(gain.at_least(limits.accusation), on_these_seeds.at_least(limits.accusation) - luck) > limits.order_gain:
        return Finding.failed(
            "uses_order",
            f"Its {measured.bed.objective} is better by {gain.mean:.3f} when the candidates come nearest first. "
            "Score them by their features, not their position.",
        )
    return Finding.passed(f"The planner's order gains it {gain.mean:+.4f}.")


def ceiling(measured: Measurements, limits: Limits) -> Finding:
    """Without a leak, picks turn out no better than the posterior says they will."""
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
    """The author's own figure is no better than ours."""
    objective, sign = measured.bed.objective, measured.baselines.sign
    reported = (measured.submission.manifest.reported or {}).get(objective)
    if reported is None:
        return Finding.skipped("The manifest reports no figure.")
    ours, ceiling = estimate(measured.values), estimate(measured.baselines.ceiling)
    figures = f"It reports {objective} {reported:.3f}, and we measure {sign * ours.mean:.3f}."
    # Seeds that disagree widen our error, but no seed can be above the ceiling.
    most = min(each.mean + max(limits.report_excess, limits.accusation * each.error) for each in (ours, ceiling))
    if sign * reported > most:
        return Finding.failed("overstated", f"{figures} Measure on more episodes, or remove the figure.")
    return Finding.passed(figures)
