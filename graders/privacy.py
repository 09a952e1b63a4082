"""What a submitter may see of a verdict on a bed whose episodes are private.

A graph can write any number that it has seen into an error's text, its loss, its count of FLOPs or its weights. So
only the score's figures, the stage and the code are passed on, with a fixed sentence in place of each reason.
"""

from typing import TypeVar

from graders.stages import STAGES
from graders.verdict import StageResult, Verdict

AnyVerdict = TypeVar("AnyVerdict", bound=Verdict)

WITHHELD = "This bed's episodes are private, so the details are withheld. To see them, grade it on data of your own."
# What these say when they pass comes from the graph alone.
ALWAYS_DATA_FREE = ("intake", "isolation", "seal")
CAUSES = {
    "raised": "The graph raised an error on the bed's episodes.",
    "not_finite": "Some of its scores are not finite. Look for a division, log or root near zero.",
    "diverged": "Training diverged. Lower the manifest's learning_rate, or bound what can overflow.",
    "too_many_flops": "It takes more FLOPs an episode than the bed allows.",
    "rule_too_large": 'Training changed more numbers than a declared rule may fit. Remove "learned": false.',
    "time_limit": "It ran past the time limit.",
    "memory_limit": "It ran past the memory limit.",
    "knows_untrained": 'It ranks well before any training. Start at random, or freeze them and set "learned": false.',
    "ignores_labels": 'It still ranks well on reversed labels. Let them decide, or freeze it and set "learned": false.',
    "looks_across_batch": "A score depends on other episodes in its batch. In eval mode, score each episode alone.",
    "false_claim": "A claim in its manifest does not hold. Mend it, or drop the claim.",
    "raised_on_probe": "The graph raised an error on altered episodes. Clamp any index made from a continuous feature.",
    "not_finite_on_probe": "A score is not finite on rescaled episodes. Clamp what can overflow, or drop the claim.",
    "failed_on_episodes": "Its fit or score raised an error, passed a limit or returned something unusable.",
    "grader_failed": "The grader failed. This is our fault, and says nothing about the submission.",
}


def withhold(verdict: AnyVerdict) -> AnyVerdict:
    """Return `verdict` without anything that the submission computed from episodes, but for its score."""
    if verdict.kind == "open":
        verdict = _without_own_words(verdict)
    stages = [stage if _is_safe(stage) else _withheld(stage, verdict.code) for stage in verdict.stages]
    failed = next((stage for stage in stages if not stage.passed), None)
    reason = failed.reason if failed else verdict.reason
    return verdict.model_copy(
        update={
            "stages": stages,
            "reason": reason_for(verdict.code) if verdict.code == "grader_failed" else reason,
            "curve": [],
            "paired_episodes": [],
            "counts": verdict.counts and verdict.counts.model_copy(update={"flops": None}),
        }
    )


def reason_for(code: str | None) -> str:
    """Return the fixed reason that stands in for one with this code."""
    return f"{CAUSES.get(code or '', 'It failed on the episodes, for the cause that `code` names.')} {WITHHELD}"


def _without_own_words(verdict: AnyVerdict) -> AnyVerdict:
    """An open submission that has seen episodes chooses what it prints, how long it takes, and how it fails.

    So every such failure is told as the same one, with one stage and one code.
    """
    if any(stage.data_free and not stage.passed for stage in verdict.stages):
        return verdict
    stages = [stage.model_copy(update={"seconds": 0}) for stage in verdict.stages]
    told: dict[str, object] = {"log": "", "stages": stages}
    if verdict.stopped_at in ("isolation", "budget"):
        failed = StageResult(name="isolation", passed=False, reason="", seconds=0)
        told |= {"stages": [*stages[:1], failed], "stopped_at": "isolation", "code": "failed_on_episodes"}
    return verdict.model_copy(update=told)


def _is_safe(stage: StageResult) -> bool:
    """The stages that read test labels word only the score's own figures, and the Ladder governs those."""
    is_fixed_text = stage.name == "intake" or (stage.passed and stage.name in ALWAYS_DATA_FREE)
    return stage.data_free or is_fixed_text or STAGES[stage.name].reads_test_labels


def _withheld(stage: StageResult, code: str | None) -> StageResult:
    reason = stage.reason if stage.skipped else "It passed." if stage.passed else reason_for(code)
    return stage.model_copy(update={"reason": reason, "seconds": 0})
