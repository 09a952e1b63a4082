"""Where each owner stands on the Ladder of a fixed test set: their best score, and how many tries fell short.

These are kept apart from the verdicts and the leaderboard. Otherwise deleting a submission, or a new version of the
bed with the same test set, would start the Ladder again and give away more about the test labels.
"""

from sqlmodel import Session, select

from graders.verdict import Score, Verdict
from resolvent.objectives import OBJECTIVES
from service.store.tables import SERVICE, LadderBest, LadderMisses

# How far the floor and the ceiling of one test set may differ between two versions of its bed, in steps.
LOGGED_TOLERANCE = 1e-3
SIMULATED_TOLERANCE = 1.0  # it is simulated again from the same seed, and another processor rounds differently


def best_score(session: Session, owner: str, verdict: Verdict, floor: Score) -> Score | None:
    """Return the owner's best score on this verdict's test set, in any version of the bed.

    `floor` is the floor's score on that test set. Each board has a Ladder of its own.
    """
    assert verdict.provenance is not None
    owned = select(LadderBest).where(LadderBest.owner == owner, LadderBest.bed == verdict.bed)
    scores = []
    for best in session.exec(owned.where(LadderBest.board == verdict.board)):
        score = Score.model_validate_json(best.score)
        if best.bed_digest == verdict.provenance.bed or _is_same_test_set(score, floor):
            scores.append(score)
    return max(scores, key=_higher_is_better, default=None)


def misses(session: Session, owner: str, bed: str) -> int:
    """Count the owner's tries that did not climb. They go by the bed's name, as a replaced bed keeps its test set."""
    stored = session.get(LadderMisses, (owner, bed))
    return stored.count if stored else 0


def record(session: Session, owner: str, verdict: Verdict, sender: str) -> None:
    """Enter a verdict on `owner`'s submission. `sender` asked for the grading; a regrade's miss is not counted."""
    if not (verdict.ladder and verdict.score and verdict.provenance):
        return
    if verdict.ladder.climbed:
        digest, score = verdict.provenance.bed, verdict.score.model_dump_json()
        best = session.get(LadderBest, {"owner": owner, "bed_digest": digest, "board": verdict.board})
        if best is None or _higher_is_better(verdict.score) > _higher_is_better(Score.model_validate_json(best.score)):
            session.merge(LadderBest(owner=owner, bed_digest=digest, board=verdict.board, bed=verdict.bed, score=score))
    elif sender != SERVICE:
        session.merge(LadderMisses(owner=owner, bed=verdict.bed, count=misses(session, owner, verdict.bed) + 1))


def _is_same_test_set(old: Score, new: Score) -> bool:
    """Its size, floor and ceiling identify a test set, and every release has stored those."""
    tolerance = (LOGGED_TOLERANCE if new.ceiling is None else SIMULATED_TOLERANCE) * (new.resolution or 0)
    is_alike = (old.objective, old.episodes) == (new.objective, new.episodes)
    return is_alike and max(abs(old.floor - new.floor), abs(old.top - new.top)) <= tolerance


def _higher_is_better(score: Score) -> float:
    return OBJECTIVES[score.objective].sign * score.value
