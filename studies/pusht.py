"""Inside a planner, on PushT: does a set head beat a pointwise one, and does a resolvent beat DeepSets?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

import resolvent
from beds.bed import Episodes
from beds.closed_loop import Preparation
from beds.intervals import estimate, paired_difference
from beds.ordering import ranks
from beds.pusht import PushT
from beds.pusht.shapes import ELITE
from graders.closed_loop_beds.labelled import labelled
from graders.closed_loop_beds.playing import TaskRunner
from resolvent.bounded import BoundedOperator, calibrate_gate, gated_pick, scaled_rank
from resolvent.planners import ModuleReranker
from resolvent.reranker import Reranker
from studies.lab import Lab
from studies.sizes import parameters, widest
from studies.tables import Table
from studies.trials import BOUNDED_RATE, Recipe, fit

FEATURES = PushT().features
BLEND = {FEATURES.index("distance"): 0.5, FEATURES.index("direct_distance"): 0.5}
OPERATOR = "D-JEPA's operator, with its loss and gate"
HEADS = {
    "pointwise": partial(resolvent.Pointwise, len(FEATURES)),
    "DeepSets": partial(resolvent.DeepSets, len(FEATURES)),
    "set transformer": partial(resolvent.SetTransformer, len(FEATURES)),
    "one hop": partial(resolvent.OneHop, len(FEATURES)),
    "Neumann": partial(resolvent.Neumann, len(FEATURES)),
    "resolvent": partial(resolvent.Resolvent, len(FEATURES)),
    "low-rank resolvent": partial(resolvent.LowRankResolvent, len(FEATURES)),
    OPERATOR: partial(BoundedOperator, len(FEATURES), base_column=BLEND),
}
PLAIN, BLENDED = "plain planner", "blend of the two models' ranks"
BUDGET = 8000  # parameters


class QuickPushT(PushT):
    terms: ClassVar = replace(PushT.terms, recipe=replace(PushT.terms.recipe, steps=150), training_episodes=600)
    preparation: ClassVar = Preparation(learning_episodes=1000, held_out_decisions=150, top_episodes=20)
    model_runs: ClassVar = 200
    model_steps: ClassVar = 500


@dataclass(frozen=True)
class Arm:
    bed: PushT
    name: str
    episodes: int
    seed: int = 0
    budget: int = BUDGET


class Blend(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return -sum(weight * scaled_rank(x[..., column]) for column, weight in BLEND.items())


class Gated(nn.Module):
    """Ranks by the operator's corrected costs where its gate overrules the base pick, and else by the base costs."""

    def __init__(self, operator: BoundedOperator, held_out: Episodes) -> None:
        super().__init__()
        self.operator = operator
        with torch.no_grad():
            parts = operator.parts(torch.from_numpy(held_out.features))
        self.threshold = calibrate_gate(*parts, torch.from_numpy(held_out.expected))

    def forward(self, x: Tensor) -> Tensor:
        base, correction = self.operator.parts(x)
        is_open = gated_pick(base, correction, self.threshold) == (base + correction).argmin(1)
        return -(base + correction * is_open[:, None])


def measure(arm: Arm, lab: Lab) -> dict[str, ArrayLike]:
    ranker = _fitted(arm, lab) if arm.name in HEADS else Blend()
    reranker = Reranker() if arm.name == PLAIN else ModuleReranker(ranker)
    success = TaskRunner(arm.bed, lab.cache, processes=1).values(reranker, range(arm.episodes))
    return {"success": success, "parameters": parameters(ranker)}


def _fitted(arm: Arm, lab: Lab) -> nn.Module:
    bed, head = labelled(arm.bed), widest(HEADS[arm.name], arm.budget)
    training, recipe = bed.training_set(lab.cache), Recipe.of(bed)
    if arm.name != OPERATOR:
        return fit(head, training, "cost", recipe, arm.seed, lab.device).cpu()
    # Its loss needs successes, so the candidates that the labels would put in CEM's elite count as such.
    is_elite = ranks(-training.expected) * (bed.candidates - 1) < ELITE - 0.5
    recipe = replace(recipe, learning_rate=BOUNDED_RATE, authors_loss=True)
    operator = fit(
        head, replace(training, expected=is_elite.astype(np.float32)), "success", recipe, arm.seed, lab.device
    )
    return Gated(operator.cpu(), bed.draw_exam(0, np.random.default_rng(0), lab.cache))


def heads(lab: Lab) -> Iterator[Table]:
    bed, episodes, seeds = (QuickPushT(), 200, 2) if lab.quick else (PushT(), 2000, 4)
    cells = {
        name: lab.cells(measure, [Arm(bed, name, episodes, seed) for seed in range(seeds if name in HEADS else 1)])
        for name in (PLAIN, BLENDED, *HEADS)
    }
    success = {name: np.stack([cell["success"] for cell in each]) for name, each in cells.items()}
    rivals = (PLAIN, "pointwise", "DeepSets")
    yield Table(
        "Success on PushT, by ranker",
        f"Every ranker plays the same {episodes:,} episodes, and each head does so with {seeds} training seeds. A head "
        f"is as wide as fits {BUDGET:,} parameters, and takes {bed.terms.recipe.steps:,} steps on "
        f"{bed.terms.training_episodes:,} decisions. Gains are paired, and intervals allow for episodes and seeds.",
        ("Ranker", "Parameters", "Success", *(f"Gain over {rival}" for rival in rivals)),
        [
            (
                name,
                int(cells[name][0]["parameters"]),
                estimate(ours),
                *(None if rival == name else paired_difference(ours, success[rival]) for rival in rivals),
            )
            for name, ours in success.items()
        ],
    )


PARTS = (heads,)
