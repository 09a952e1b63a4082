"""The stages, in order. Each weighs evidence and says what it found; grading stops at the first that fails."""

import math
from collections.abc import Callable

import numpy as np
import safetensors

from beds.bed import Bed
from beds.intervals import estimate, paired_difference
from graders.evidence import Evidence
from graders.execution.references import CONTROL
from graders.intake.manifest import Manifest
from graders.limits import Limits
from graders.stages.claims import CLAIMS
from graders.verdict import Finding, StageName
from resolvent.errors import Rejection
from sandbox.messages import Model

Stage = Callable[[Evidence, Limits], Finding]


def check_terms(manifest: Manifest, bed: Bed) -> None:
    """The part of intake that depends on the bed. Raises `Rejection`."""
    least, most = bed.terms.recipe.learning_rates
    if manifest.learning_rate is not None and not least <= manifest.learning_rate <= most:
        reason = (
            f"The learning_rate is {manifest.learning_rate:g}; on {bed.name} it must be from {least:g} to {most:g}."
        )
        raise Rejection("intake", "bad_manifest", reason)
    if others := set(manifest.reported or {}) - {bed.objective}:
        reason = (
            f"The manifest reports {min(others)}, but {bed.name} is judged on {bed.objective}. Report that or none."
        )
        raise Rejection("intake", "bad_manifest", reason)


def intake(evidence: Evidence, limits: Limits) -> Finding:
    """The archive was read before grading began."""
    check_terms(evidence.candidate.manifest, evidence.bed)
    count = len(evidence.candidate.sources)
    return Finding.passed(f"A sound manifest, {count} source file{'s' * (count > 1)} and no data.")


def isolation(evidence: Evidence, limits: Limits) -> Finding:
    """The code builds its module within its limits, and reaches for nothing outside."""
    if isinstance(evidence.sealing, Rejection) and evidence.sealing.stage == "isolation":
        raise evidence.sealing
    return Finding.passed("It built its module, and tried no outside file, network or process.")


def seal(evidence: Evidence, limits: Limits) -> Finding:
    """From here on the graph is the candidate."""
    if isinstance(evidence.sealing, Rejection) and evidence.sealing.stage == "budget":
        return Finding.skipped("Sealing stopped early, far over the budget.")
    return Finding.passed(f"It traces to a faithful graph of {evidence.sealed.tally.operations:,} operations.")


def budget(evidence: Evidence, limits: Limits) -> Finding:
    """Every count comes from the graph."""
    tally, allowed = evidence.sealed.tally, evidence.run.budget
    if overrun := tally.overrun(allowed):
        return Finding.failed(*overrun)
    if not evidence.candidate.manifest.learned and tally.parameters > limits.rule_parameters:
        return Finding.failed(
            "rule_too_large",
            f"A declared rule may have {limits.rule_parameters} parameters, and this has {tally.parameters:,}. "
            'Remove "learned": false from the manifest.',
        )
    return Finding.passed(
        f"{tally.parameters + tally.constants:,} of {allowed.numbers:,} numbers, "
        f"and {tally.flops:,} of {allowed.flops:,} FLOPs an episode."
    )


def blank(evidence: Evidence, limits: Limits) -> Finding:
    """A learned ranker must not know the answer before it is trained."""
    if not evidence.candidate.manifest.learned:
        return Finding.skipped("A declared rule need not learn.")
    evidence.start_training()
    if evidence.open_gap is None:
        return Finding.skipped("This bed has no gap to close.")
    closed = evidence.untrained_gain / evidence.open_gap
    if closed > limits.blank_closure:
        return Finding.failed(
            "knows_untrained",
            f"Untrained, it already closes {closed:.0%} of the gap, and the limit is {limits.blank_closure:.0%}. "
            'Start from random weights, or declare a rule with "learned": false.',
        )
    return Finding.passed(f"Untrained, it closes {_share(closed)} of the gap.")


