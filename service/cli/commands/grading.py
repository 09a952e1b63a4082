"""`grade`, `check` and `compare`: grade on this machine, with no server."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

from resolvent.errors import Rejection, UnknownBed
from service.cli.exits import CommandError, ExitStatus
from service.cli.options import (
    AsJson,
    BedName,
    DataFolder,
    Params,
    SandboxKind,
    Seed,
    SubmissionPath,
    WeightsFile,
    read_settings,
    read_submission,
)
from service.cli.tables import PlotFile, TableFormat, draw_report, show_report

if TYPE_CHECKING:
    from graders.grader import Graded
    from graders.intake.source import RankerSource
    from graders.settings import GraderSettings
    from graders.verdict import StageName


def grade(
    path: SubmissionPath,
    bed: BedName = None,
    sandbox: SandboxKind = None,
    param: Params = None,
    seed: Seed = None,
    save: WeightsFile = None,
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """Train and score a submission on this machine, and print its verdict."""
    _conclude_here(path, bed, param, sandbox, data, as_json, seed=seed, save=save)


def check(
    path: SubmissionPath,
    bed: BedName = None,
    sandbox: SandboxKind = None,
    param: Params = None,
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """Check a submission quickly, with the stages that need no training."""
    _conclude_here(path, bed, param, sandbox, data, as_json, last_stage="budget")


def compare(
    paths: Annotated[list[Path], Argument(exists=True, help="Two or more submissions: folders, or archives of them.")],
    bed: BedName = None,
    sandbox: SandboxKind = None,
    param: Params = None,
    seed: Seed = None,
    table_format: TableFormat = "text",
    plot: PlotFile = None,
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """Grade several submissions on the same episodes, and print the paired gain of each pair.

    Exits with 1 if one of them is stopped before it has a score.
    """
    from beds.registry import find_bed
    from graders.grader import Grader
    from graders.settings import GraderSettings
    from service.cli.report import doing
    from service.cli.terminal import progress
    from service.local.grading import common_bed
    from service.local.results import ComparedRankers

    settings, submissions = read_settings(GraderSettings, sandbox=sandbox, data=data), []
    for path in paths:
        try:
            submissions.append(read_submission(path, param))
        except Rejection as rejection:
            raise CommandError(ExitStatus.REJECTED, f"{path}: {rejection}") from None
    chosen = find_bed(bed or common_bed(submissions), settings.data)
    with progress("starting a sandbox") as report, Grader(settings, keep_warm=False) as grader:
        ranking = grader.compare_all(submissions, chosen, seed, lambda each: report(f"{each.name}, {doing(each)}"))
    compared = ComparedRankers(**dict(ranking))
    show_report(compared, table_format, as_json)
    if any(verdict.score for verdict in ranking.verdicts):
        draw_report(compared, plot)
    if any(verdict.outcome == "error" for verdict in ranking.verdicts):
        raise Exit(ExitStatus.ERROR)
    raise Exit(ExitStatus.OK if all(verdict.score for verdict in ranking.verdicts) else ExitStatus.REJECTED)


def _conclude_here(
    path: Path,
    bed: str | None,
    param: list[str] | None,
    sandbox: str | None,
    data: Path | None,
    as_json: bool,
    seed: str | None = None,
    save: Path | None = None,
    last_stage: "StageName" = "pool",
) -> None:
    from graders.settings import GraderSettings
    from service.cli.output import conclude, intake

    settings = read_settings(GraderSettings, sandbox=sandbox, data=data)
    with intake(path, bed, as_json):
        graded = grade_here(settings, read_submission(path, param), bed, seed, last_stage)
    conclude(graded.verdict, as_json, save, graded.weights)


def grade_here(
    settings: "GraderSettings",
    submission: "RankerSource",
    bed_name: str | None,
    seed: str | None = None,
    last_stage: "StageName" = "pool",
) -> "Graded":
    """Grade with a progress display. Raises `Rejection` if the manifest names no bed of ours."""
    from graders.grader import Grader
    from service.cli.report import doing
    from service.cli.terminal import progress

    if last_stage == "budget":  # nothing is trained, so start fewer sandboxes
        settings = settings.model_copy(update={"trainers": 1})
    with progress("starting a sandbox") as report, Grader(settings, keep_warm=False) as grader:
        from beds.registry import find_bed  # slow to import, so it is done while the sandboxes warm up

        try:
            bed = find_bed(submission.manifest.bed if bed_name is None else bed_name, settings.data)
        except UnknownBed as error:
            if bed_name is None:
                raise Rejection("intake", "unknown_bed", str(error)) from None
            raise CommandError(ExitStatus.WRONG_CALL, str(error)) from None
        return grader.grade(
            submission, bed, seed=seed, on_progress=lambda so_far: report(doing(so_far)), last_stage=last_stage
        )
