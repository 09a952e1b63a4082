"""`daedalus.grade` and `daedalus.compare`."""

import atexit
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from beds.bed import Bed
from beds.registry import find_bed
from graders.grader import Grader
from graders.intake.from_function import source_of
from graders.intake.manifest import Manifest
from graders.intake.source import RankerSource, load_source
from graders.settings import GraderSettings
from graders.verdict import refused
from resolvent.errors import Rejection, SandboxError, UsageError
from service.local.results import ComparedRankers, GradedRanker

Ranker = str | os.PathLike[str] | Callable[[dict[str, Any]], Any]
SandboxKind = Literal["local", "docker"]

_graders: dict[tuple[int, str], Grader] = {}  # by process and settings, since a fork cannot use its parent's sandboxes
_one_at_a_time = threading.Lock()


def grade(
    ranker: Ranker,
    bed: str | Bed | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    seed: str | int | None = None,
    sandbox: SandboxKind | None = None,
    data: str | os.PathLike[str] | None = None,
    **manifest: Any,
) -> GradedRanker:
    """Train and score a ranker in a sandbox, and return its verdict. Sandboxes stay warm for the next call.

    Args:
        ranker: The path of a submission's folder or archive, or a function `build(spec)` that returns a torch module.
        bed: A bed or its name, such as "shift:sigma=3". The default is the manifest's, or else "shift".
        params: JSON values that the submission reads as `spec["params"]`. They are added to the manifest's.
        seed: Fixes the test episodes and the training seeds, which are otherwise drawn afresh.
        sandbox: "local" or "docker". The default is `local` where it works.
        data: The data folder, which holds caches and logged beds. The default is DAEDALUS_DATA, or the user's own.
        manifest: Other keys of the manifest, such as `name`, `claims` or `learning_rate`.

    Returns:
        The verdict, which for a faulty ranker is `rejected`. Its `load_module()` gives the trained module.

    Raises:
        UsageError: An argument is wrong. `UnknownBed` is one kind of it.
        SandboxError: Grading failed through no fault of the ranker's.
    """
    settings = _settings(sandbox, data)
    try:
        submission = _submission(ranker, params, manifest)
    except Rejection as rejection:
        bed_name = bed.name if isinstance(bed, Bed) else bed or ""
        return GradedRanker(**dict(refused(Path(str(ranker)).name, bed_name, rejection)))
    with _warm_grader(settings) as grader:
        graded = grader.grade(submission, _bed(bed, submission, settings), None if seed is None else str(seed))
    if graded.verdict.outcome == "error":
        raise SandboxError(graded.verdict.reason)
    return GradedRanker.of(graded, ranker if callable(ranker) else submission)


def compare(
    rankers: Sequence[Ranker] | Mapping[str, Ranker],
    bed: str | Bed | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    seed: str | int | None = None,
    sandbox: SandboxKind | None = None,
    data: str | os.PathLike[str] | None = None,
) -> ComparedRankers:
    """Grade two or more rankers on the same episodes, and return their verdicts and the paired gain of each pair.

    `rankers` is a list, or a dict by name, of what `grade` takes. The other arguments and the errors are as there.
    It also raises `Rejection` if one of them cannot be read as a submission.
    """
    settings = _settings(sandbox, data)
    if isinstance(rankers, Mapping):
        submissions = [_submission(ranker, params, {"name": name}) for name, ranker in rankers.items()]
    elif isinstance(rankers, str | os.PathLike) or callable(rankers):
        raise UsageError("Give the rankers as a list, or as a dict by name.")
    else:
        submissions = [_submission(ranker, params, {}) for ranker in rankers]
    chosen = bed if isinstance(bed, Bed) else find_bed(bed or common_bed(submissions), settings.data)
    with _warm_grader(settings) as grader:
        compared = grader.compare_all(submissions, chosen, None if seed is None else str(seed))
    if failed := [verdict for verdict in compared.verdicts if verdict.outcome == "error"]:
        raise SandboxError(failed[0].reason)
    return ComparedRankers(**dict(compared))


def common_bed(submissions: Sequence[RankerSource]) -> str:
    """Return the bed that all the manifests name. Raises `UsageError` if they differ."""
    if len(beds := sorted({each.manifest.bed for each in submissions})) > 1:
        raise UsageError(f"The manifests name different beds: {', '.join(beds)}. Choose one, with `bed` or --bed.")
    return beds[0] if beds else Manifest.model_fields["bed"].default


def _submission(ranker: Ranker, params: Mapping[str, Any] | None, manifest: Mapping[str, Any]) -> RankerSource:
    if isinstance(ranker, str | os.PathLike):
        try:
            submission = load_source(Path(ranker))
        except OSError as error:
            raise UsageError(f"Cannot read the submission {ranker}: {error.strerror}.") from None
    else:
        submission = source_of(ranker)
    return submission.with_manifest(params, **manifest)


def _bed(bed: str | Bed | None, submission: RankerSource, settings: GraderSettings) -> Bed:
    return bed if isinstance(bed, Bed) else find_bed(bed or submission.manifest.bed, settings.data)


def _settings(sandbox: str | None, data: str | os.PathLike[str] | None) -> GraderSettings:
    given: dict[str, Any] = {name: value for name, value in (("sandbox", sandbox), ("data", data)) if value is not None}
    try:
        return GraderSettings(**given)
    except ValueError as error:
        raise UsageError(str(error)) from None


@contextmanager
def _warm_grader(settings: GraderSettings) -> Iterator[Grader]:
    key = (os.getpid(), settings.model_dump_json())
    with _one_at_a_time:
        if key not in _graders:
            _close_graders()
            _graders[key] = Grader(settings)
        yield _graders[key]


@atexit.register
def _close_graders() -> None:
    for key in [key for key in _graders if key[0] == os.getpid()]:
        _graders.pop(key).close()