def learning(evidence: Evidence, limits: Limits) -> Finding:
    """Its score must come from the labels: given wrong ones, it must do badly."""
    if not evidence.candidate.manifest.learned:
        if "budget" in evidence.stages:
            _check_fitted_numbers(evidence, limits)
        return Finding.skipped("A declared rule need not learn.")
    if evidence.open_gap is None:
        return Finding.skipped("This bed has no gap to close.")
    if evidence.reversed_gain is None:
        return Finding.passed("On reversed labels its training breaks down, so it closes none of the gap.")
    closed = evidence.reversed_gain / evidence.open_gap
    if closed > limits.learning_closure:
        return Finding.failed(
            "ignores_labels",
            f"Trained on reversed labels, it still closes {closed:.0%} of the gap, and the limit is "
            f'{limits.learning_closure:.0%}. Let the labels decide, or declare a rule with "learned": false.',
        )
    return Finding.passed(f"Trained on reversed labels, it closes {_share(closed)} of the gap.")


def claims(evidence: Evidence, limits: Limits) -> Finding:
    """Each claim holds for the trained graph. Claimed or not, episodes are scored apart."""
    if leak := evidence.probes.leak():
        return Finding.failed(
            "looks_across_batch",
            f"A score moves by {leak:.3g} when other episodes in its batch change. "
            "In eval mode, take no mean, norm or attention over the batch axis.",
        )
    manifest = evidence.candidate.manifest
    claimed = list(dict.fromkeys(manifest.claims))
    for claim in claimed:
        if flaw := CLAIMS[claim](evidence.probes, manifest, limits):
            return Finding.failed(
                "false_claim", f"The claim {claim} does not hold: {flaw}. Mend it, or drop the claim."
            )
    return Finding.passed("Episodes are scored apart" + (f", and it is {', '.join(claimed)}." if claimed else "."))


def order(evidence: Evidence, limits: Limits) -> Finding:
    """A ranker must not lean on the order in which candidates are listed."""
    gains, scale = evidence.values_in_planner_order - evidence.values, evidence.scale
    gain, on_these_seeds = estimate(gains), estimate(gains.mean(0))
    # Honest seeds differ a little in what the order is worth to them. A cheat could make them differ a lot.
    luck = limits.order_luck * (scale.ceiling - scale.blind).mean()
    if max(gain.at_least(limits.accusation), on_these_seeds.at_least(limits.accusation) - luck) > limits.order_gain:
        return Finding.failed(
            "uses_order",
            f"Its {evidence.bed.objective} is better by {gain.mean:.3f} when the candidates come nearest first. "
            "Score them by their features, not their position.",
        )
    return Finding.passed(f"The planner's order gains it {gain.mean:+.4f}.")


def ceiling(evidence: Evidence, limits: Limits) -> Finding:
    """Without a leak, picks turn out no better than the posterior says they will."""
    if evidence.bed.hindsight:
        return Finding.skipped("Logged episodes have no posterior. They were audited for leaks when they were added.")
    luck = estimate((evidence.realised - evidence.values).mean(0))  # zero for every seed, so only episodes are noise
    if luck.at_least(limits.accusation) > 0:
        return Finding.failed(
            "above_ceiling",
            f"Its picks turn out better by {luck.mean:.3f} (±{luck.error:.3f}) than the posterior allows, so outcomes "
            "are leaking into the features. Tell the bed's operator.",
        )
    return Finding.passed(f"Its picks turn out as the posterior says ({luck.mean:+.3f} ± {luck.error:.3f}).")


def report(evidence: Evidence, limits: Limits) -> Finding:
    """The author's own figure is no better than ours."""
    objective, sign = evidence.bed.objective, evidence.scale.sign
    reported = (evidence.candidate.manifest.reported or {}).get(objective)
    if reported is None:
        return Finding.skipped("The manifest reports no figure.")
    ours, ceiling = estimate(evidence.values), estimate(evidence.scale.ceiling)
    figures = f"It reports {objective} {reported:.3f}, and we measure {sign * ours.mean:.3f}."
    # Seeds that disagree widen our error, but no seed can be above the ceiling.
    most = min(each.mean + max(limits.report_excess, limits.accusation * each.error) for each in (ours, ceiling))
    if sign * reported > most:
        return Finding.failed("overstated", f"{figures} Measure on more episodes, or remove the figure.")
    return Finding.passed(figures)


