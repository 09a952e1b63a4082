"""The stages that ask whether a sound ranker is any good: `floor` and `pool`."""

from beds.figures import figure, format_interval
from beds.intervals import Estimate, paired_difference
from graders.closed_loop_beds.baselines import ClosedLoopBaselines
from graders.execution.references import CONTROL
from graders.limits import Limits
from graders.measurements import Measurements
from graders.verdict import Finding


def floor(measured: Measurements, limits: Limits) -> Finding:
    """It must beat the planner's own pick, by more than the noise in its own paired gain."""
    if measured.closed_loop:
        return _in_closed_loop(measured, measured.closed_loop, limits)
    return _on_log(measured, limits) if measured.bed.hindsight else _on_simulation(measured, limits)


def clears_floor(gain: Estimate, limits: Limits) -> bool:
    """Return whether a gain is more than luck: its whole interval must lie above zero."""
    return gain.interval(limits.confidence).low > 0


def pool(measured: Measurements, limits: Limits) -> Finding:
    """It must beat the best reference ranker: twice over, where the bed can draw new episodes."""
    rival = next(iter(measured.pool_gains()))
    margin = measured.value_baselines.negligible_gain(measured.references[rival])
    for occasion, gain in zip(("", "With new training seeds: "), measured.contests, strict=False):
        if gain.low <= margin:
            room = measured.value_baselines.ceiling.mean() - measured.references[rival].mean()
            return Finding.failed(
                "below_pool",
                f"{occasion}Its gain over {rival}, the best reference, is {format_interval(gain, '+')}, and must be "
                f"surely above {margin:g}. "
                f"{rival} is {figure(room)} from the {measured.value_baselines.bounds.top_name}.",
            )
    gains = [figure(gain.value) for gain in measured.contests]
    return Finding.passed(f"It beats {rival}, the best reference, by {', and again by '.join(gains)}.")


def _in_closed_loop(measured: Measurements, baselines: ClosedLoopBaselines, limits: Limits) -> Finding:
    """The planner must surely do better with the ranker than without, by the bed's margin."""
    gain, bed = baselines.gain(measured.values).interval(limits.confidence), baselines.bed
    figures = f"Its gain in {bed.objective} over the plain planner is {format_interval(gain, '+')}"
    if gain.low > bed.terms.floor_margin:
        return Finding.passed(f"{figures}.")
    needed = f"and must be surely above {bed.terms.floor_margin:g}"
    return Finding.failed("below_floor", f"{figures}, {needed}. {_how_to_rise(measured, is_log=False)}")


def _on_log(measured: Measurements, limits: Limits) -> Finding:
    gain = measured.baselines.gain(measured.scores)
    figures = f"Its gain over the base score is {format_interval(gain.interval(limits.confidence), '+')}"
    if clears_floor(gain, limits):
        return Finding.passed(f"{figures}.")
    advice = "Four times the episodes would about halve that interval. " if gain.mean > 0 else ""
    return _too_low(measured, f"{figures}, and must be surely above 0.", advice)


def _on_simulation(measured: Measurements, limits: Limits) -> Finding:
    """Every seed must win by the bed's margin. Where the set matters, so it must against a pointwise ranker."""
    baselines, values = measured.baselines, measured.values
    rivals = {"distance": baselines.floor[None]}
    if baselines.objective.depends_on_set:
        rivals["the pointwise control"] = measured.references[CONTROL]
    leads = {name: values.mean(1).min() - theirs.mean() for name, theirs in rivals.items()}
    for name, theirs in rivals.items():
        if leads[name] <= baselines.floor_margin:
            return _too_low(
                measured,
                f"Its worst seed's gain over {name} is {figure(leads[name], signed=True)}, and every seed must be "
                f"better by {baselines.floor_margin:g}.",
            )
        # Each seed has just been checked, so only the draw of episodes is left to chance.
        gain = paired_difference(values.mean(0), theirs.mean(0))
        if not clears_floor(gain, limits):
            figures = format_interval(gain.interval(limits.confidence), "+")
            return _too_low(measured, f"Its gain over {name} is {figures}, and must be surely above 0.")
    return Finding.passed(f"Every seed beats {' and '.join(rivals)}, by {figure(min(leads.values()))} or more.")


def _too_low(measured: Measurements, figures: str, advice: str = "") -> Finding:
    if measured.baselines.gap(measured.baselines.floor) is None:
        return Finding.failed("no_gap", f"{figures} This bed has no gap, so nothing can beat that.")
    return Finding.failed("below_floor", f"{figures} {advice}{_how_to_rise(measured, measured.bed.hindsight)}")


def _how_to_rise(measured: Measurements, is_log: bool) -> str:
    parameters = measured.build.tally and measured.build.tally.trainable
    if parameters and not measured.fitted.changed_numbers:
        return "Training changed no parameter: look for a .detach(), no_grad, argmax or rounding before the scores."
    if is_log:
        return "If episodes are few, try a smaller ranker." if parameters else "Try other features."
    advice = (
        "Let each score depend on the other candidates"
        if measured.baselines.objective.depends_on_set
        else "Use more features"
    )
    return f"{advice}, and check that the loss falls." if parameters else f"{advice}."
