"""`grade` and `check`: grade on this machine, with no server."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from service.cli.exits import CommandError, ExitStatus, exiting
from service.cli.options import (
    AsJson,
    BedName,
    CandidatePath,
    DataFolder,
    SandboxKind,
    WeightsFile,
    read_archive,
    read_settings,
)

if TYPE_CHECKING:
    from graders.grader import Graded
    from graders.intake.source import RankerSource
    from graders.settings import GraderSettings
    from graders.verdict import StageName


def grade(
    path: CandidatePath,
    bed: BedName = None,
    sandbox: SandboxKind = None,
    seed: Annotated[str | None, Option(help="Fix the test episodes and training seeds. Default: a fresh draw.")] = None,
    save: WeightsFile = None,
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """Train and score a candidate here, and print its verdict."""
    _conclude_here(path, bed, sandbox, data, as_json, seed=seed, save=save)


def check(
    path: CandidatePath,
    bed: BedName = None,
    sandbox: SandboxKind = None,
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """Run the stages that need no training, up to `budget`."""
    _conclude_here(path, bed, sandbox, data, as_json, last_stage="budget")


def _conclude_here(
    path: Path,
    bed: str | None,
    sandbox: str | None,
    data: Path | None,
    as_json: bool,
    seed: str | None = None,
    save: Path | None = None,
    last_stage: "StageName" = "pool",
) -> None:
    from graders.intake.source import read_source
    from graders.settings import GraderSettings
    from service.cli.output import conclude, intake

    settings = read_settings(GraderSettings, sandbox=sandbox, data=data)
    with intake(path, bed, as_json):
        graded = grade_here(settings, read_source(read_archive(path)), bed, seed, last_stage)
    conclude(graded.verdict, as_json, save, graded.weights)


def grade_here(
    settings: "GraderSettings",
    candidate: "RankerSource",
    bed_name: str | None,
    seed: str | None = None,
    last_stage: "StageName" = "pool",
) -> "Graded":
    """Raises `Rejection` if the manifest names no bed of ours."""
    from graders.grader import Grader
    from resolvent.errors import Rejection, SandboxError
    from service.cli.report import doing
    from service.cli.terminal import progress

    with (
        exiting(ExitStatus.ERROR, SandboxError),
        progress("starting a sandbox") as report,
        Grader(settings, keep_warm=False) as grader,
    ):
        from beds.registry import find_bed  # slow to import, so it is done while the sandboxes warm up
        from resolvent.errors import UnknownBed

        try:
            bed = find_bed(candidate.manifest.bed if bed_name is None else bed_name, settings.data)
        except UnknownBed as error:
            if bed_name is None:
                raise Rejection("intake", "unknown_bed", str(error)) from None
            raise CommandError(ExitStatus.WRONG_CALL, str(error)) from None
        return grader.grade(
            candidate, bed, seed=seed, on_progress=lambda so_far: report(doing(so_far)), last_stage=last_stage
        )
