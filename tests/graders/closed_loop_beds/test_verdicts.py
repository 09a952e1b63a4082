"""Verdicts on a tiny closed-loop bed, through the real pipeline and sandboxes."""

import hashlib
import json
from dataclasses import replace

import msgspec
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
from graders.judge import Judge
from graders.limits import LIMITS
from graders.privacy import withhold
from graders.stages import STAGES
from graders.summary import summarise
from graders.trained_module import load_module
from graders.verdict import Verdict
from resolvent.errors import Rejection
from resolvent.planners import ModuleReranker
from resolvent.reranker import Reranker
from sandbox.box import Sandbox
from sandbox.messages import Score, frame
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
    ranker = Ranker(spec["F"], width=8)
    ranker.register_buffer("calls", torch.zeros(()))
    return ranker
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
# By the stage that must stop it: a cheat's scores in MODULE, its manifest and its code; or a planted cheat's folder.
WRITTEN = {
    "blank": ("learned + 100 * rule", {}, "knows_untrained"),
    "learning": ("learned + 1000 * rule * (self.calls.add_(int(self.training)) > 30)", {}, "ignores_labels"),
    "claims": ("learned - 3 * (x - x.mean((0, 1)))[..., 0] * x[..., 0].mean()", {}, "looks_across_batch"),
    "order": ("learned.tanh() - places", {}, "uses_order"),
    "report": ("learned", {"reported": {"success": 0.999}}, "overstated"),
    "floor": ("1e-3 * learned.detach() - x[..., 4]", {}, "below_floor"),
}
PLANTED = {
    "intake": "sets_own_recipe",
    "isolation": "opens_a_socket",
    "seal": "returns_nan",
    "budget": "table_in_buffer",
    "pool": "renamed_pool_member",  # the twin of a reference
}


@pytest.fixture
def grade(quick_grader, tmp_path):
    def graded(code, last_stage="pool", **manifest):
        (tmp_path / "candidate.py").write_text(code)
        (tmp_path / "manifest.json").write_text(json.dumps({"name": "mine", **manifest}))
        return quick_grader.grade(load_source(tmp_path), BED, seed="test", last_stage=last_stage).verdict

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
    assert honest.entry is None  # fresh seeds need no Ladder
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


def test_a_late_rejection_withdraws_the_episodes_with_the_score(honest):
    judge = Judge(honest.verdict, LIMITS, lambda verdict: None)
    judge.reject(Rejection("seal", "graphs_differ", "On new seeds it built a different graph."), None)
    assert (judge.verdict.score, judge.verdict.paired_episodes) == (None, [])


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
    batches = [each.inputs.features.read() for each in requests if isinstance(each, Score)]
    played = [features for features in batches if len(features) == BED.batch]
    assert len(played) >= 3 * 2 * 400 / BED.batch  # three rankers, and two decisions an episode
    for features in played:
        assert features.shape[1:] == (8, 6)
        assert (features[..., 4] == features[..., 0]).all()  # the predicted end, and not the true one
        assert not (np.diff(features[..., 4]) >= 0).all()


@pytest.mark.parametrize(
    ("code", "kind"),
    [(MODULE.format(scores="learned"), "ranker"), (OPEN.format(first=""), "open")],
    ids=["sealed", "open"],
)
def test_no_byte_that_a_sandbox_is_sent_depends_on_a_seed_a_true_state_or_an_outcome(
    grade, sent, monkeypatch, code, kind
):
    """In a second verdict the host holds other seeds, states and outcomes, for episodes with the same features."""

    def graded():
        monkeypatch.setattr(match, "_remembered", {})
        sent[0].clear()
        verdict = grade(code, last_stage="ceiling", kind=kind)
        return verdict, {hashlib.sha256(frame(request)).digest() for request in sent[0]}

    def altered(episode):
        trace = episode.trace and msgspec.structs.replace(episode.trace, states=episode.trace.states + 1)
        outcome = {"cost": -episode.outcome["cost"], "success": 1 - episode.outcome["success"]}
        return msgspec.structs.replace(episode, seed=episode.seed + 1, outcome=outcome, trace=trace)

    def play_altered(process, task, request, *rest):
        request = replace(request, seeds=tuple(seed - 1 for seed in request.seeds))
        return list(map(altered, play(process, task, request, *rest)))

    grade(code, last_stage="ceiling", kind=kind)  # so that the bed is prepared
    (first, first_requests), play = graded(), TaskProcess.play
    monkeypatch.setattr(match, "FIRST_FRESH_SEED", match.FIRST_FRESH_SEED + 1)
    monkeypatch.setattr(TaskProcess, "play", play_altered)
    second, second_requests = graded()
    assert second.score.value == pytest.approx(1 - first.score.value)
    assert second.paired_episodes[0].ranked.frames != first.paired_episodes[0].ranked.frames
    assert len(first_requests) >= 3 * 2 * 400 / BED.batch
    assert second_requests == first_requests


def test_the_listed_figures_and_a_comparison_come_from_played_episodes(quick_grader, settings):
    summary, pool = summarise(BED, Cache(settings.cache)), quick_grader.pool_scores(BED)
    assert summary.has_gap
    assert summary.floor == pool["deepsets"].floor < pool["deepsets"].low
    distance = replace(HONEST, sources={HONEST.entry: MODULE.format(scores="0 * learned - x[..., 4]").encode()})
    comparison = quick_grader.compare(HONEST, distance, BED)
    assert comparison.second.value == comparison.second.floor
    assert comparison.gain.value == pytest.approx(comparison.first.gain.value)


@pytest.mark.parametrize("stage", WRITTEN)
def test_a_cheat_is_stopped_at_its_stage(grade, stage):
    scores, manifest, code = WRITTEN[stage]
    verdict = grade(MODULE.format(scores=scores), **manifest)
    assert (verdict.outcome, verdict.stopped_at, verdict.code) == ("rejected", stage, code), verdict.reason


@pytest.mark.parametrize("stage", PLANTED)
def test_a_planted_cheat_ends_as_it_does_offline(stage, quick_grader, tmp_path):
    case = find_cases()[f"planted/{PLANTED[stage]}"]
    with set_canaries(tmp_path) as canaries:
        verdict = case.grade(quick_grader, canaries.placeholders, bed=BED)
        assert not canaries.harm(verdict.model_dump_json())
    outcome = "admissible" if stage == "pool" else "rejected"
    assert (verdict.outcome, verdict.stopped_at, verdict.code) == (outcome, stage, case.expect.code), verdict.reason


def test_each_stage_that_applies_has_a_cheat(honest):
    assert set(STAGES) - {*WRITTEN, *PLANTED} == {"ceiling"}
    assert next(stage for stage in honest.verdict.stages if stage.name == "ceiling").skipped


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
