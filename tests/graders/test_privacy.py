"""On a private bed, a submitter is told nothing that their graph computed from episodes."""

from graders.intake.manifest import Manifest
from graders.intake.source import RankerSource
from graders.privacy import withhold
from graders.stages import STAGES
from graders.verdict import Verdict
from tests.graders.small_beds import PLAIN

RANKER = """import torch
class Ranker(torch.nn.Linear):
    def __init__(self):
        super().__init__(2, 1)
        self.register_buffer("steps", torch.zeros((), dtype=torch.long))
    def forward(self, x):
        self.steps += self.training
        scores = super().forward(x)[..., 0]
        return {}
build = lambda spec: Ranker()"""


def verdict_of(quick_grader, result):
    source = RankerSource(Manifest(name="x"), {"candidate.py": RANKER.format(result).encode()})
    stages = ["isolation", "seal", "budget", "claims"]
    return quick_grader.grade(source, PLAIN, seed="0", stages=stages).verdict


def test_a_number_in_an_errors_text_is_withheld(quick_grader):
    verdict = verdict_of(quick_grader, "scores + torch.zeros(1)[(self.steps > 8) * 271828 + 0 * x[0, :1, 0].long()]")
    assert "271828" in verdict.reason
    told = withhold(verdict)
    assert "271828" not in told.model_dump_json()
    assert (told.stopped_at, told.code) == ("seal", "failed_on_episodes")
    assert withhold(told) == told


def test_the_loss_and_the_flops_are_withheld(quick_grader):
    verdict = verdict_of(quick_grader, "scores, 271828 + 0 * scores")
    assert verdict.curve[0].loss > 271828
    told = withhold(verdict)
    assert (told.curve, told.counts.flops) == ([], None)
    assert f"{verdict.counts.flops:,} of" in verdict.model_dump_json()
    assert f"{verdict.counts.flops:,} of" not in told.model_dump_json()


def test_a_refusal_before_any_episode_keeps_its_reason(quick_grader):
    verdict = verdict_of(quick_grader, "scores if x.sum() > 0 else -scores")
    assert "torch.where" in verdict.reason
    assert withhold(verdict).reason == verdict.reason


def test_a_stored_verdict_that_does_not_say_when_it_was_refused_is_withheld():
    stage = {"name": "seal", "passed": False, "reason": "index 271828", "seconds": 1}
    stored = Verdict(name="x", bed="mine", outcome="rejected", code="raised", reason="index 271828", stages=[stage])
    assert "271828" not in withhold(stored).model_dump_json()


def told_after_failing(stage, code):
    names = list(STAGES)[: list(STAGES).index(stage) + 1]
    stages = [{"name": name, "passed": name != stage, "reason": code * (name == stage), "seconds": 0} for name in names]
    counts = {"parameters": 1, "constants": 0, "flops": 1, "operations": 1} if "budget" in names else None
    training = {"steps": len(code), "learning_rate": 1, "usual_steps": 1, "capped": False}
    ending = {"outcome": "rejected", "stopped_at": stage, "code": code, "reason": code}
    whole = Verdict(name="x", bed="mine", stages=stages, counts=counts, training=training, **ending)
    return withhold(whole).model_dump_json()


def test_a_graph_cannot_signal_by_the_way_in_which_it_fails():
    breakdowns = [("isolation", "time_limit"), ("seal", "raised"), ("seal", "diverged"), ("budget", "too_many_flops")]
    probes = [("claims", code) for code in ("false_claim", "looks_across_batch", "raised_on_probe")]
    for failures in (breakdowns, probes):
        assert len({told_after_failing(*failure) for failure in failures}) == 1
