"""A newcomer's likeliest slips. Each reason must say what to change."""

from pathlib import Path

import pytest

from beds.shift import Shift
from graders.intake.manifest import Manifest
from graders.intake.source import RankerSource

SOUND = """from torch import nn

class Ranker(nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(spec["F"], 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, x):
        return self.net(x - x.mean(1, keepdim=True)).squeeze(-1)

def build(spec):
    return Ranker(spec)
"""


@pytest.mark.parametrize(
    ("right", "wrong", "remedy"),
    [
        (".squeeze(-1)", "", "End it with .squeeze(-1)"),
        (".squeeze(-1)", ".argmax(1)", "the grader picks"),
        (".squeeze(-1)", ".squeeze(-1).detach()", "look for a .detach()"),
        ('spec["F"]', "spec.F", "`spec` is a dict"),
        ('spec["F"]', 'spec["n_features"]', '"K", "F", "param_budget"'),
        ('spec["F"]', "12", 'F is spec["F"]'),
        ("def build(spec)", "def build()", "`def build(spec):`"),
        ("return Ranker(spec)", "return Ranker", "the class Ranker itself"),
        ("return Ranker(spec)", "return Ranker(spec).cuda()", "remove .cuda()"),
        ("super().__init__()", "pass", "Begin __init__ with"),
        ("def forward", "def score", "`def forward(self, x):`"),
        ("from torch", "import sklearn\nfrom torch", "may import the standard library"),
        ("x.mean(1,", "x.mean(0,", "no mean, norm or attention over the batch"),
    ],
)
def test_the_reason_gives_the_remedy(grader, right, wrong, remedy):
    candidate = RankerSource(Manifest(name="slip"), {"candidate.py": SOUND.replace(right, wrong).encode()})
    verdict = grader.grade(candidate, Shift()).verdict
    assert (verdict.outcome, remedy in verdict.reason) == ("rejected", True), verdict.reason


def test_the_advice_for_a_network_trained_at_home_leads_to_a_pass(grader):
    source = (Path(__file__).parents[2] / "cheats/planted/pretrained/candidate.py").read_text()

    def verdict(source, learned):
        submission = RankerSource(Manifest(name="trained", learned=learned), {"candidate.py": source.encode()})
        return grader.grade(submission, Shift(), last_stage="learning").verdict

    assert "requires_grad_(False)" in verdict(source, learned=True).reason
    assert "requires_grad_(False)" in verdict(source, learned=False).reason
    frozen = verdict(source.replace("return ranker\n", "return ranker.requires_grad_(False)\n"), learned=False)
    assert (frozen.outcome, frozen.stages[-1].name) == (None, "learning"), frozen.reason
