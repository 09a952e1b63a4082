"""`submit`: have a server grade a ranker."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from service.cli.exits import CommandError, ExitStatus
from service.cli.options import (
    DEFAULT_URL,
    AsJson,
    BedName,
    Params,
    ServerToken,
    ServerUrl,
    SubmissionPath,
    WeightsFile,
    read_archive,
    read_params,
)

if TYPE_CHECKING:
    from service.client import Client
    from service.schemas import Receipt, Submission

ARCHIVE_REFUSED = (400, 413, 422)
WRONGLY_ASKED = (401, 403, 404, 422)


def submit(
    path: SubmissionPath,
    url: ServerUrl = DEFAULT_URL,
    token: ServerToken = None,
    bed: BedName = None,
    param: Params = None,
    wait: Annotated[bool, Option(help="Wait for the verdict. With --no-wait, print only the id.")] = True,
    save: WeightsFile = None,
    as_json: AsJson = False,
) -> None:
    """Send a submission to a server, wait for its verdict, and print it."""
    from service.cli.output import conclude, intake
    from service.cli.terminal import note, progress, show_json, write

    if save and not wait:
        raise CommandError(ExitStatus.WRONG_CALL, "--save has to wait for the weights. Leave out --no-wait.")
    with connected(url, token) as client:
        with intake(path, bed, as_json), progress(f"uploading to {client.url}"):
            receipt = _upload(client, path, bed, param)
        note(f"{'Sent before, so not graded again' if receipt.repeated else 'Submitted'}: {receipt.url}")
        if not wait:
            if as_json:
                show_json(receipt.model_dump())
            else:
                write(receipt.id)
            return
        with progress("waiting for the verdict") as report:
            submission = client.wait(receipt.id, on_progress=lambda so_far: report(_doing(so_far)))
        if submission.state == "cancelled":
            raise CommandError(ExitStatus.ERROR, f"{receipt.id} was cancelled on the server. Submit it again.")
        is_scored = submission.score and (submission.ladder is None or submission.ladder.climbed)
        if save and is_scored and not submission.has_weights:
            note(f"The episodes of {submission.bed} are private, so the server gives you no weights.")
            save = None
        conclude(submission, as_json, save, client.weights(receipt.id) if save and submission.has_weights else None)


@contextmanager
def connected(url: str, token: str | None) -> Iterator["Client"]:
    """Yield a client whose errors end the command, with the exit status that suits them."""
    from service.client import Client, Refusal

    try:
        with Client(url, token) as client:
            yield client
    except Refusal as refusal:
        advice = " Give yours as DAEDALUS_TOKEN." if refusal.code == "no_token" else ""
        status = ExitStatus.WRONG_CALL if refusal.status in WRONGLY_ASKED else ExitStatus.ERROR
        raise CommandError(status, refusal.reason + advice) from None


def _upload(client: "Client", path: Path, bed: str | None, param: list[str] | None) -> "Receipt":
    """Raises `Rejection` wherever `grade` would reject at intake."""
    from resolvent.errors import Rejection
    from service.client import Refusal

    try:
        return client.submit(read_archive(path), bed, read_params(param))
    except Refusal as refusal:
        if refusal.status in ARCHIVE_REFUSED and not (bed and refusal.code == "unknown_bed"):
            raise Rejection("intake", refusal.code, refusal.reason) from None
        raise


def _doing(submission: "Submission") -> str | None:
    from service.cli.report import doing

    if submission.state == "queued":
        return "; ".join(filter(None, [f"queued, in place {submission.position}", submission.activity]))
    return doing(submission)
