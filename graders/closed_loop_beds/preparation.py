"""What is played once for a closed-loop bed, and then cached: its value, its labels, and its reference figures."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from beds.cache import Cache
from beds.closed_loop import ClosedLoopBed
from beds.ordering import nearest_first
from graders.closed_loop.learning.rounds import learn
from graders.closed_loop.playing.calls import one_thread
from graders.closed_loop.playing.sampler import TrueSimulator
from graders.closed_loop.record import DECISIONS_AN_EPISODE, sample_decisions
from graders.closed_loop.seeds import MAX_EPISODES, Purpose, episode_seeds
from graders.closed_loop_beds.labelled import preparation_key
from graders.closed_loop_beds.playing import Batch, TaskRunner, outcomes
from resolvent.errors import TaskError
from resolvent.features import with_base
from resolvent.reranker import Reranker, load

TRAINING_RUN, HELD_OUT_RUN, TOP_RUN = range(3)  # each has its own range of seeds
STEPS = (
    "learning the cost still to come",
    "labelling decisions to train on",
    "labelling held-out decisions",
    "playing with the true simulator",
)
SIMULATED_BATCH = 25  # the episodes of a batch are all sampled at the same iterations, so it is small
COMPARED_EPISODES = 16


def improved_planner(bed: ClosedLoopBed, cache: Cache) -> Reranker:
    """Return the reranker whose value makes the bed's labels."""

    def make() -> bytes:
        seeds = episode_seeds(0, Purpose.LEARNING, bed.preparation.learning_episodes)
        runner = TaskRunner(bed, cache, advance=_progress(bed, cache, 1, len(seeds)))
        with one_thread():
            return learn(runner, seeds, None)[0].to_bytes()

    return load(cache.file(f"{bed.family} value", preparation_key(bed), make))


def decisions(bed: ClosedLoopBed, count: int, cache: Cache, is_held_out: bool) -> dict[str, np.ndarray]:
    """Record `count` decisions, and return their `features`, `expected` and `group`. Raises `TaskError`."""
    improved = improved_planner(bed, cache)
    advance = _progress(bed, cache, 2 + is_held_out, count / DECISIONS_AN_EPISODE)
    runner = TaskRunner(bed, cache, batch=SIMULATED_BATCH, advance=advance)
    seeds = episode_seeds(HELD_OUT_RUN if is_held_out else TRAINING_RUN, Purpose.TEST, MAX_EPISODES)
    log = sample_decisions(runner, improved, count, seeds)
    features = with_base(torch.from_numpy(log["features"]), torch.from_numpy(log["base_scores"])).numpy()
    if features.shape[1:] != (bed.candidates, len(bed.features)):
        raise TaskError(
            f"The task of {bed.name} gives candidates {list(features.shape[1:])}, "
            f"and the bed has {bed.candidates} of {len(bed.features)} features."
        )
    features, costs = nearest_first(log["base_scores"], features, log["cost"])
    return {"features": features, "expected": -costs, "group": np.unique(log["group"], return_inverse=True)[1]}


def reference_outcomes(bed: ClosedLoopBed, cache: Cache) -> dict[str, np.ndarray]:
    """Return the values of the episodes that the `top`, the `floor` and a `blind` ranker play, on fixed `seeds`."""

    def play() -> dict[str, np.ndarray]:
        seeds = np.array(episode_seeds(TOP_RUN, Purpose.TEST, bed.terms.test_episodes))
        top, some = TrueSimulator(improved_planner(bed, cache)), seeds[: bed.preparation.top_episodes]
        advance = _progress(bed, cache, 4, len(some))
        simulated = TaskRunner(bed, cache, batch=SIMULATED_BATCH, advance=advance).values(top, some)
        runner = TaskRunner(bed, cache, interleaves=can_interleave(bed, cache))
        blind = runner.run(
            [Batch(partial(_at_random, np.random.default_rng(part)), part) for part in runner.split(some)]
        )
        floor = runner.values(Reranker(), seeds)
        return {"top": simulated, "blind": outcomes(bed, blind), "floor": floor, "seeds": seeds}

    return cache.arrays(f"{bed.family} floor and top", preparation_key(bed), play)


def can_interleave(bed: ClosedLoopBed, cache: Cache) -> bool:
    """Say whether episodes that are played in step go exactly as they do alone."""

    def play(interleaves: bool) -> list[tuple[dict[str, float], bytes | None]]:
        batch = Batch(lambda features: features[..., 0], range(COMPARED_EPISODES), keeps_traces=True)
        played = TaskRunner(bed, cache, interleaves=interleaves).run([batch])
        return [(episode.outcome, episode.trace.states.tobytes() if episode.trace else None) for episode in played]

    def compare() -> dict[str, np.ndarray]:
        alone = play(interleaves=False)
        try:
            return {"is_same": np.array([play(interleaves=True) == alone])}
        except TaskError:
            return {"is_same": np.array([False])}

    return bool(cache.arrays(f"{bed.family} check of playing in step", preparation_key(bed), compare)["is_same"][0])


def _at_random(rng: np.random.Generator, features: np.ndarray) -> np.ndarray:
    return rng.random(features.shape[:2])


def _progress(bed: ClosedLoopBed, cache: Cache, step: int, episodes: float) -> Callable[[int], None]:
    """Return a function that counts played episodes, and reports a percentage for a progress bar."""
    played, shown = 0, None

    def advance(count: int) -> None:
        nonlocal played, shown
        played += count
        if (percent := 5 * min(int(20 * played / episodes), 20)) != shown:
            shown = percent
            cache.report(f"preparing {bed.family}, step {step} of {len(STEPS)}, {STEPS[step - 1]}: {percent}%")

    advance(0)
    return advance
