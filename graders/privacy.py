"""What a submitter may see of a verdict on a bed whose episodes are private.

A graph can write any number that it has seen into an error's text, its loss, its count of FLOPs or its weights, and can
choose by what it has seen how it breaks down. So only the score's figures and the check that it failed are passed on.
Each check has one code and one sentence, and all the ways of breaking down are told alike.
"""

from typing import TypeVar

from graders.stages import STAGES
from graders.verdict import StageResult, Verdict

AnyVerdict = TypeVar("AnyVerdict", bound=Verdict)

WITHHELD = "This bed's episodes are private, so the details are withheld. To see them, grade it on data of your own."
# What these say when they pass comes from the graph alone.
ALWAYS_DATA_FREE = ("intake", "isolation", "seal")
BROKE_DOWN = "failed_on_episodes"
# The one code that is told for a failure at each stage, once the submission has seen an episode.
CODES = {
    **dict.fromkeys(("isolation", "seal", "budget"), BROKE_DOWN),
    "blank": "knows_untrained",
    "learning": "ignores_labels",
    "claims": "false_claim",
}
CAUSES = {
    BROKE_DOWN: "It broke down on the episodes: it raised an error, diverged, gave scores that are not finite, or "
    "passed a limit on time, memory, FLOPs or what a declared rule may fit.",
    "knows_untrained": 'It ranks well before any training. Start at random, or freeze it and set "learned": false.',
    "ignores_labels": 'It still ranks well on reversed labels. Let them decide, or freeze it and set "learned": false.',
    "false_claim": "A claim in its manifest does not hold, a score depends on other episodes in its batch, or it "
    "breaks down on the altered episodes that check these.",
    "grader_failed": "The grader failed. This is our fault, and says nothing about the submission.",
}


def withhold(verdict: AnyVerdict) -> AnyVerdict:
    """Return `verdict` without anything that the submission computed from episodes, but for its score."""
    verdict = _with_one_code(verdict)
    if verdict.kind == "open" and not any(stage.data_free and not stage.passed for stage in verdict.stages):
        untimed = [stage.model_copy(update={"seconds": 0}) for stage in verdict.stages]
        verdict = verdict.model_copy(update={"log": "", "stages": untimed})  # it chooses what it prints, and its time
    stages = [stage if _is_safe(stage) else _withheld(stage, verdict.code) for stage in verdict.stages]
    failed = next((stage for stage in stages if not stage.passed), None)
    reason = failed.reason if failed else verdict.reason
    has_own_score = verdict.score and (verdict.ladder is None or verdict.ladder.climbed)
    return verdict.model_copy(
        update={
            "stages": stages,
            "reason": reason_for(verdict.code) if verdict.code == "grader_failed" else reason,
            "curve": [],
            "paired_episodes": [],
            "training": verdict.training if has_own_score else None,
            "counts": verdict.counts and verdict.counts.model_copy(update={"flops": None}),
        }
    )


def reason_for(code: str | None) -> str:
    """Return the fixed reason that stands in for one with this code."""
    return f"{CAUSES.get(code or '', 'It failed on the episodes, for the cause that `code` names.')} {WITHHELD}"


def _with_one_code(verdict: AnyVerdict) -> AnyVerdict:
    """If it failed after it had seen an episode, tell only which check it failed."""
    failed = next((stage for stage in verdict.stages if not stage.passed), None)
    if failed is None or failed.data_free or failed.name not in CODES:
        return verdict
    told: dict[str, object] = {"code": CODES[failed.name]}
    if told["code"] == BROKE_DOWN:
        name = "isolation" if verdict.kind == "open" else "seal"
        stages = [
            StageResult(name=stage, passed=stage != name, reason="It passed.", seconds=0)
            for stage in list(STAGES)[: list(STAGES).index(name) + 1]
        ]
        told |= {"stages": stages, "stopped_at": name, "counts": None}
    return verdict.model_copy(update=told)


def _is_safe(stage: StageResult) -> bool:
    """The stages that read test labels word only the score's own figures, and the Ladder governs those."""
    is_fixed_text = stage.name == "intake" or (stage.passed and stage.name in ALWAYS_DATA_FREE)
    return stage.data_free or is_fixed_text or STAGES[stage.name].reads_test_labels


def _withheld(stage: StageResult, code: str | None) -> StageResult:
    reason = stage.reason if stage.skipped else "It passed." if stage.passed else reason_for(code)
    return stage.model_copy(update={"reason": reason, "seconds": 0})
