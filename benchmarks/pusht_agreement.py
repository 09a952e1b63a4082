"""Does a better verdict on pusht mean a better planner? Compares verdicts with episodes played outside the grader."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from scipy.stats import spearmanr

from beds.cache import Cache
from beds.pusht import PushT
from benchmarks import harness
from graders.closed_loop.playing.calls import one_thread
from graders.grader import COMPARABLE, Grader
from graders.intake.source import load_source
from graders.settings import GraderSettings
from graders.trained_module import load_module
from resolvent.planners import ModuleReranker

SOURCE = """
import torch
import resolvent

class Rule(torch.nn.Module):
    def __init__(self, column, first=1.0, second=0.0, finger=0.0):
        super().__init__()
        self.weights = first, second, finger
        self.columns = [column(name) for name in ("distance", "direct_distance", "finger_0", "finger_1")]

    def forward(self, x):
        first, second, across, along = (x[..., column] for column in self.columns)
        return -sum(weight * term for weight, term in zip(self.weights, (first, second, across.hypot(along))))

class Partial(torch.nn.Module):
    def __init__(self, names, head, width, hidden=()):
        super().__init__()
        self.register_buffer("shown", torch.tensor([float(not name.startswith(tuple(hidden))) for name in names]))
        self.head = getattr(resolvent, head)(len(names), width=width)

    def forward(self, x):
        return self.head(x * self.shown)

def build(spec):
    names, params = spec["features"], spec["params"]
    return Partial(names, **params) if "head" in params else Rule(names.index, **params)
"""
FIRST_MODEL = ["finger", "velocity", "goal", "turn", "distance", "base"]  # the starts of its features' names
FINGER = ["finger", "velocity", "direct_finger", "direct_velocity", "start_finger", "start_velocity", "plan_"]

# These were fixed before any of them was graded.
RANKERS: dict[str, dict[str, Any]] = {
    "the second model's distance": {"first": 0.0, "second": 1.0},
    "both distances": {"second": 1.0},
    "distance, and 0.3 of the finger's": {"finger": 0.3},
    "distance, and the finger's": {"finger": 1.0},
    "distance, and 3 times the finger's": {"finger": 3.0},
    "both distances, and the finger's": {"second": 1.0, "finger": 1.0},
    "pointwise, width 2": {"head": "Pointwise", "width": 2},
    "pointwise, width 4": {"head": "Pointwise", "width": 4},
    "pointwise, width 8": {"head": "Pointwise", "width": 8},
    "pointwise, width 16": {"head": "Pointwise", "width": 16},
    "pointwise, width 48": {"head": "Pointwise", "width": 48},
    "pointwise, without the first model": {"head": "Pointwise", "width": 24, "hidden": FIRST_MODEL},
    "pointwise, without the second model": {"head": "Pointwise", "width": 24, "hidden": ["direct"]},
    "pointwise, without either model": {"head": "Pointwise", "width": 24, "hidden": [*FIRST_MODEL, "direct"]},
    "pointwise, without the finger": {"head": "Pointwise", "width": 24, "hidden": FINGER},
    "pointwise, without the time left": {"head": "Pointwise", "width": 24, "hidden": ["plans_left"]},
    "DeepSets, width 6": {"head": "DeepSets", "width": 6},
    "DeepSets, width 24": {"head": "DeepSets", "width": 24},
    "one hop, width 12": {"head": "OneHop", "width": 12},
    "low-rank resolvent, width 16": {"head": "LowRankResolvent", "width": 16},
}


def measure(grader: Grader, cache: Cache, name: str, options: argparse.Namespace) -> tuple[float, float, float]:
    """Return a ranker's score in a verdict, its offline gain there, and the success of its saved weights outside."""
    with tempfile.TemporaryDirectory() as folder:
        manifest = {"name": name, "params": RANKERS[name], "learned": "head" in RANKERS[name]}
        Path(folder, "manifest.json").write_text(json.dumps(manifest))
        Path(folder, "candidate.py").write_text(SOURCE)
        source = load_source(Path(folder))
    graded = grader.grade(source, PushT(), options.seed, stages=(*COMPARABLE, "ceiling"))  # those behind the score
    if not (score := graded.verdict.score):
        raise SystemExit(f"{name} got no score: {graded.verdict.reason}")
    assert graded.build
    assert graded.weights
    assert score.offline_gain
    module = load_module(source, graded.build.spec, graded.weights, graded.build.seeds[0])
    task, arm = PushT().task(cache), ModuleReranker(module)
    seeds = range(options.episodes)  # a verdict's seeds are all far above these
    won = sum(task(seeds[at : at + PushT.batch], arm)["success"].sum() for at in seeds[:: PushT.batch])
    return score.value, score.offline_gain.value, won / len(seeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=3000, help="played outside the grader, by each ranker")
    parser.add_argument("--seed", default="agreement", help="of the verdicts, which share it as in `daedalus compare`")
    options, settings, rows = parser.parse_args(), GraderSettings(), {}
    with Grader(settings) as grader, one_thread():
        for name in RANKERS:
            rows[name] = measure(grader, Cache(settings.cache), name, options)
            print(name, *map(harness.figure, rows[name]), sep="; ", flush=True)
    headings = ["Ranker", "Verdict's score", "Offline gain", f"Success on {options.episodes:,} other episodes"]
    harness.print_table(headings, ([name, *map(harness.figure, figures)] for name, figures in rows.items()))
    scores, offline, outside = zip(*rows.values(), strict=True)
    print(f"Rank correlation with that success: {spearmanr(scores, outside).statistic:.3f} for the verdict's score,")
    print(f"and {spearmanr(offline, outside).statistic:.3f} for the offline gain.")


if __name__ == "__main__":
    main()
