"""Each bed's posterior beside the yardstick's: speed, error, and working memory at ten times the episodes."""

import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np
import torch

from beds.dial import Dial, Problems
from beds.shift import Shift
from beds.torus import Torus
from benchmarks import harness

SHIFT_DRAWS = 128  # the fewest that are as exact as the yardstick's 1,024
Works = tuple[Callable[[], np.ndarray], Callable[[], np.ndarray]]


@dataclass(frozen=True)
class Contest:
    """`prepare(n)` gives our work and the yardstick's on the same n episodes."""

    name: str
    prepare: Callable[[int], Works]
    episodes: int  # for both, to compare errors
    our_episodes: int  # ours is timed on more, set-up included


def contests(plain: ModuleType, rng: np.random.Generator) -> Iterator[Contest]:
    def shift(count: int) -> Works:
        predicted, _ = plain.shift_episodes(count, 1.5, rng)
        single = predicted.astype(np.float32)
        return lambda: Shift().posterior(single, rng, SHIFT_DRAWS), lambda: plain.shift_posterior(predicted, 1.5, rng)

    def dial(count: int, bed: Dial) -> Works:
        problems, generator = Problems.draw(count, rng), torch.Generator().manual_seed(0)
        given = [*map(torch.from_numpy, vars(problems).values()), bed.sigma, bed.share, plain.dial_world(), generator]
        return lambda: bed.posterior(problems, rng), lambda: plain.dial_posterior(*given)

    def torus(count: int, bed: Torus) -> Works:
        starts = plain.torus_episodes(count, rng)
        return lambda: bed.posterior(starts, rng), lambda: plain.torus_posterior(starts, bed.lead, rng)

    yield Contest("shift", shift, 8192, 8192)
    for bed in (Dial(), Dial(share=0.9), Dial(share=0.75), Dial(share=0)):
        yield Contest(bed.name, lambda count, bed=bed: dial(count, bed), 48, 256)
    for torus_bed in (Torus(lead=12), Torus(), Torus(lead=32)):
        yield Contest(torus_bed.name, lambda count, bed=torus_bed: torus(count, bed), 1000, 8192)


def twice(work: Callable[[], np.ndarray]) -> tuple[np.ndarray, float, float]:
    """The mean of two runs, the RMS error of one, and the faster one's seconds."""
    results: list[np.ndarray] = []
    seconds = min(harness.seconds(lambda: results.append(work())) for _ in range(2))
    return np.mean(results, 0), rms(results[0] - results[1]) / 2**0.5, seconds


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def working_megabytes(work: Callable[[], np.ndarray]) -> float:
    """The peak, less what is returned."""
    tracemalloc.start()
    _kept = work()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return (peak - kept) / 1e6


def timings(yardstick: Path) -> Iterator[harness.Timing]:
    for contest in contests(harness.load_yardstick(yardstick, "plain_beds"), np.random.default_rng(0)):
        if contest.name in ("shift", "dial", "dial:share=0.75", "torus"):
            theirs = twice(contest.prepare(contest.episodes)[1])[2] / contest.episodes
            for count in (contest.our_episodes, 10 * contest.our_episodes):
                ours = twice(contest.prepare(count)[0])[2] / count
                yield harness.Timing(f"Posterior of `{contest.name}`, each of {count:,}", ours, "The plain one", theirs)


def measure(contest: Contest) -> list[str]:
    ours, theirs = contest.prepare(contest.episodes)
    (our_mean, our_error, _), (their_mean, their_error, their_seconds) = twice(ours), twice(theirs)
    few, many = (contest.prepare(count)[0] for count in (contest.our_episodes, 10 * contest.our_episodes))
    noise = ((our_error**2 + their_error**2) / 2) ** 0.5
    return [
        contest.name,
        f"{their_seconds / contest.episodes / (twice(few)[2] / contest.our_episodes):.0f}",
        f"{our_error:.4f}",
        f"{their_error:.4f}",
        f"{rms(our_mean - their_mean) / noise:.2f}",
        f"{working_megabytes(few):.1f}, {working_megabytes(many):.1f}",
    ]


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--beds", nargs="+", default=["shift", "dial", "torus"], choices=["shift", "dial", "torus"])
    arguments = options.parse_args()
    plain = harness.load_yardstick(arguments.yardstick, "plain_beds")
    chosen = [each for each in contests(plain, np.random.default_rng(0)) if each.name.split(":")[0] in arguments.beds]
    columns = ["Bed", "Times faster", "RMS error", "Yardstick's", "Disagreement"]
    harness.print_table([*columns, "MB at 1× and 10×"], map(measure, chosen))
    print("Disagreement is the RMS difference between the two, over what noise alone gives: 1 means no bias.")


if __name__ == "__main__":
    main()
