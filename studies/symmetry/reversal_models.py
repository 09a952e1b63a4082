"""The symmetry study's classifier, and the training of many copies of it at once."""

from dataclasses import dataclass
from itertools import product
from typing import Literal

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state, vmap
from torch.nn import functional

from resolvent import ReversalAttention, WeightedReversal
from resolvent.layers import mlp
from studies.lab import Cell, Lab
from studies.symmetry.reversal_tasks import FEATURES, LENGTH, Task

TEST_SEED = 1000
PROBED = 512  # test examples whose attention is measured


@dataclass(frozen=True)
class Arm:
    mode: Literal["penalty", "project"] = "penalty"
    weight: float = 0.0  # of the penalty
    late: bool = False  # the weight is 0 for a third of the steps, and rises over the second third
    augmented: bool = False  # half of each batch is reversed
    learned_from: float | None = None  # κ is learned, from this value; otherwise it is the task's
    extra_steps: float = 0.0  # as a share of the usual number


@dataclass(frozen=True)
class Size:
    layers: int
    heads: int
    width: int
    steps: int
    batch: int
    learning_rate: float
    examples: tuple[int, ...]  # sizes of the training set
    seeds: int
    test_examples: int

    def __str__(self) -> str:
        return (
            f"Layers: {self.layers}; heads: {self.heads}; width {self.width}. {self.steps:,} one-cycle AdamW steps of "
            f"batch {self.batch} at rate {self.learning_rate:g}; {self.seeds} seeds; "
            f"{self.test_examples:,} test examples."
        )


class Classifier(nn.Module):
    """A pre-norm Transformer with learned positions, whose mean over the sequence gives one logit."""

    def __init__(self, task: Task, arm: Arm, size: Size) -> None:
        super().__init__()
        width, kappa, learned = size.width, arm.learned_from or task.kappa, arm.learned_from is not None
        self.embed, self.positions = nn.Linear(FEATURES, width), nn.Parameter(torch.randn(LENGTH, width) / 4)
        self.attentions = nn.ModuleList(
            ReversalAttention(width, size.heads, mode=arm.mode, kappa=kappa, learned=learned)
            for _ in range(size.layers)
        )
        self.feed_forwards = nn.ModuleList(mlp(width, 2 * width, width) for _ in range(size.layers))
        self.read = nn.Linear(width, 1)

    def forward(self, x: Tensor, seen: list[Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """Logits [B], and the layers' mean penalty. Each layer's attention is appended to `seen`."""
        h, penalties = self.embed(x) + self.positions, []
        for attention, feed_forward in zip(self.attentions, self.feed_forwards, strict=True):
            assert isinstance(attention, ReversalAttention)
            normal = functional.layer_norm(h, h.shape[-1:])
            if seen is not None:
                seen.append(attention.attention(normal))
            attended, penalty = attention(normal)
            h = h + attended
            h = h + feed_forward(functional.layer_norm(h, h.shape[-1:]))
            penalties.append(penalty)
        return self.read(h.mean(1)).squeeze(1), torch.stack(penalties).mean()


def classified(setting: tuple[Task, Arm, Size], lab: Lab) -> Cell:
    """Each figure is [training sizes, seeds]. A seed fixes the weights, the examples and their order in every arm."""
    task, arm, size = setting
    runs, models = list(product(size.examples, range(size.seeds))), []
    for _, seed in runs:
        torch.manual_seed(seed)
        models.append(Classifier(task, arm, size).to(lab.device))
    _train_together(models, runs, task, arm, size, lab.device)
    x, labels = (
        each.to(lab.device) for each in task.draw(size.test_examples, torch.Generator().manual_seed(TEST_SEED))
    )
    found = [_examine(model, task, x, labels) for model in models]
    return {
        name: torch.stack([each[name].cpu() for each in found]).unflatten(0, (-1, size.seeds)).numpy()
        for name in found[0]
    }


def _train_together(
    models: list[Classifier], runs: list[tuple[int, int]], task: Task, arm: Arm, size: Size, device: str
) -> None:
    """One small model leaves a GPU idle. AdamW treats each number alone, so the stacked models stay independent."""
    steps, sets, orders, first = round(size.steps * (1 + arm.extra_steps)), [], [], 0
    for examples, seed in runs:
        generator = torch.Generator().manual_seed(seed)
        orders.append(torch.randint(examples, (steps, size.batch), generator=generator) + first)
        sets.append(task.draw(examples, generator))
        first += examples
    x, labels = (torch.cat(parts).to(device) for parts in zip(*sets, strict=True))
    weights, _ = stack_module_state(list(models))
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=0.0, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, size.learning_rate, total_steps=steps)

    def loss(own: dict[str, Tensor], batch: Tensor, wanted: Tensor, weight: float) -> Tensor:
        if arm.augmented:
            batch = torch.cat([task.reverse(batch[: size.batch // 2]), batch[size.batch // 2 :]])
        logits, penalty = functional_call(models[0], own, batch)
        error = functional.binary_cross_entropy_with_logits(logits, wanted)
        return error + weight * penalty if weight else error

    for step, rows in enumerate(torch.stack(orders, 1).to(device)):
        share = min(max(3 * step / steps - 1, 0), 1) if arm.late else 1
        optimiser.zero_grad()
        vmap(loss)(weights, x[rows], labels[rows], weight=share * arm.weight).sum().backward()
        optimiser.step()
        schedule.step()
    for place, model in enumerate(models):
        model.load_state_dict({name: stacked[place] for name, stacked in weights.items()})


@torch.no_grad()
def _examine(model: Classifier, task: Task, x: Tensor, labels: Tensor) -> dict[str, Tensor]:
    logits, mirrored = model(x)[0], model(task.reverse(x))[0]
    seen: list[Tensor] = []
    model(x[:PROBED], seen)
    attention = torch.stack(seen)
    return {
        "correct": (logits > 0) == labels.bool(),
        "loss": functional.binary_cross_entropy_with_logits(logits, labels),
        "commutator": WeightedReversal(task.kappa).commutator(attention).square().mean().sqrt(),
        "flipped": ((logits > 0) != (mirrored > 0)).float().mean(),
        "sharpness": attention.amax(-1).mean(),
        "kappa": torch.tensor([each.kappa for each in model.modules() if isinstance(each, WeightedReversal)]).mean(),
    }
