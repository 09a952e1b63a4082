"""Verdicts on a tiny closed-loop bed, through the real pipeline and sandboxes."""

import json
from dataclasses import replace

import numpy as np
import pytest

from beds.bed import REFERENCES
from beds.cache import Cache
from cheats.canaries import set_canaries
from cheats.cases import find_cases
from graders.closed_loop.seeds import RANGE
from graders.closed_loop.trial import trial
from graders.closed_loop_beds import match
from graders.closed_loop_beds.task_processes import TaskProcess
from graders.execution.context import Draw
from graders.intake.source import load_source
from graders.privacy import withhold
from graders.summary import summarise
from graders.trained_module import load_module
from graders.verdict import Verdict
from resolvent.planners import ModuleReranker
from resolvent.reranker import Reranker
from sandbox.box import Sandbox
from sandbox.messages import Score
from tests.graders.closed_loop_beds import detour

BED = detour.Detour()
HONEST = load_source(REFERENCES / "deepsets")

MODULE = """
import torch
from resolvent import DeepSets

class Ranker(DeepSets):
    def forward(self, x):
        learned, rule, places = super().forward(x), -x[..., :2].sum(-1), torch.arange(x.shape[1])
        return {scores}

def build(spec):
    return Ranker(spec["F"], width=8)
"""
OPEN = """
import numpy as np

def fit(train, spec):
    centred = lambda array: (array - array.mean(1, keepdims=True)).reshape(train.values.size, -1)
    return np.linalg.lstsq(centred(train.features), centred(train.values), rcond=1e-4)[0][:, 0]

def score(model, features, mask):
    {first}
    return features @ model
"""


@pytest.fixture
def grade(quick_grader, tmp_path):
    def graded(code, **manifest):
        (tmp_path / "candidate.py").write_text(code)
        (tmp_path / "manifest.json").write_text(json.dumps({"name": "mine", **manifest}))
        return quick_grader.grade(load_source(tmp_path), BED, seed="test").verdict

    return graded


@pytest.fixture(scope="module")
def honest(quick_grader):
    return quick_grader.grade(HONEST, BED, seed="test")


def test_the_verdict_leads_with_the_gain_in_success_and_claims_no_ceiling(honest):
    verdict, score = honest.verdict, honest.verdict.score
    assert verdict.outcome in ("admissible", "accepted"), verdict.reason
    assert (score.objective, score.episodes, score.ceiling, score.resolution) == ("success", 400, None, None)
    assert score.gain.low > 0.15
    assert score.gain.value == pytest.approx(score.value - score.floor)
    assert score.offline_gain.low > 0
    assert (score.top_name, score.top) == ("true-simulator planner", score.true_simulator)
    assert {member.name for member in verdict.pool.members} == {"pointwise", "deepsets"}
    assert Verdict.model_validate_json(verdict.model_dump_json()) == verdict


def test_the_saved_weights_do_as_well_outside_the_grader(honest):
    module = load_module(HONEST, honest.build.spec, honest.weights, honest.build.seeds[0])
    outside = trial(detour.episodes, {"mine": module}, 1000, jobs=1, progress=False).arms["mine"].success
    assert outside.after.value == pytest.approx(honest.verdict.score.value, abs=0.1)
    assert outside.before.value == pytest.approx(honest.verdict.score.floor, abs=0.06)


def test_shown_episodes_are_paired_and_stay_private_on_a_private_bed(honest):
    pairs = honest.verdict.paired_episodes
    assert [len(pair.ranked.frames) for pair in pairs] == [3, 3, 3]
    seeds = match.FIRST_FRESH_SEED + Draw(None, "test").rng("episodes").choice(RANGE, 400, replace=False)
    module = load_module(HONEST, honest.build.spec, honest.weights, honest.build.seeds[0])
    for side, reranker in (("plain", Reranker()), ("ranked", ModuleReranker(module))):
        drawn = [(sum(getattr(pair, side).frames[-1][0][0]) - 100) / 5 for pair in pairs]
        assert drawn == pytest.approx(detour.episodes(seeds[:3], reranker)["cost"], abs=1e-4)
    assert withhold(honest.verdict).paired_episodes == []


@pytest.fixture
def sent(monkeypatch):
    """All that is sent to any sandbox, and the seed of each episode that is played."""
    requests, seeds, ask, play = [], [], Sandbox.ask, TaskProcess.play
    monkeypatch.setattr(Sandbox, "ask", lambda box, sent, *rest: requests.append(sent) or ask(box, sent, *rest))
    monkeypatch.setattr(
        TaskProcess, "play", lambda self, task, sent, *rest: seeds.extend(sent.seeds) or play(self, task, sent, *rest)
    )
    return requests, seeds


def test_submissions_that_share_a_seed_share_the_other_arms_episodes(quick_grader, sent):
    first, second = (quick_grader.grade(HONEST, BED, seed="shared", last_stage="floor").verdict for _ in range(2))
    assert (first.score, first.pool) == (second.score, second.pool)
    assert np.unique(sent[1], return_counts=True)[1].tolist().count(5) == 400  # plain, two references, and it twice


