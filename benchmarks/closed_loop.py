"""Measures `improve` beside the yardstick's plain learner, and the error rates and overhead of the closed loop."""

import argparse
import importlib
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType

import numpy as np
import torch

import daedalus
from beds.figures import format_interval
from beds.intervals import mean_interval
from benchmarks import harness
from graders.closed_loop.comparison import paired_gain
from graders.closed_loop.learning.rounds import learn
from graders.closed_loop.playing.episode import Episode
from graders.closed_loop.playing.player import Player
from graders.closed_loop.seeds import Purpose, episode_seeds
from graders.closed_loop.task import load_task

TASKS = ("pendulum", "mountain_car", "latent_rooms", "reacher", "acrobot", "cart_pole", "swimmer")
Options = argparse.Namespace
improve = partial(daedalus.improve, jobs=1, progress=False)


class Term(daedalus.Reranker):
    def __init__(self, function: Callable) -> None:
        self.costs = function


def mean_outcomes(episode: Callable, reranker: object, seeds: range) -> dict[str, float]:
    played = [episode(seed, reranker) for seed in seeds]
    return {measure: float(np.mean([each[measure] for each in played])) for measure in played[0]}


def yardstick_reranker(options: Options, episode: Callable, episodes: int, run: int) -> object:
    """Train the yardstick on seeds of this run's own. It needs a cost, so a failure costs 1 where there is none."""

    def shifted(seed: int, reranker: object) -> dict[str, float]:
        outcome = episode(seed + (run + 1) * 10**7, reranker)
        return {"cost": 1.0 - outcome.get("success", 0), "success": False} | outcome

    plain = harness.load_yardstick(options.yardstick, "plain_improve")
    torch.manual_seed(run)
    return plain.Reranker(*plain.improve(shifted, episodes))


def one_run(options: Options, task: ModuleType, episodes: int, run: int) -> Iterator[tuple[str, dict[str, float]]]:
    """Yield each method's mean outcomes on the seeds of `improve`'s final test."""
    result = improve(task.episode, episodes, options.test_episodes, seed=run)
    measures, seeds = result.measures.items(), episode_seeds(run, Purpose.TEST, options.test_episodes)
    yield "plain", {name: each.before.value for name, each in measures}
    yield "improve", {name: (each.after if result.improved else each.before).value for name, each in measures}
    if not options.alone:
        yield "yardstick", mean_outcomes(task.episode, yardstick_reranker(options, task.episode, episodes, run), seeds)
    if task.__name__.startswith("benchmarks."):
        longer = partial(task.episode, horizon=3 * task.HORIZON)
        yield "3× horizon", mean_outcomes(longer, daedalus.Reranker(), seeds)
    if hasattr(task, "term"):
        yield "term", mean_outcomes(task.episode, Term(task.term), seeds)
    if hasattr(task, "fine_tuned"):
        yield "fine-tuned", mean_outcomes(task.fine_tuned(episodes), daedalus.Reranker(), seeds)


def compare(options: Options, cases: dict[str, tuple[ModuleType, int]]) -> None:
    means: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in range(options.runs):
        for name, (task, episodes) in cases.items():
            for method, outcomes in one_run(options, task, episodes, run):
                print(f"{name}, run {run}, {method}: {outcomes}", flush=True)
                for measure, value in outcomes.items():
                    means[name, measure][method].append(value)
    methods = list(dict.fromkeys(method for by_method in means.values() for method in by_method))
    rows = []
    for (name, measure), by_method in means.items():
        cells = [harness.figure(np.mean(by_method[method])) if method in by_method else "" for method in methods]
        lead = ""
        if "yardstick" in by_method and options.runs > 1:
            leads = np.subtract(by_method["improve"], by_method["yardstick"]) * (-1 if measure == "cost" else 1)
            lead = format_interval(mean_interval(leads), "+")
        rows.append([name, measure, *cells, lead])
    harness.print_table(["Task", "Measure", *methods, "Gain over the yardstick"], rows)


def pusht(options: Options) -> None:
    task = harness.load_yardstick(options.yardstick, "pusht_task")
    compare(options, {f"PushT from {episodes:,}": (task, episodes) for episodes in (1000, 2000)})


def tasks(options: Options) -> None:
    compare(options, {name: (importlib.import_module(f"benchmarks.tasks.{name}"), 300) for name in options.tasks})


def few(options: Options) -> None:
    """From 100 episodes of PushT: what is returned, judged on further seeds."""
    task = harness.load_yardstick(options.yardstick, "pusht_task")
    for run in range(options.runs):
        result = improve(task.episode, 100, seed=run)
        print(f"run {run}: improved is {result.improved}; gain in success {result.success.gain.value:+.2f}", flush=True)
        if result.improved:
            print(daedalus.trial(task.episode, {"returned": result.reranker}, 500, seed=run, jobs=1, progress=False))


