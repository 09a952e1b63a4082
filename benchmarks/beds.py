"""By bed: the first preparation, a warm verdict on the best reference, the worker's memory, and the pool's scores."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from beds.bed import REFERENCES, Bed
from beds.registry import BEDS, find_bed
from benchmarks import harness
from graders.grader import Grader
from graders.intake.source import load_source
from graders.settings import GraderSettings
from graders.verdict import Verdict

Row = list[str]


@contextmanager
def watching_memory() -> Iterator[Callable[[], float]]:
    """Gives the peak in GB of this process and its local sandboxes, with shared pages counted once."""
    peak, done = 0.0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(1):
            peak = max(peak, sum(harness.megabytes([os.getpid()])))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: peak / 1e3
    finally:
        done.set()


def measure(bed: Bed, settings: GraderSettings) -> tuple[Row, list[Row]]:
    verdicts: list[Verdict] = []
    with watching_memory() as peak, Grader(settings) as grader:
        preparation = harness.seconds(lambda: grader.warm(bed))
        pool = grader.pool_scores(bed)
        best = max(pool, key=lambda name: pool[name].ns or 0)
        candidate = load_source(REFERENCES / best)
        grader.warm(bed)
        seconds = harness.seconds(lambda: verdicts.append(grader.grade(candidate, bed).verdict))
    verdict, fixed = verdicts[0], pool[best]
    fresh = f"{verdict.score.ns:.3f}" if verdict.score and verdict.score.ns else "none"
    costs = [bed.name, f"{preparation:.0f}", best, f"{seconds:.1f}", str(verdict.outcome), fresh, f"{peak():.2f}"]
    scores = [[bed.name, "distance", f"{fixed.floor:.4f}", "0", "", f"{fixed.floor_regret:.3f}"]]
    for name, score in pool.items():
        shares = ("" if share is None else f"{share:.3f}" for share in (score.closure, score.ns))
        scores.append(
            [bed.name, name, f"{score.value:.4f}", *shares, "" if score.regret is None else f"{score.regret:.3f}"]
        )
    top = fixed.top_name if fixed.ceiling is None else "Bayes"
    return costs, [*scores, [bed.name, top, f"{fixed.top:.4f}", "1", "1", ""]]


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--beds", nargs="+", default=list(BEDS), help="dial, dial-cost, push and pusht take minutes")
    options.add_argument("--data", type=Path, help="a data folder to keep; by default an empty one for each bed")
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for number, name in enumerate(arguments.beds):
            costs, scores = measure(find_bed(name), GraderSettings(data=arguments.data or Path(scratch, str(number))))
            columns = ["Bed", "Preparation, s", "Best reference", "Its verdict, s", "Outcome", "Fresh NS", "Peak GB"]
            harness.print_table(columns, [costs])
            harness.print_table(["Bed", "Ranker", "Score", "Closure", "NS", "Regret"], scores)


if __name__ == "__main__":
    main()
