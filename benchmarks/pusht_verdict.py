"""A warm verdict on pusht, beside its bare training runs and episodes, and the memory that it takes."""

import argparse
import os
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from unittest.mock import patch

import psutil
import torch

from beds.cache import Cache
from beds.pusht import PushT
from benchmarks import harness
from benchmarks.serving import EXAMPLE
from graders.closed_loop_beds.labelled import labelled
from graders.closed_loop_beds.task_processes import TaskProcess
from graders.grader import Graded, Grader
from graders.intake.source import load_source
from graders.settings import GraderSettings
from graders.trained_module import load_module
from resolvent.planners import ModuleReranker
from resolvent.reranker import Reranker
from resolvent.training import train

BED, SUBMISSION = PushT(), load_source(EXAMPLE)
RESTOCKING_SECONDS = 8  # after a verdict, while the next one's sandboxes start


def bare_seconds(graded: Graded, episodes: int, cache: Cache, first_seed: int) -> tuple[float, float]:
    """Return the CPU seconds of a verdict's training runs, and of its episodes, with no sandbox and no check.

    Runs that only looked for a better schedule are not counted.
    """
    assert graded.build
    assert graded.weights
    assert graded.verdict.training
    training, schedule, recipe = labelled(BED).training_set(cache), graded.verdict.training, BED.terms.recipe
    settings = {"steps": schedule.steps, "learning_rate": schedule.learning_rate, "emphasis": recipe.emphasis}
    task, module = BED.task(cache), load_module(SUBMISSION, graded.build.spec, graded.weights).train()
    began = time.process_time()
    for seed in range(len(graded.build.seeds) + 1):  # the last stands for the run on reversed labels
        data = training.features, training.expected
        train(module, list(module.parameters()), *data, objective="cost", batch=recipe.batch, seed=seed, **settings)
    trained, count = time.process_time(), BED.terms.test_episodes
    for arm in range(episodes // count):
        for at in range(first_seed, first_seed + count, BED.batch):
            task(range(at, at + BED.batch), ModuleReranker(module.eval()) if arm else Reranker())
    return trained - began, time.process_time() - trained


def cpu_seconds() -> float:
    """Return the CPU time of this process and its descendants. A container is not among them."""
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


@contextmanager
def memory_samples() -> Iterator[list[float]]:
    samples, is_over = [0.0], threading.Event()

    def sample() -> None:
        while not is_over.wait(0.5):
            samples.append(sum(harness.megabytes([os.getpid()])))

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
    finally:
        is_over.set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sandbox", choices=("local", "docker"), default="local")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    settings, rows, ratios = GraderSettings(sandbox=options.sandbox), [], []
    with Grader(settings) as grader:
        with memory_samples() as samples:  # apart from the timings, since reading a process's memory slows it
            first = harness.seconds(lambda: grader.grade(SUBMISSION, BED))
        print(
            f"The first verdict, with any preparation: {first:.0f} s. Peak of this process and its children: ", end=""
        )
        print(f"{max(samples):,.0f} MB.", flush=True)
        for repeat in range(options.repeats):
            time.sleep(RESTOCKING_SECONDS)
            with patch.object(TaskProcess, "play", autospec=True, side_effect=TaskProcess.play) as counted:
                began, cpu_before = time.perf_counter(), cpu_seconds()
                graded = grader.grade(SUBMISSION, BED)
                wall, cpu = time.perf_counter() - began, cpu_seconds() - cpu_before
            if not graded.verdict.score:
                raise SystemExit(f"The submission got no score: {graded.verdict.reason}")
            episodes, gain = sum(len(call.args[2].seeds) for call in counted.call_args_list), graded.verdict.score.gain
            training, playing = bare_seconds(graded, episodes, Cache(settings.cache), repeat * BED.terms.test_episodes)
            bare = (training + playing) / settings.trainers
            ratios.append(wall / bare)
            figures = ((gain.high - gain.low) / 2, wall, cpu, training, playing, bare, ratios[-1])
            rows.append([f"{episodes:,}", *map(harness.figure, figures)])
    headings = ["Episodes", "Gain, ±", "Verdict, s", "Its CPU s", "Bare training, CPU s", "Bare episodes, CPU s"]
    harness.print_table([*headings, f"Bare, shared evenly by {settings.trainers} cores, s", "Ratio"], rows)
    print(
        f"In the {options.sandbox} sandbox, a warm verdict takes {statistics.median(ratios):.2f} times its bare work."
    )


if __name__ == "__main__":
    main()
