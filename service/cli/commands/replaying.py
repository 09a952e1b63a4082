"""`replay`: grade a submission again with a verdict's seed, and see whether the verdict repeats."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit

from service.cli.commands.grading import grade_here
from service.cli.commands.submitting import connected
from service.cli.exits import CommandError, ExitStatus, exiting
from service.cli.options import (
    DEFAULT_URL,
    AsJson,
    DataFolder,
    SandboxKind,
    ServerToken,
    ServerUrl,
    read_archive,
    read_settings,
)

if TYPE_CHECKING:
    from rich.console import RenderableType

    from graders.verdict import Verdict

MAX_VERDICT_BYTES = 16 << 20
RESULTS = {"outcome", "stopped_at", "code", "score", "counts", "pool"}
CAUSES = {
    "candidate": "the submission's source or manifest",
    "bed": "the version of the bed",
    "grader": "the version of the grader",
    "limits": "the table of thresholds",
    "sandbox": "the kind of sandbox",
}

Differences = dict[str, dict[str, Any]]


def replay(
    verdict: Annotated[str, Argument(help="A verdict saved with --json, or a submission's id on the server.")],
    path: Annotated[
        Path | None, Argument(exists=True, help="Its folder or archive. With an id, the default is the server's copy.")
    ] = None,
    url: ServerUrl = DEFAULT_URL,
    token: ServerToken = None,
    sandbox: SandboxKind = None,
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """Grade a submission again with its verdict's seed, and compare the two verdicts.

    Exits with 0 if its figures repeat exactly, and with 1 if not.
    """
    from graders.intake.source import read_source
    from graders.settings import GraderSettings
    from graders.statistics.ladder import release
    from resolvent.errors import Rejection
    from service.cli.terminal import show, show_json

    settings = read_settings(GraderSettings, sandbox=sandbox, data=data)
    with exiting(ExitStatus.WRONG_CALL, Rejection):
        before, archive = _find(verdict, path, url, token)
        source = read_source(archive)
    if before.outcome in (None, "error") or before.provenance is None:
        raise CommandError(
            ExitStatus.WRONG_CALL, "That verdict is unfinished, or was never graded: nothing can be replayed."
        )
    graded = grade_here(settings, source.with_manifest(before.params), before.bed, before.provenance.seed)
    after = graded.verdict
    if before.ladder and before.score and graded.entry and after.outcome != "error":
        best = before.score.model_copy(update={"value": before.ladder.before})
        after = release(after, graded.entry, best, before.ladder.misses)
    if after.outcome == "error" or after.provenance is None:
        raise CommandError(ExitStatus.ERROR, f"The replay could not be graded. {after.reason}")

    results = differences(before.model_dump(include=RESULTS), after.model_dump(include=RESULTS))
    provenance = differences(before.provenance.model_dump(), after.provenance.model_dump())
    if as_json:
        replayed = after.model_dump(mode="json")
        show_json({"repeats": not results, "results": results, "provenance": provenance, "verdict": replayed})
    else:
        show(*_describe(after, results, provenance))
    raise Exit(ExitStatus.REJECTED if results else ExitStatus.OK)


def differences(before: Any, after: Any, name: str = "") -> Differences:
    """Return every value that is not exactly the same, by its dotted name."""
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return {} if before == after else {name.removeprefix("."): {"before": before, "after": after}}
    found: Differences = {}
    for key in before:
        found |= differences(before[key], after[key], f"{name}.{key}")
    return found


def _find(verdict: str, path: Path | None, url: str, token: str | None) -> tuple["Verdict", bytes]:
    """Return the verdict, and its submission's archive."""
    if re.fullmatch("[0-9a-f]{20}", verdict.strip()) and not Path(verdict).exists():
        with connected(url, token) as client:
            return client.verdict(verdict), read_archive(path) if path else client.source(verdict)
    saved = _read_verdict(Path(verdict))
    if path is None:
        raise CommandError(
            ExitStatus.WRONG_CALL, "A saved verdict holds no source. Name its folder or archive after it."
        )
    return saved, read_archive(path)


def _read_verdict(path: Path) -> "Verdict":
    from graders.verdict import Verdict

    advice = "Name a verdict saved with --json, or a submission's id, and then its folder or archive."
    try:
        with path.open("rb") as file:
            return Verdict.model_validate(json.loads(file.read(MAX_VERDICT_BYTES)))
    except OSError as error:
        raise CommandError(ExitStatus.WRONG_CALL, f"Cannot read {path}: {error.strerror}. {advice}") from None
    except (ValueError, RecursionError):
        raise CommandError(ExitStatus.WRONG_CALL, f"{path} is not a verdict's JSON. {advice}") from None


def _describe(after: "Verdict", results: Differences, provenance: Differences) -> Iterator["RenderableType"]:
    from service.cli.terminal import columns, indented, line

    def table(rows: Differences, names: dict[str, str]) -> "RenderableType":
        cells = [(names.get(name, name), _brief(pair["before"]), _brief(pair["after"])) for name, pair in rows.items()]
        return indented(columns(*cells, headings=("", "in the verdict", "in this replay")))

    yield line(after.name, "bold") + line(f" on {after.bed}")
    if results:
        yield from ("", "These results differ:", table(results, {}))
    if provenance:
        yield from ("", "These inputs of the replay differ:", table(provenance, CAUSES))
    yield ""
    if not results:
        score = f", with {after.score.objective} {after.score.value!r}" if after.score else ", with no score"
        yield line("REPEATS", "bold green") + line(f"  Every figure is exactly the same: {after.outcome}{score}.")
    elif provenance:
        yield line("DIFFERS", "bold red") + line(f"  What changed: {'; '.join(CAUSES[name] for name in provenance)}.")
    elif after.ladder and after.score and after.score.ceiling is not None:
        yield line("DIFFERS", "bold red") + line("  A server keeps a simulated bed's fixed test set to itself.")
    else:
        yield line("DIFFERS", "bold red") + line(
            "  Every digest is the same. Another processor or build of torch rounds differently; "
            "on the same machine, look for randomness in the ranker that its seed does not fix."
        )


def _brief(value: object) -> str:
    if isinstance(value, dict | list):
        return "present" if isinstance(value, dict) else f"{len(value)} entries"
    return "none" if value is None else f"{value!s:.30}"
