"""The host's own work in a verdict, at a usual size and at ten times that: intake, and the stages that read labels.

Times are CPU time. Work that grows no faster than its input has a ratio of at most 10.
"""

import io
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from beds.bed import Bed, Exam
from beds.cache import Cache
from beds.shift import Shift
from benchmarks import harness
from benchmarks.log_error_rates import bed_of
from benchmarks.log_kinds import KINDS
from graders.execution.references import CONTROL
from graders.intake.manifest import Manifest
from graders.intake.source import RankerSource, load_source, read_source
from graders.limits import LIMITS
from graders.measurements import Measurements
from graders.stages import STAGES
from graders.statistics import ladder
from graders.statistics.baselines import Baselines

Work = Callable[[], object]


def cpu_seconds(work: Work) -> float:
    def once() -> float:
        began = time.process_time()
        work()
        return time.process_time() - began

    return min(once() for _ in range(3))


def submission(folder: Path, files: int, megabytes: int) -> Path:
    """Write an open submission of small modules and one file of weights, and return its folder."""
    for number in range(files):
        (package := folder / "package" / str(number // 20)).mkdir(parents=True, exist_ok=True)
        (package / f"{number}.py").write_text(f"value = {number}\n" * 100)
    (folder / "manifest.json").write_text('{"name": "x", "kind": "open"}')
    (folder / "candidate.py").touch()
    (folder / "weights").write_bytes(np.random.default_rng(0).bytes(megabytes << 20))
    return folder


def intake(folder: Path) -> Iterator[tuple[str, Work, Work]]:
    """Yield our reading of each form, and the standard library's reading of the same bytes, which checks nothing."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    zipped, tarred = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as one, tarfile.open(fileobj=tarred, mode="w:gz", compresslevel=1) as other:
        for path in files:
            one.write(path, path.relative_to(folder))
            other.add(path, path.relative_to(folder))

    def plain_zip() -> object:
        with zipfile.ZipFile(zipped) as archive:
            return [archive.read(name) for name in archive.namelist()]

    def plain_tar() -> object:
        with tarfile.open(fileobj=io.BytesIO(tarred.getvalue())) as archive:
            return [archive.extractfile(member).read() for member in archive]

    def plain_folder() -> object:
        return [path.read_bytes() for path in folder.rglob("*") if path.is_file()]

    yield "a folder", partial(load_source, folder), plain_folder
    yield "a zip", partial(read_source, zipped.getvalue()), plain_zip
    yield "a tar.gz", partial(read_source, tarred.getvalue()), plain_tar


def judge(bed: Bed, exam: Exam, scores: np.ndarray) -> None:
    """Do all that the host does with a good ranker's `scores` [seeds, N, K] and the test labels."""
    measured = Measurements(RankerSource(Manifest(name="x", reported={bed.objective: 0.3}), {}), bed, STAGES)
    measured.baselines = baselines = Baselines(bed, exam, LIMITS)
    measured.scores = measured.scores_in_planner_order = scores
    measured.values, measured.references = baselines.value(scores), {CONTROL: baselines.floor[None]}
    for name in ("order", "ceiling", "report", "floor"):
        STAGES[name].decide(measured, LIMITS)
    measured.score()
    measured.pool_gains()
    if bed.fixed_exam:
        ladder.Entry(ladder.Scale.of(baselines), baselines.gain(scores))


def judging(scale: int, rng: np.random.Generator) -> Iterator[tuple[str, Work]]:
    logged = bed_of(KINDS["plain"].draw(rng))
    for name, bed, exam in (
        ("shift", Shift(), Shift().draw_exam(8192 * scale, rng, Cache(Path()))),
        ("a log", logged.bed, log_exam(2000 * scale, 63, len(logged.bed.features), rng)),
    ):
        scores = exam.expected + exam.expected.std() / 10 * rng.standard_normal((4, *exam.expected.shape), np.float32)
        yield f"Judging {name}, {len(exam.features):,} × {exam.features.shape[1]}", partial(judge, bed, exam, scores)


def log_exam(episodes: int, candidates: int, features: int, rng: np.random.Generator) -> Exam:
    """Grouped episodes whose costs have a long tail."""
    cost = rng.lognormal(size=(episodes, candidates)).astype(np.float32)
    return Exam(
        features=rng.standard_normal((episodes, candidates, features), np.float32),
        expected=-cost,
        realised=-cost,
        cost=cost,
        bayes_pick=cost.argmin(1),
        mask=np.ones(cost.shape, bool),
        group=np.arange(episodes) // 10,
    )


def timings(yardstick: Path | None = None) -> Iterator[harness.Timing]:
    for files, megabytes in ((400, 4), (4000, 40)):
        with tempfile.TemporaryDirectory() as folder:
            for form, ours, plain in intake(submission(Path(folder), files, megabytes)):
                what = f"Intake of {form}, {files:,} files and {megabytes} MiB"
                yield harness.Timing(what, cpu_seconds(ours), "Reading it unchecked", cpu_seconds(plain))
    rng = np.random.default_rng(0)
    for (_, usual), (what, large) in zip(judging(1, rng), judging(10, rng), strict=True):
        yield harness.Timing(what, cpu_seconds(large), "A tenth of the episodes", cpu_seconds(usual))


if __name__ == "__main__":
    harness.print_timings(timings())
