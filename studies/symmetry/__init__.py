"""Weighted reversal symmetry: what the penalty and the projection do to the commutator, and to accuracy."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import torch

from beds.intervals import Estimate, estimate, paired_difference
from resolvent import WeightedReversal
from studies.lab import Cell, Lab
from studies.plots import Curve, Panel, Plot
from studies.sizes import flops
from studies.symmetry.reversal_models import Arm, Classifier, Size, classified
from studies.symmetry.reversal_tasks import FEATURES, LENGTH, TASKS
from studies.tables import COMPARED, Published, Table, compared

PLAIN, PROJECTION = "plain", "projection"
ARMS = {
    PLAIN: Arm(),
    "plain, 5% more steps": Arm(extra_steps=0.05),  # more FLOPs than any other arm
    "augmentation": Arm(augmented=True),
    **{f"penalty × {weight}": Arm(weight=weight) for weight in (1, 10, 100)},
    "penalty × 100, late": Arm(weight=100, late=True),  # from step 0, it can flatten attention before that is used
    PROJECTION: Arm("project"),
}
PILOT = Size(1, 1, 32, steps=180, batch=128, learning_rate=1e-2, examples=(8192,), seeds=8, test_examples=4096)
DEEP = Size(4, 8, 64, 2000, 128, 3e-3, examples=(2048, 8192, 65_536), seeds=5, test_examples=4096)
QUICK = Size(1, 2, 16, steps=40, batch=32, learning_rate=3e-2, examples=(64, 1024), seeds=2, test_examples=512)
ROUNDING = 1e-6  # a commutator below this is float32's error
CHECK_SEED, GAMMA = 2327, 0.37


def _run(lab: Lab, pairs: Iterable[tuple[str, str]], size: Size) -> dict[tuple[str, str], Cell]:
    pairs = list(pairs)
    return dict(zip(pairs, lab.cells(classified, [(TASKS[task], ARMS[arm], size) for task, arm in pairs]), strict=True))


def _cut(plain: Cell, cell: Cell) -> Estimate | str:
    """How many times smaller the commutator is, seed by seed, on the largest training set."""
    exact = cell["commutator"][-1].max() < ROUNDING
    return "exact" if exact else estimate(plain["commutator"][-1] / cell["commutator"][-1])


def _table(title: str, size: Size, found: dict[tuple[str, str], Cell]) -> Table:
    rows = []
    for (task, arm), cell in found.items():
        plain = found[task, PLAIN]
        against = (paired_difference(cell["correct"][-1], plain["correct"][-1]), _cut(plain, cell))
        figures = [estimate(cell[name][-1]) for name in ("correct", "loss", "commutator", "flipped", "sharpness")]
        rows.append((f"{task}: {arm}", *figures, *((None, None) if arm == PLAIN else against)))
    columns = ("Accuracy", "Loss", "Commutator RMS", "Answers that reversal changes", "Largest weight in a row")
    method = f"{size} {size.examples[-1]:,} training examples."
    return Table(title, method, ("Task and arm", *columns, "Accuracy gained", "Commutator cut"), rows)


def pilot(lab: Lab) -> Iterator[Table]:
    size, tasks = (QUICK, ["sequence"]) if lab.quick else (PILOT, ["sequence", "weighted"])
    found = _run(lab, product(tasks, ARMS), size)
    yield _table("The pilot", size, found)
    rows = []
    for task in tasks:
        plain, cell = found[task, PLAIN], found[task, "penalty × 1"]
        gain = paired_difference(cell["correct"][-1], plain["correct"][-1])
        cut = estimate(plain["commutator"][-1] / cell["commutator"][-1])
        rows.append((f"{task}: commutator cut", *compared(cut, Published.about(8.6))))
        rows.append((f"{task}: accuracy gained", *compared(gain, Published.about(0.036))))
    method = "The published task is not described, so ours is another. Its figures are of two seeds, with no interval."
    yield Table("The pilot at weight 1", method, ("Figure", *COMPARED), rows)


def deep(lab: Lab) -> Iterator[Table]:
    size, arms = (QUICK, (PLAIN, PROJECTION)) if lab.quick else (DEEP, ARMS)
    yield _table("The deep model", size, _run(lab, product(TASKS, arms), size))


def curves(lab: Lab) -> Iterator[Table | Plot]:
    size, tasks = (QUICK, ["sequence"]) if lab.quick else (DEEP, list(TASKS))
    arms = (PLAIN, "augmentation", "penalty × 1", PROJECTION)
    found = {pair: list(map(estimate, cell["correct"])) for pair, cell in _run(lab, product(tasks, arms), size).items()}
    rows = [(f"{task}: {arm}", *accuracies) for (task, arm), accuracies in found.items()]
    yield Table("Accuracy by training examples", str(size), ("Task and arm", *map(str, size.examples)), rows)
    drawn = {task: [Curve(arm, size.examples, found[task, arm]) for arm in arms] for task in tasks}
    yield Plot("symmetry", [Panel(task, "training examples", "accuracy", drawn[task], log="x") for task in tasks])


def learned_kappa(lab: Lab) -> Iterator[Table]:
    size = QUICK if lab.quick else replace(DEEP, examples=DEEP.examples[-1:])
    task = TASKS["weighted"]
    arms = {name: replace(ARMS[name], learned_from=1.05) for name in ("penalty × 10", PROJECTION)}
    cells = lab.cells(classified, [(task, arm, size) for arm in arms.values()])
    rows = [
        (name, estimate(cell["kappa"][-1]), estimate(cell["correct"][-1]))
        for name, cell in zip(arms, cells, strict=True)
    ]
    method = f"{size} Each layer learns its own κ, from 1.05. The task's is {task.kappa}."
    yield Table("A learned κ", method, ("Arm", "κ, mean of the layers", "Accuracy"), rows)


def counted(size: Size, lab: Lab) -> Cell:
    reversal, attention = WeightedReversal(), torch.ones(size.layers, size.heads, LENGTH, LENGTH)
    penalty, projection = flops(lambda: reversal.penalty(attention)), flops(lambda: reversal.project(attention))
    model = Classifier(TASKS["sequence"], Arm(), size)
    plain = flops(lambda: model(torch.ones(1, LENGTH, FEATURES))) - penalty  # it is worked out even at weight 0
    return {"flops": np.array([plain, plain + penalty, plain + projection])}


def overhead(lab: Lab) -> Iterator[Table]:
    counts = replace(lab, device="cpu").cell(counted, DEEP)["flops"].tolist()
    rows = [
        (arm, count, count / counts[0] - 1) for arm, count in zip((PLAIN, "penalty", PROJECTION), counts, strict=True)
    ]
    yield Table("FLOPs of the deep model", "One example's forward pass.", ("Arm", "FLOPs", "Share added"), rows)


def lazy_walk(kappa: float) -> torch.Tensor:
    """A Markov matrix that commutes with G. It must fix G1 as well as 1, so both of its ends absorb."""
    forward, eye = 1 / (1 + kappa**2), torch.eye(LENGTH, dtype=torch.float64)
    walk = forward * eye.roll(1, 1) + (1 - forward) * eye.roll(-1, 1)
    walk[[0, -1]] = eye[[0, -1]]
    return (3 * eye + walk) / 4


def checked(kappa: float, lab: Lab) -> Cell:
    commutator, norm = WeightedReversal(kappa).commutator, torch.linalg.matrix_norm
    generator, eye = torch.Generator().manual_seed(CHECK_SEED), torch.eye(LENGTH, dtype=torch.float64)
    symmetric, other = lazy_walk(kappa), torch.randn(LENGTH, LENGTH, generator=generator, dtype=eye.dtype).softmax(1)
    kept = torch.stack([symmetric, symmetric.matrix_power(5), (eye - GAMMA * symmetric).inverse()])
    resolvent = (eye - (1 - GAMMA) * other).inverse()
    identity = commutator(resolvent) - (1 - GAMMA) * resolvent @ commutator(other) @ resolvent
    figures = [
        torch.linalg.cond(symmetric),
        (norm(commutator(symmetric + other / 8)) / norm(commutator(other) / 8) - 1).abs(),
        (norm(commutator(kept)) / norm(kept)).max(),
        norm(identity) / norm(commutator(resolvent)),
    ]
    return {"figures": torch.stack(figures).numpy()}


def identities(lab: Lab) -> Iterator[Table]:
    kappas = (1.0, 1.1, 1.5)
    cells = replace(lab, device="cpu", jobs=1).cells(checked, kappas)
    rows: list[tuple[object, ...]] = [(kappa, *cell["figures"]) for kappa, cell in zip(kappas, cells, strict=True)]
    rows.append(("published", None, 1.9e-16, 6e-16, 1.2e-13))
    columns = (
        "κ",
        "Condition number",
        "Linear in a perturbation",
        "Powers and resolvent commute",
        "[G, S] from [G, P]",
    )
    yield Table("The identities on a Markov matrix", f"Relative errors in float64, at length {LENGTH}.", columns, rows)


PARTS = (identities, pilot, deep, curves, learned_kappa, overhead)