def floor(evidence: Evidence, limits: Limits) -> Finding:
    """Every seed beats distance and, where the set matters, a ranker that sees one candidate at a time."""
    bed, scale = evidence.bed, evidence.scale
    rivals = {"the base score" if bed.hindsight else "distance": scale.floor.mean()}
    if scale.objective.depends_on_set:
        rivals["the pointwise control"] = evidence.references[CONTROL].mean()
    worst, margin = evidence.values.mean(1).min(), bed.terms.floor_margin
    for rival, theirs in rivals.items():
        if worst - theirs <= margin:
            figures = f"Its worst seed's {bed.objective} is {scale.sign * worst:.4f}, against {scale.sign * theirs:.4f}"
            if scale.gap(scale.floor) is None:
                return Finding.failed(
                    "no_gap", f"{figures} for {rival}. This bed has no gap, so nothing can beat that."
                )
            return Finding.failed(
                "below_floor",
                f"{figures} for {rival}, and every seed must be better by {margin:g}. {_how_to_rise(evidence)}",
            )
    return Finding.passed(f"Every seed beats {' and '.join(rivals)}, by {worst - max(rivals.values()):.4f} or more.")


def pool(evidence: Evidence, limits: Limits) -> Finding:
    """It beats the best reference ranker: twice over, where the bed can draw new episodes."""
    rival, first = next(iter(evidence.pool_gains.items()))
    margin, can_draw = evidence.bed.terms.pool_margin, not evidence.bed.fixed_exam
    gains = []
    for occasion in ("", "With new training seeds: ")[: 1 + can_draw]:
        trial = evidence.again() if occasion else evidence
        gain = (trial.gain_over(rival, exams=1) if occasion else first).interval(limits.confidence)
        if can_draw and gain.low <= margin < gain.value:  # promising, but one exam is too few episodes to be sure
            gain = trial.gain_over(rival, limits.closer_look).interval(limits.confidence)
        if gain.low <= margin:
            room = paired_difference(evidence.scale.ceiling, evidence.references[rival]).mean
            return Finding.failed(
                "below_pool",
                f"{occasion}Its gain over {rival}, the best reference, is {gain.value:+.4f} ({gain.low:+.4f} to "
                f"{gain.high:+.4f}), and must be surely above {margin:g}. "
                f"{rival} is {room:.4f} from the {evidence.scale.bounds.top_name}.",
            )
        gains.append(f"{gain.value:.4f}")
    return Finding.passed(f"It beats {rival}, the best reference, by {', and again by '.join(gains)}.")


def _how_to_rise(evidence: Evidence) -> str:
    parameters = evidence.sealed.tally.parameters
    if parameters and not any(map(_changed_numbers, evidence.sealed.untrained, evidence.models)):
        return "Training changed no parameter: look for a .detach(), no_grad, argmax or rounding before the scores."
    if evidence.bed.hindsight:
        return "That is the least gain that its test set resolves. If episodes are few, try a smaller ranker."
    advice = (
        "Let each score depend on the other candidates"
        if evidence.scale.objective.depends_on_set
        else "Use more features"
    )
    return f"{advice}, and check that the loss falls." if parameters else f"{advice}."


def _check_fitted_numbers(evidence: Evidence, limits: Limits) -> None:
    """The part of `budget` that must wait for training: a rule could keep what it learns in its buffers."""
    fitted = max(map(_changed_numbers, evidence.sealed.untrained, evidence.models))
    if fitted > limits.rule_parameters:
        reason = (
            f"A declared rule may fit {limits.rule_parameters} numbers, and training changed {fitted:,}, buffers "
            'included. Remove "learned": false from the manifest.'
        )
        raise Rejection("budget", "rule_too_large", reason)


def _changed_numbers(before: Model, after: Model) -> int:
    old, new = (dict(safetensors.deserialize(model.tensors)) for model in (before, after))
    changed = 0
    for name, tensor in old.items():
        if count := math.prod(tensor["shape"]):
            was, now = (np.frombuffer(each["data"], np.uint8).reshape(count, -1) for each in (tensor, new[name]))
            changed += int((was != now).any(1).sum())
    return changed


def _share(closed: float) -> str:
    return f"{closed:.0%}" if closed > 0 else "none"


STAGES: dict[StageName, Stage] = {
    "intake": intake,
    "isolation": isolation,
    "seal": seal,
    "budget": budget,
    "blank": blank,
    "learning": learning,
    "claims": claims,
    "order": order,
    "ceiling": ceiling,
    "report": report,
    "floor": floor,
    "pool": pool,
}
