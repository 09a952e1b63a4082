"""The stages that ask whether a sound ranker is any good: `floor` and `pool`."""

from beds.intervals import paired_difference
from graders.execution.references import CONTROL
from graders.limits import Limits
from graders.measurements import Measurements
from graders.verdict import Finding


def floor(measured: Measurements, limits: Limits) -> Finding:
    """Every seed beats distance and, where the set matters, a ranker that sees one candidate at a time."""
    bed, baselines = measured.bed, measured.baselines
    rivals = {"the base score" if bed.hindsight else "distance": baselines.floor.mean()}
    if baselines.objective.depends_on_set:
        rivals["the pointwise control"] = measured.references[CONTROL].mean()
    worst, margin = measured.values.mean(1).min(), bed.terms.floor_margin
    for rival, theirs in rivals.items():
        if worst - theirs <= margin:
            sign = baselines.sign
            figures = f"Its worst seed's {bed.objective} is {sign * worst:.4f}, against {sign * theirs:.4f}"
            if baselines.gap(baselines.floor) is None:
                return Finding.failed(
                    "no_gap", f"{figures} for {rival}. This bed has no gap, so nothing can beat that."
                )
            return Finding.failed(
                "below_floor",
                f"{figures} for {rival}, and every seed must be better by {margin:g}. {_how_to_rise(measured)}",
            )
    return Finding.passed(f"Every seed beats {' and '.join(rivals)}, by {worst - max(rivals.values()):.4f} or more.")


def pool(measured: Measurements, limits: Limits) -> Finding:
    """It beats the best reference ranker: twice over, where the bed can draw new episodes."""
    rival, margin = next(iter(measured.pool_gains())), measured.bed.terms.pool_margin
    for occasion, gain in zip(("", "With new training seeds: "), measured.contests, strict=False):
        if gain.low <= margin:
            room = paired_difference(measured.baselines.ceiling, measured.references[rival]).mean
            return Finding.failed(
                "below_pool",
                f"{occasion}Its gain over {rival}, the best reference, is {gain.value:+.4f} ({gain.low:+.4f} to "
                f"{gain.high:+.4f}), and must be surely above {margin:g}. "
                f"{rival} is {room:.4f} from the {measured.baselines.bounds.top_name}.",
            )
    gains = [f"{gain.value:.4f}" for gain in measured.contests]
    return Finding.passed(f"It beats {rival}, the best reference, by {', and again by '.join(gains)}.")


def _how_to_rise(measured: Measurements) -> str:
    parameters = measured.build.tally and measured.build.tally.parameters
    if parameters and not measured.fitted.changed_numbers:
        return "Training changed no parameter: look for a .detach(), no_grad, argmax or rounding before the scores."
    if measured.bed.hindsight:
        return "That is the least gain that its test set resolves. If episodes are few, try a smaller ranker."
    advice = (
        "Let each score depend on the other candidates"
        if measured.baselines.objective.depends_on_set
        else "Use more features"
    )
    return f"{advice}, and check that the loss falls." if parameters else f"{advice}."
