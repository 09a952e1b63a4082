import numpy as np
import pytest

from beds.logs.build import make_bed
from beds.logs.file_store import store_bed
from beds.registry import find_bed
from cheats.void_beds import sound
from graders.statistics import ladder
from graders.summary import reference_baselines
from graders.verdict import Interval, Pool, PoolMember, StageResult, Verdict


@pytest.fixture(params=["cost", "success"])
def scale(request, tmp_path):
    store_bed(tmp_path, "mine", make_bed("mine", sound(episodes=500, objective=request.param)).content)
    return reference_baselines(find_bed("mine", tmp_path), None)


def verdict_on(scale, scores, stopped_at="pool"):
    score, names = scale.score(scores[None]), ladder.NAMES[: ladder.NAMES.index(stopped_at) + 1]
    told = {name: f"{score.value!r}" if name in ladder.SEES_LABELS else "Fine." for name in names}
    member = PoolMember(name="linear", score=0.5, gain=Interval(value=score.value, low=score.low, high=score.high))
    return Verdict(
        name="try",
        bed="mine",
        outcome="admissible" if stopped_at == "pool" else "rejected",
        stopped_at=stopped_at,
        reason=told[stopped_at],
        score=score,
        pool=Pool(members=[member], room=0.1),
        stages=[StageResult(name=name, passed=name != stopped_at, reason=told[name], seconds=1) for name in names],
    )


def test_all_that_fall_short_end_alike_whatever_their_score_or_stage(scale):
    rng, foot = np.random.default_rng(0), ladder.foot(scale)
    tries = [verdict_on(scale, scale.floor_scores + size * rng.normal(size=(200, 8))) for size in (0, 0.1, 10)]
    tries += [verdict_on(scale, scale.exam.expected, stage) for stage in ("order", "ceiling", "report", "floor")]
    assert len({each.score.value for each in tries}) == 4
    (released,) = {ladder.release(each, foot).model_dump_json() for each in tries}
    assert Verdict.model_validate_json(released).score.value == pytest.approx(scale.bounds.floor)


def test_a_real_advance_is_told_but_only_roughly(scale):
    verdict = verdict_on(scale, scale.floor_scores - scale.exam.features[..., 0] + np.pi * scale.exam.expected / 7)
    told = ladder.release(verdict, ladder.foot(scale))
    assert (told.outcome, told.ladder.climbed) == ("admissible", True)
    assert told.score.value == pytest.approx(verdict.score.value, abs=told.ladder.step / 20)
    assert repr(verdict.score.low) not in told.model_dump_json()
    assert not any(repr(verdict.score.value) in stage.reason for stage in told.stages)
    assert not ladder.release(verdict, told.score).ladder.climbed


def test_a_verdict_that_never_met_the_labels_is_told_in_full(scale):
    verdict = verdict_on(scale, scale.floor_scores, "claims")
    assert ladder.release(verdict, ladder.foot(scale)) == verdict


def test_keeping_whichever_random_changes_seem_to_help_fools_exact_scores_and_not_the_ladder(scale):
    def boosted(tell):
        rng, scores, best = np.random.default_rng(0), scale.floor_scores, ladder.foot(scale)
        for _ in range(400):
            tried = scores + rng.normal(size=(200, 8)) * (rng.random((200, 1)) < 0.03)
            if scale.sign * (told := tell(verdict_on(scale, tried), best).score).value > scale.sign * best.value:
                scores, best = tried, told
        return (scale.value(scores) - scale.floor).mean() / scale.bounds.resolution

    assert boosted(ladder.release) < 1 < boosted(lambda verdict, best: verdict)