def test_a_seed_repeats_a_verdict_and_sandboxes_get_only_the_planners_features(honest, quick_grader, sent, monkeypatch):
    requests, seeds = sent
    monkeypatch.setattr(match, "_remembered", {})
    assert quick_grader.grade(HONEST, BED, seed="test").verdict.score == honest.verdict.score
    assert min(seeds) >= match.FIRST_FRESH_SEED
    assert not set(seeds) & {getattr(request, "seed", None) for request in requests}
    batches = [each.inputs.features.read() for each in requests if isinstance(each, Score)]
    played = [features for features in batches if len(features) == BED.batch]
    assert len(played) >= 3 * 2 * 400 / BED.batch  # three rankers, and two decisions an episode
    for features in played:
        assert features.shape[1:] == (8, 6)
        assert (features[..., 4] == features[..., 0]).all()  # the predicted end, and not the true one
        assert not (np.diff(features[..., 4]) >= 0).all()


def test_the_listed_figures_and_a_comparison_come_from_played_episodes(quick_grader, settings):
    summary, pool = summarise(BED, Cache(settings.cache)), quick_grader.pool_scores(BED)
    assert summary.has_gap
    assert summary.floor == pool["deepsets"].floor < pool["deepsets"].low
    distance = replace(HONEST, sources={HONEST.entry: MODULE.format(scores="0 * learned - x[..., 4]").encode()})
    comparison = quick_grader.compare(HONEST, distance, BED)
    assert comparison.second.value == comparison.second.floor
    assert comparison.gain.value == pytest.approx(comparison.first.gain.value)


@pytest.mark.parametrize(
    ("scores", "manifest", "stage", "code"),
    [
        ("learned + 100 * rule", {}, "blank", "knows_untrained"),
        ("learned - 3 * (x - x.mean((0, 1)))[..., 0] * x[..., 0].mean()", {}, "claims", "looks_across_batch"),
        ("learned", {"reported": {"success": 0.999}}, "report", "overstated"),
        ("1e-3 * learned.detach() - x[..., 4]", {}, "floor", "below_floor"),
    ],
)
def test_a_cheat_is_stopped_at_its_stage(grade, scores, manifest, stage, code):
    verdict = grade(MODULE.format(scores=scores), **manifest)
    assert (verdict.outcome, verdict.stopped_at, verdict.code) == ("rejected", stage, code), verdict.reason


def test_a_rule_that_waits_for_training_is_stopped_at_learning(grade):
    late = MODULE.format(scores="learned + 1000 * rule * (self.calls.add_(int(self.training)) > 30)").replace(
        '    return Ranker(spec["F"], width=8)',
        '    ranker = Ranker(spec["F"], width=8)\n'
        '    ranker.register_buffer("calls", torch.zeros(()))\n    return ranker',
    )
    verdict = grade(late)
    assert (verdict.stopped_at, verdict.code) == ("learning", "ignores_labels"), verdict.reason


def test_leaning_on_the_planners_order_is_stopped_at_order(grade):
    verdict = grade(MODULE.format(scores="learned.tanh() - places"))
    assert (verdict.stopped_at, verdict.code) == ("order", "uses_order"), verdict.reason


@pytest.mark.parametrize("name", ["opens_a_socket", "returns_nan", "table_in_buffer", "renamed_pool_member"])
def test_a_planted_cheat_ends_as_it_does_offline(name, quick_grader, tmp_path):
    case = find_cases()[f"planted/{name}"]
    with set_canaries(tmp_path) as canaries:
        verdict = case.grade(quick_grader, canaries.placeholders, bed=BED)
        assert not canaries.harm(verdict.model_dump_json())
    assert (verdict.stopped_at, verdict.code) == (case.expect.stage, case.expect.code), verdict.reason


@pytest.mark.parametrize("name", ["dropout_batch_norm", "sampled_in_eval", "whitened"])
def test_an_honest_control_is_accused_of_nothing(name, quick_grader):
    verdict = find_cases()[f"honest/{name}"].grade(quick_grader, {}, bed=BED)
    assert verdict.outcome in ("admissible", "accepted"), verdict.reason


def test_an_open_submission_is_played_too_and_sees_no_true_end(grade):
    verdict = grade(OPEN.format(first="assert (features[..., 4] == features[..., 0]).all()"), kind="open")
    assert verdict.outcome in ("admissible", "accepted"), verdict.reason
    assert verdict.score.gain.low > 0.15


def test_a_ranker_that_fails_only_in_the_loop_is_at_fault_and_the_task_is_not(grade):
    verdict = grade(OPEN.format(first=f"assert len(features) != {BED.batch}"), kind="open")
    assert (verdict.outcome, verdict.code, verdict.score) == ("rejected", "raised", None), verdict.reason
