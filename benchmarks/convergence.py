"""Does grading train each head for long enough? Compare it with ten times the recipe's steps, at the best rate.

Heads are trained in this process, by the code that the grader runs in its sandboxes, and scored on one fixed exam.
"""

import json
import runpy
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import nn

import resolvent
from beds.bed import REFERENCES, Bed
from beds.cache import Cache
from beds.registry import find_bed
from benchmarks import harness
from graders.limits import LIMITS
from graders.settings import GraderSettings
from resolvent.objectives import OBJECTIVES
from resolvent.training import train, train_seeds

LONG = 10  # times the recipe's steps
ALLOWED_SHORTFALL = 0.05


def heads(bed: Bed) -> dict[str, Callable[[], nn.Module]]:
    """Return ten heads. The last is `vote` where the bed has its features, and otherwise a very narrow DeepSets."""
    names, count = list(bed.features), len(bed.features)
    distance = names.index("distance") if "distance" in names else None
    found: dict[str, Callable[[], nn.Module]] = {
        "pointwise": partial(resolvent.Pointwise, count),
        "deepsets": partial(resolvent.DeepSets, count),
        "low-rank": partial(resolvent.LowRankResolvent, count),
        "one-hop": partial(resolvent.OneHop, count),
        "neumann": partial(resolvent.Neumann, count),
        "resolvent": partial(resolvent.Resolvent, count),
        "signed-resolvent": partial(resolvent.Resolvent, count, coupling="signed"),
        "set-transformer": partial(resolvent.SetTransformer, count),
        "bounded": partial(resolvent.BoundedOperator, count, base_column=distance),
    }
    if "vote" in bed.terms.pool:
        return found | {"vote": partial(runpy.run_path(str(REFERENCES / "vote" / "candidate.py"))["Vote"], names)}
    return found | {"deepsets-8": partial(resolvent.DeepSets, count, 8)}


class Bench:
    """One bed's episodes, and a store of finished runs, so that a stopped benchmark resumes."""

    def __init__(self, bed: Bed, cache: Cache, store: Path) -> None:
        self.bed, self.store, self.heads = bed, store, heads(bed)
        self.training = bed.training_set(cache)
        self.exam = bed.draw_exam(bed.terms.test_episodes, np.random.default_rng(1), cache)

    def graded(self, head: str, seeds: int) -> dict[str, float]:
        """Train `seeds` seeds of a head as the grader does."""

        def measure() -> dict[str, float]:
            modules, episodes = {seed: self._build(head, seed) for seed in range(seeds)}, self.training
            settled = train_seeds(
                modules,
                episodes.features,
                episodes.expected,
                episodes.mask,
                objective=self.bed.objective,
                recipe=self.bed.terms.recipe,
            )
            closures = [self._closure(module) for module in modules.values()]
            schedule = {"steps": settled.schedule.steps, "rate": settled.schedule.learning_rate}
            return {"closure": fmean(closures), "worst": min(closures), "capped": settled.capped, **schedule}

        return self._stored(f"{head} graded {seeds}", measure)

    def fixed(self, head: str, steps: int, rate: float, seed: int) -> dict[str, float]:
        """Train one seed of a head for exactly `steps` steps."""

        def measure() -> dict[str, float]:
            module, episodes, recipe = self._build(head, seed), self.training, self.bed.terms.recipe
            train(
                module,
                list(module.parameters()),
                episodes.features,
                episodes.expected,
                episodes.mask,
                objective=self.bed.objective,
                steps=steps,
                batch=recipe.batch,
                learning_rate=rate,
                weight_decay=recipe.weight_decay,
                emphasis=recipe.emphasis,
                seed=seed,
            )
            return {"closure": self._closure(module.eval())}

        return self._stored(f"{head} {steps} {rate:g} {seed}", measure)

    def _build(self, head: str, seed: int) -> nn.Module:
        torch.manual_seed(seed)
        return self.heads[head]()

    @torch.no_grad()
    def _closure(self, module: nn.Module) -> float:
        exam = self.exam
        scores = torch.cat([module(part) for part in torch.from_numpy(exam.features).split(256)]).numpy()
        value = OBJECTIVES[self.bed.objective].pick_value(scores, exam.expected, exam.mask).mean()
        floor, ceiling = exam.expected[:, 0].mean(), exam.expected[np.arange(len(scores)), exam.bayes_pick].mean()
        return float((value - floor) / (ceiling - floor))

    def _stored(self, name: str, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
        file = self.store / f"{self.bed.name} {name}.json"
        if not file.exists():
            began = time.process_time()
            file.write_text(json.dumps(measure() | {"seconds": time.process_time() - began}))
        return json.loads(file.read_text())


def row(bench: Bench, head: str, seeds: int, rates: list[float]) -> list[str]:
    recipe = bench.bed.terms.recipe
    usual, graded = bench.fixed(head, recipe.steps, recipe.learning_rate, 0), bench.graded(head, seeds)
    long = {rate: bench.fixed(head, LONG * recipe.steps, rate, 0)["closure"] for rate in rates}
    best = max(long, key=long.__getitem__)
    shortfall = long[best] - graded["closure"]
    return [
        head,
        f"{usual['closure']:.3f}",
        f"{graded['closure']:.3f} ({graded['worst']:.3f})",
        f"{graded['steps']:,} at {graded['rate']:.2g}{', capped' if graded['capped'] else ''}",
        f"{long[best]:.3f} at {best:g}",
        f"{shortfall:.3f}{' MISSED' if shortfall > ALLOWED_SHORTFALL else ''}",
        f"{graded['seconds']:.1f}",
    ]


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--beds", nargs="+", default=["shift", "dial"], help="dial takes about an hour of CPU")
    options.add_argument("--heads", nargs="+", help="by default all ten")
    options.add_argument("--seeds", type=int, default=LIMITS.seeds, help="of the heads that are trained as in grading")
    options.add_argument("--rates", nargs="+", type=float, help="of the long runs; by default 3 around the bed's own")
    options.add_argument("--store", type=Path, default="build/convergence", help="empty it after changing the code")
    given = options.parse_args()
    given.store.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    for name in given.beds:
        bench = Bench(find_bed(name), Cache(GraderSettings().cache), given.store)
        rates = given.rates or [factor * bench.bed.terms.recipe.learning_rate for factor in (0.3, 1, 3)]
        columns = [name, "Usual steps", "Graded (worst seed)", "Its schedule", "Ten times", "Shortfall", "CPU, s"]
        harness.print_table(columns, [row(bench, head, given.seeds, rates) for head in given.heads or bench.heads])


if __name__ == "__main__":
    main()