def nothing_to_gain(kind: int, seeds: list[int], reranker: daedalus.Reranker) -> dict[str, np.ndarray]:
    """The choice changes the luck, and not the odds. Costs are normal, heavy-tailed, or absent."""
    draws = np.array([np.random.default_rng(seed).normal(size=(9, 5)) for seed in seeds])
    reranker.observe(draws[:, 0, :3])
    chosen = draws[np.arange(len(seeds)), 1 + reranker.costs(draws[:, 1:, :3], draws[:, 1:, 0]).argmin(1)]
    reranker.observe(chosen[:, :3])
    return {"cost": [chosen[:, 3], np.exp(1.5 * chosen[:, 3]), None][kind], "success": chosen[:, 4] > 0}


def false_gains(options: Options) -> None:
    count = sum(improve(partial(nothing_to_gain, run % 3), 100, seed=run).improved for run in range(100))
    print(f"With nothing to gain, improved was true in {count} of 100 runs.")


def coverage(options: Options) -> None:
    """How often the intervals of three arms' gains all hold, on drawn outcomes whose true gains are known."""
    rng, rows, repeats = np.random.default_rng(0), [], 1000
    for count in (50, 1000):
        for chance in (0.02, 0.5, 0.95):
            chances, held = np.array([chance, chance, chance + 0.01, chance + 0.04]), np.zeros(2)
            for _ in range(repeats):
                luck = np.where(rng.random((4, count)) < 0.5, rng.random(count), rng.random((4, count)))
                plain, *arms = (_episodes(won) for won in luck < chances[:, None])
                gains = [paired_gain(plain, arms[-1], "success"), *(paired_gain(plain, a, "success", 3) for a in arms)]
                holds = [g.low <= true - chance <= g.high for g, true in zip(gains, chances[[3, 1, 2, 3]], strict=True)]
                held += holds[0], all(holds[1:])
            rows.append([count, chance, *held / repeats])
    harness.print_table(["Episodes", "Plain success", "One arm", "Three arms at once"], rows)


def _episodes(won: np.ndarray) -> list[Episode]:
    either = [Episode(0, {"success": float(outcome)}, None, 1, won, None) for outcome in (False, True)]
    return [either[each] for each in won.tolist()]


def overhead(options: Options) -> None:
    """In CPU time: a trial against a bare loop, and a call of the reranker against one of the yardstick's."""
    task, plain = (harness.load_yardstick(options.yardstick, name) for name in ("pusht_task", "plain_improve"))
    with Player(load_task(task.episode), "overhead", jobs=1, progress=False) as player:
        ours = learn(player, range(20), None)[0]
    theirs = plain.Reranker(plain.fit_value(plain.play(task.episode, range(5))[1], steps=10), 1.0)
    predicted, base = np.random.default_rng(0).normal(size=(64, 14)).astype(np.float32), np.ones(64, np.float32)
    pairs = {
        "A trial, over a bare loop": (
            lambda: daedalus.trial(task.episode, {"ours": ours}, 50, jobs=1, progress=False),
            lambda: [task.episode(seed, arm) for seed in range(50) for arm in (daedalus.Reranker(), ours)],
        ),
        "A call, over the yardstick's": tuple(
            lambda arm=arm: [arm.costs(predicted, base) for _ in range(1000)] for arm in (ours, theirs)
        ),
    }
    for what, (first, second) in pairs.items():
        print(f"{what}: {statistics.median(_cpu(first) / _cpu(second) for _ in range(7)):.3f}", flush=True)


def learning_time(options: Options) -> None:
    """Learning from 2,000 episodes of PushT, without the final test. Wall time needs an idle machine."""
    task = harness.load_yardstick(options.yardstick, "pusht_task")

    def ours() -> None:
        with Player(load_task(task.__file__), "time", jobs=options.jobs, progress=False) as player:
            learn(player, episode_seeds(0, Purpose.LEARNING, 2000), None)

    for name, work in (("improve", ours), ("yardstick", partial(yardstick_reranker, options, task.episode, 2000, 0))):
        began = time.perf_counter()
        print(f"{name}: {_cpu(work):.1f} CPU s in this process, {time.perf_counter() - began:.1f} s in all", flush=True)


def _cpu(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


PARTS = {part.__name__: part for part in (pusht, tasks, few, false_gains, coverage, overhead, learning_time)}


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--test-episodes", type=int, default=200)
    parser.add_argument("--jobs", type=int, help="for learning_time; default: one for each core")
    parser.add_argument("--alone", action="store_true", help="do not train the yardstick")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
