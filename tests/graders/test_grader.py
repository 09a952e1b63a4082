import threading
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import msgspec
import numpy as np
import pytest
import safetensors.torch
import torch

from beds.bed import Episodes, Exam
from beds.picks import picked
from beds.registry import find_bed
from beds.shift import Shift
from graders.doctor import examine
from graders.execution.training_set import TrainingSet
from graders.grader import Grader
from graders.intake.manifest import Manifest
from graders.intake.source import RankerSource, load_source
from resolvent.errors import Cancelled
from sandbox import box
from sandbox.messages import LENGTH, Hold, Request, Score, Seal, Train

EXAMPLES = Path(__file__).parents[2] / "examples"
SHIFT = find_bed("shift")
DEEPSETS, POINTWISE = (load_source(EXAMPLES / name) for name in ("deepsets", "pointwise"))


def candidate(source, **manifest):
    return RankerSource(Manifest(name="test", **manifest), {"candidate.py": source.encode()})


@pytest.fixture(scope="module")
def watched(grader):
    """One verdict, with its exams and every byte that was sent to each sandbox."""
    grader.warm(SHIFT)
    sent, exams, progress = {}, [], []
    ask, draw_exam = box.Sandbox.ask, Shift.draw_exam

    def noting_ask(self, request, *rest):
        sent.setdefault(self, []).append(bytes(box.frame(request)))
        return ask(self, request, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(box.Sandbox, "ask", noting_ask)
        patch.setattr(Shift, "draw_exam", lambda *given: exams.append(draw_exam(*given)) or exams[-1])
        graded = grader.grade(DEEPSETS, SHIFT, seed="0", on_progress=progress.append)
    return graded, exams[0], list(sent.values()), progress


def requests_in(frames):
    return [msgspec.msgpack.decode(each[LENGTH.size :], type=Request) for each in frames]


def test_deepsets_is_admissible_and_closes_the_gap(watched):
    verdict = watched[0].verdict
    assert (verdict.outcome, verdict.stopped_at, verdict.code) == ("admissible", "pool", "below_pool")
    assert verdict.score.closure >= 0.93
    assert verdict.score.floor < verdict.score.low < verdict.score.value < verdict.score.ceiling
    assert verdict.score.regret > verdict.score.floor_regret  # winning on hit costs regret on this bed
    assert verdict.counts.parameters == 3265
    assert verdict.curve[-1].loss < verdict.curve[0].loss
    assert [member.name for member in verdict.pool.members][-1] == "pointwise"


def test_progress_names_each_stage_and_keeps_the_seed_back(watched):
    graded, _, _, progress = watched
    assert [each.activity for each in progress] == [stage.name for stage in graded.verdict.stages]
    assert not any(each.outcome or each.provenance for each in progress)


def test_no_test_label_or_posterior_is_sent_to_any_sandbox(watched):
    _, exam, sent, _ = watched
    everything = b"".join({each for frames in sent for each in frames})

    def mixed(content):
        words = np.frombuffer(content, np.uint32, len(content) // 4).astype(np.uint64)
        return (words * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(8)) ** 2

    # A sum over four words in a row, at every alignment, finds an episode in any order of its candidates.
    shifted = [mixed(everything[at:]) for at in range(4)]
    sums = np.sort(np.concatenate([each[:-3] + each[1:-2] + each[2:-1] + each[3:] for each in shifted]))

    def episodes_found(values):
        keys = mixed(values.reshape(len(values), -1)[:, :4].tobytes()).reshape(-1, 4).sum(1)
        return (sums[np.searchsorted(sums, keys) % len(sums)] == keys).mean()

    assert episodes_found(exam.features) == 1  # so the search does find what was sent
    assert episodes_found(exam.cost) == 0
    # Chances are multiples of 1/2048, so a few test episodes share theirs with some training episode.
    assert episodes_found(exam.expected) < 0.01
    training = SHIFT.draw_training(SHIFT.terms.training_episodes, np.random.default_rng(0), None)
    for request in (each for frames in sent for each in requests_in(frames) if isinstance(each, Train)):
        assert np.array_equal(np.sort(request.values.read(), 1), np.sort(training.expected, 1))
    one_hot = np.eye(4, dtype=np.float32)[exam.realised.argmax(1)]
    assert not any(form[:16].tobytes() in everything for form in (one_hot, one_hot > 0, one_hot.argmax(1)))


def test_the_candidates_python_receives_no_episode(watched):
    (frames,) = [frames for frames in watched[2] if DEEPSETS.sources["candidate.py"] in b"".join(frames)]
    (request,) = requests_in(frames)
    assert isinstance(request, Seal)
    assert request.spec.keys() == {"K", "F", "param_budget", "features", "settings", "params"}
    assert len(frames[0]) < len(DEEPSETS.sources["candidate.py"]) + 400


def test_weights_are_fixed_before_test_features_arrive(watched):
    _, exam, sent, _ = watched
    training_boxes = [requests for requests in map(requests_in, sent) if any(isinstance(r, Hold) for r in requests)]
    assert len(training_boxes) == 2
    for requests in training_boxes:
        last = max(at for at, request in enumerate(requests) if isinstance(request, Train))
        shown = [r.inputs.features.read() for r in requests[:last] if isinstance(r, Score | Hold)]
        points = set(np.concatenate(shown).view(np.uint64).ravel().tolist())
        assert points.isdisjoint(exam.features.view(np.uint64).ravel().tolist())


def test_the_weights_load_into_the_authors_module(watched):
    graded, exam, _, _ = watched
    scope = {}
    exec(DEEPSETS.sources["candidate.py"], scope)
    module = scope["build"]({"F": 2})
    module.load_state_dict(safetensors.torch.load(graded.weights))
    scores = module(torch.from_numpy(exam.features)).detach().numpy()
    assert picked(scores, exam.expected, None).mean() == pytest.approx(graded.verdict.score.seeds[0], abs=1e-4)


def test_pointwise_is_rejected_at_floor_and_keeps_its_score(grader):
    verdict = grader.grade(POINTWISE, SHIFT, seed="0").verdict
    assert (verdict.outcome, verdict.stopped_at) == ("rejected", "floor")
    assert abs(verdict.score.closure) < 0.1


def test_a_comparison_is_paired(grader):
    comparison = grader.compare(DEEPSETS, POINTWISE, SHIFT)
    assert comparison.first.floor == comparison.second.floor
    assert comparison.gain.value == pytest.approx(comparison.first.value - comparison.second.value)
    assert comparison.gain.low > 0.04


def test_checking_stops_after_the_budget_with_no_outcome(grader):
    verdict = grader.grade(DEEPSETS, SHIFT, last_stage="budget").verdict
    assert verdict.outcome is None
    assert [stage.passed for stage in verdict.stages] == [True] * 4


def test_a_crash_is_rejected_with_all_that_was_printed(grader):
    verdict = grader.grade(candidate("print('hello'); 1 / 0"), SHIFT).verdict
    assert (verdict.outcome, verdict.stopped_at) == ("rejected", "isolation")
    assert verdict.log.startswith("hello\n")
    assert "ZeroDivisionError" in verdict.reason


def test_scores_that_overflow_after_training_are_a_fault_of_seal(grader):
    source = """from torch import nn
class Ranker(nn.Linear):
    def forward(self, x):
        scores = super().forward(x)[..., 0]
        return scores if self.training else scores / (x[..., 0] < 3.9)
build = lambda spec: Ranker(2, 1)"""
    verdict = grader.grade(candidate(source, learned=False), SHIFT, seed="0").verdict
    assert (verdict.stopped_at, verdict.code, verdict.score) == ("seal", "not_finite", None)
    assert [stage.name for stage in verdict.stages] == ["intake", "isolation", "seal"]


def test_a_hang_can_be_cancelled_and_the_grader_goes_on(grader):
    threading.Timer(0.5, (cancel := threading.Event()).set).start()
    with pytest.raises(Cancelled):
        grader.grade(candidate("while True: pass"), SHIFT, cancel=cancel)
    assert grader.grade(DEEPSETS, SHIFT, last_stage="budget").verdict.stages[-1].passed


def test_a_missing_image_is_our_fault(open_sandbox, settings):
    open_sandbox("docker")
    with Grader(settings.model_copy(update={"sandbox": "docker", "sandbox_image": "daedalus-none"})) as grader:
        verdict = grader.grade(DEEPSETS, SHIFT).verdict
    assert verdict.outcome == "error"
    assert "'daedalus-none' is missing" in verdict.reason


def test_the_doctor_finds_the_sandbox_sound(settings):
    checks = examine(settings)
    assert len(checks) == 9
    assert all(check.ok for check in checks), checks


class PaddedCost(Shift):
    """Sets of two to four, judged on cost. A candidate costs its distance plus twice its height."""

    family: ClassVar = "padded-cost"
    objective: ClassVar = "cost"
    padded: ClassVar = True
    terms: ClassVar = replace(
        Shift.terms, recipe=replace(Shift.terms.recipe, steps=60), training_episodes=4096, test_episodes=1000, pool=()
    )

    def draw_training(self, count, rng, cache):
        exam = self.draw_exam(count, rng, cache)
        return Episodes(features=exam.features, expected=exam.expected, mask=exam.mask)

    def draw_exam(self, count, rng, cache):
        features, mask = self.predictions(count, rng), np.arange(4) < rng.integers(2, 5, (count, 1))
        mean = np.where(mask, self.distance(features) + 2 * features[..., 1], -99).astype(np.float32)
        cost, best = mean + rng.standard_normal(mean.shape, np.float32), np.where(mask, mean, np.inf).argmin(1)
        return Exam(features=features, mask=mask, expected=-mean, realised=-cost, cost=cost, bayes_pick=best)


def test_a_padded_bed_judged_on_cost(grader):
    source = "import resolvent\nbuild = lambda spec: resolvent.DeepSets(spec['F'])"
    verdict = grader.grade(candidate(source, claims=["permutation_equivariant"]), PaddedCost(), seed="0").verdict
    assert verdict.outcome == "admissible", verdict.reason
    assert -5 < verdict.score.ceiling < verdict.score.value < verdict.score.floor  # padding, at -99, is never picked
    assert verdict.score.closure > 0.9
    assert verdict.score.regret < verdict.score.floor_regret
    assert grader.grade(POINTWISE, PaddedCost()).verdict.code == "no_mask"


def test_tied_scores_share_the_pick():
    values, mask = np.array([[0.1, 0.3, 0.6]]), np.array([[True, True, False]])
    assert picked(np.zeros((1, 3)), values, mask) == pytest.approx([0.2])


def test_reversed_labels_swap_best_and_worst_among_real_candidates():
    expected, mask = np.array([[0.2, 0.9, 0.7, 0.1]], np.float32), np.array([[True, False, True, True]])
    training = TrainingSet.of(Episodes(features=np.zeros((1, 4, 1), np.float32), expected=expected, mask=mask))
    assert training.reversed_values[0] == pytest.approx([0.2, 0.9, 0.1, 0.7])
