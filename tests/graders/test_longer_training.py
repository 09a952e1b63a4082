"""A ranker that has not converged is trained again, in the sandboxes as at home."""

from dataclasses import replace

import pytest
import safetensors.torch
import torch

from beds.bed import REFERENCES
from beds.cache import Cache
from beds.shift import Shift
from graders.intake.source import load_source
from graders.limits import LIMITS
from resolvent import DeepSets
from resolvent.training import train_seeds
from sandbox.box import Sandbox
from sandbox.messages import Seal, Train

STEPS = 12


class HastyShift(Shift):
    """No head converges in its recipe's steps, or in ten times as many."""

    family = "hasty-shift"
    terms = replace(
        Shift.terms,
        recipe=replace(Shift.terms.recipe, steps=STEPS),
        training_episodes=4096,
        test_episodes=1024,
        pool=("pointwise",),
    )


BED = HastyShift()


@pytest.fixture(scope="module")
def watched(grader):
    """One verdict, and each request that it made with its time limit."""
    grader.warm(BED)
    asked, ask = [], Sandbox.ask

    def noting_ask(self, request, reply, seconds):
        asked.append((request, seconds))
        return ask(self, request, reply, seconds)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Sandbox, "ask", noting_ask)
        return grader.grade(load_source(REFERENCES / "deepsets"), BED, seed="0", last_stage="floor"), asked


def test_a_verdict_that_hit_the_cap_says_so(watched):
    verdict = watched[0].verdict
    assert (verdict.training.steps, verdict.training.usual_steps, verdict.training.capped) == (10 * STEPS, STEPS, True)
    assert "hit the cap of 120 steps" in verdict.training.as_sentence()
    assert verdict.curve[-1].step == 10 * STEPS


def test_the_run_on_reversed_labels_repeats_the_graded_schedule(watched):
    *_, graded, on_reversed = (request for request, _ in watched[1] if isinstance(request, Train))
    assert on_reversed.values != graded.values
    assert on_reversed.schedule == graded.schedule
    assert on_reversed.schedule.steps == watched[0].verdict.training.steps


def test_sealing_and_the_time_limit_allow_for_the_cap(watched):
    assert [request.steps for request, _ in watched[1] if isinstance(request, Seal)] == [10 * STEPS]
    limits = {request.schedule.steps: seconds for request, seconds in watched[1] if isinstance(request, Train)}
    assert limits == {multiple * STEPS: multiple * LIMITS.run_seconds for multiple in (1, 4, 10)}


def test_training_at_home_gives_the_graded_weights(watched, settings):
    graded, asked = watched
    modules, episodes = {}, BED.training_set(Cache(settings.cache))
    for seed in next(request.seeds for request, _ in asked if isinstance(request, Seal)):
        torch.manual_seed(seed)
        modules[seed] = DeepSets(2)
    settled = train_seeds(modules, episodes.features, episodes.expected, objective="hit", recipe=BED.terms.recipe)
    assert (settled.schedule.learning_rate, settled.capped) == (graded.verdict.training.learning_rate, True)

    loaded, features = DeepSets(2), torch.from_numpy(episodes.features)
    loaded.load_state_dict(safetensors.torch.load(graded.weights))
    # A sandbox may use other kernels, which round differently. Only differences between scores are trained.
    at_home, in_sandbox = (module(features).diff() for module in (next(iter(modules.values())), loaded))
    torch.testing.assert_close(at_home, in_sandbox, rtol=0, atol=0.01 * in_sandbox.std().item())
