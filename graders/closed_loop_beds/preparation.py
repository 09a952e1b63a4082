"""What is played once for a closed-loop bed, and then cached: its value, its labels, and its reference figures."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from beds.cache import Cache
from beds.closed_loop import ClosedLoopBed
from beds.ordering import nearest_first
from graders.closed_loop.record import DECISIONS_AN_EPISODE, TrueSimulator, learn_value, sample_decisions
from graders.closed_loop.seeds import Purpose, episode_seeds
from graders.closed_loop_beds.labelled import preparation_key
from graders.closed_loop_beds.playing import ScoredReranker, TaskRunner, outcomes
from resolvent.errors import TaskError
from resolvent.features import with_base
from resolvent.reranker import Reranker, load

TRAINING_RUN, HELD_OUT_RUN, TOP_RUN = range(3)  # each has its own range of seeds
MOST_SEEDS = 1_000_000


def improved_planner(bed: ClosedLoopBed, cache: Cache) -> Reranker:
    """Return the reranker whose value makes the bed's labels."""

    def learn() -> bytes:
        task, count = TaskRunner(bed, cache).task, bed.preparation.learning_episodes
        cache.report(f"learning the cost still to come from {count:,} episodes of {bed.family}")
        with TemporaryDirectory() as folder:
            return learn_value(task, count, 0, jobs=1, progress=False, resume=Path(folder) / "played").to_bytes()

    return load(cache.file(f"{bed.family} value", preparation_key(bed), learn))


def decisions(bed: ClosedLoopBed, count: int, cache: Cache, is_held_out: bool) -> dict[str, np.ndarray]:
    """Record `count` decisions, and return their `features`, `expected` and `group`. Raises `TaskError`."""
    played = 0

    def advance(episodes: int) -> None:
        nonlocal played
        played += episodes
        share = min(played * DECISIONS_AN_EPISODE / count, 0.99)
        cache.report(f"labelling {count:,} decisions of {bed.family}: {share:.0%}")

    seeds = episode_seeds(HELD_OUT_RUN if is_held_out else TRAINING_RUN, Purpose.TEST, MOST_SEEDS)
    log = sample_decisions(TaskRunner(bed, cache).task, improved_planner(bed, cache), count, seeds, advance)
    features = with_base(torch.from_numpy(log["features"]), torch.from_numpy(log["base_scores"])).numpy()
    if features.shape[1:] != (bed.candidates, len(bed.features)):
        raise TaskError(
            f"The task of {bed.name} gives candidates {list(features.shape[1:])}, "
            f"and the bed has {bed.candidates} of {len(bed.features)} features."
        )
    features, costs = nearest_first(log["base_scores"], features, log["cost"])
    return {"features": features, "expected": -costs, "group": np.unique(log["group"], return_inverse=True)[1]}


def reference_outcomes(bed: ClosedLoopBed, cache: Cache) -> dict[str, np.ndarray]:
    """Return the values of the episodes that the `top`, the `floor` and a `blind` ranker play, on fixed seeds."""

    def play() -> dict[str, np.ndarray]:
        runner, rng = TaskRunner(bed, cache), np.random.default_rng(0)
        seeds = np.array(episode_seeds(TOP_RUN, Purpose.TEST, bed.terms.test_episodes))
        top, some = TrueSimulator(improved_planner(bed, cache)), seeds[: bed.preparation.top_episodes]
        blind = ScoredReranker(lambda features: rng.random(features.shape[:2]), bed.candidates)
        cache.report(f"playing {len(some):,} episodes of {bed.family} with the true simulator")
        arms = {"top": (top, some), "blind": (blind, some), "floor": (Reranker(), seeds)}
        played = {name: outcomes(bed, runner.play(arm, each)) for name, (arm, each) in arms.items()}
        return played | {"seeds": seeds}

    return cache.arrays(f"{bed.family} floor and top", preparation_key(bed), play)
