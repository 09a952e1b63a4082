"""The JSON routes."""

from functools import partial
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Header, Path, Query, Request, Response

from beds.bed import Bed
from graders.summary import facts_of
from resolvent.errors import Refusal, UnknownBed
from service.schemas import (
    BedInfo,
    ComparisonJob,
    Health,
    JobId,
    Leaderboard,
    Pair,
    Problem,
    Receipt,
    Regrade,
    Submission,
    SubmissionPage,
)
from service.store import admission, board, queue, regrades, results, storage, views, workers
from service.store.tables import Job
from service.store.tokens import OWNER_PATTERN
from service.web import uploads
from service.web.access import Who
from service.web.context import Context, Service
from service.web.long_poll import LONGEST_WAIT_SECONDS

REFUSALS = {
    400: "The body cannot be read",
    401: "A token is needed, or this one is not valid",
    403: "This caller, site or host may not do this, or the owner's storage is used up",
    404: "It does not exist, or this caller may not see it",
    408: "The body came too slowly",
    409: "The job is already done",
    413: "The body is over the limit",
    422: "A parameter, the archive or its manifest is not valid",
    429: "The owner is over a rate limit or quota",
    503: "The queue is full, or the database cannot be reached",
    507: "The server's disk is full",
}
RETRY_AFTER = {"Retry-After": {"description": "Seconds until it is worth trying again", "schema": {"type": "integer"}}}
BYTES = {"schema": {"type": "string", "format": "binary"}}
FORM = {"type": "object", "required": ["file"], "properties": {"file": BYTES["schema"], "bed": {"type": "string"}}}
UPLOAD = {
    "required": True,
    "description": "A tar, tar.gz or zip archive of manifest.json and candidate.py",
    "content": {"multipart/form-data": {"schema": FORM}, "application/octet-stream": BYTES},
}

Id = Annotated[JobId, Path(description="The id in the receipt")]
BedName = Annotated[str, Path(examples=["shift"])]
Wait = Annotated[
    float,
    Query(
        ge=0,
        allow_inf_nan=False,
        description=f"Hold the request until the job ends, for this many seconds but at most {LONGEST_WAIT_SECONDS}",
    ),
]
IdempotencyKey = Annotated[
    str | None, Header(max_length=200, description="Any text. A second call with the same key and pair starts nothing")
]


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {
        status: {"model": Problem, "description": REFUSALS[status]}
        | ({"headers": RETRY_AFTER} if status in (429, 503) else {})
        for status in statuses
    }


def _download(media_type: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"description": "The file", "content": {media_type: BYTES}}} | refusals(404, 422)


router = APIRouter(responses=refusals(401, 403, 503, 507))


@router.post(
    "/submit", status_code=202, responses=refusals(400, 408, 413, 422, 429), openapi_extra={"requestBody": UPLOAD}
)
async def submit(
    request: Request,
    context: Service,
    caller: Who,
    bed: Annotated[
        str | None, Query(description="The bed to grade on, in place of the manifest's", examples=["shift"])
    ] = None,
) -> Receipt:
    """Queue a submission to be graded. If you sent the same content before, you get that submission's id."""
    id, repeated = await uploads.receive(request, context, caller, bed)
    return Receipt(id=id, url=str(request.url_for("verdict", id=id)), repeated=repeated)


@router.get("/verdict/{id}", responses=refusals(404, 422))
async def verdict(context: Service, caller: Who, id: Id, wait: Wait = 0) -> Submission:
    """Get the verdict so far, with its place in the queue or its current stage."""
    return await context.long_polls.wait(partial(context.read, views.submission, caller, id), wait)


@router.delete("/verdict/{id}", status_code=204, response_class=Response, responses=refusals(404, 422))
def delete(context: Service, caller: Who, id: Id) -> None:
    """Delete a submission for good, with its source, weights, leaderboard entries and comparisons."""
    with context.database.writing() as session:
        storage.delete_submission(session, views.own_job(session, caller, id, even_deleted=True))


@router.post("/verdict/{id}/cancel", responses=refusals(404, 409, 422))
def cancel(context: Service, caller: Who, id: Id) -> Submission:
    """Cancel a submission that is queued or running."""
    with context.database.writing() as session:
        results.cancel(session, views.own_job(session, caller, id))
    return context.read(views.submission, caller, id)


@router.get("/verdict/{id}/weights", response_class=Response, responses=_download("application/octet-stream"))
def weights(context: Service, caller: Who, id: Id) -> Response:
    """Download the trained weights, as safetensors. On a private bed, only the operator can.

    For an open submission it is the model's pickle, which runs its owner's code if it is loaded.
    """
    content = context.read(views.weights, caller, id)
    suffix = "pkl" if context.read(views.submission, caller, id).kind == "open" else "safetensors"
    return _attachment(content, f"{id}.{suffix}", "application/octet-stream")


@router.get("/verdict/{id}/source", response_class=Response, responses=_download("application/zip"))
def source(context: Service, caller: Who, id: Id) -> Response:
    """Download the manifest and source that were graded, as a zip archive."""
    job = context.read(views.own_job, caller, id)
    return _attachment(context.read(views.source, job), f"{id}.zip", "application/zip")


@router.get("/submissions", responses=refusals(404, 422))
def submissions(
    context: Service,
    caller: Who,
    bed: Annotated[str | None, Query(description="List only those on this bed", examples=["shift"])] = None,
    before: Annotated[JobId | None, Query(description="The previous page's `next`")] = None,
    limit: Annotated[int, Query(ge=1, le=200, description="The most to list")] = 50,
    owner: Annotated[
        str | None, Query(pattern=OWNER_PATTERN, description="List this owner's. Only the operator may")
    ] = None,
) -> SubmissionPage:
    """List your submissions, newest first."""
    if owner is not None and not caller.may_open(owner):
        raise _operator_only("list another's submissions")
    return context.read(
        views.page, caller, owner or caller.owner, _offered(context, bed).name if bed else None, before, limit
    )


@router.post("/compare", status_code=202, responses=refusals(400, 404, 408, 413, 422, 429))
async def compare(
    request: Request, context: Service, caller: Who, pair: Pair, idempotency_key: IdempotencyKey = None
) -> Receipt:
    """Train two of your submissions afresh, and score them on the same fresh episodes."""

    def admit() -> tuple[Job, bool]:
        with context.database.writing() as session:
            first, second = (views.own_job(session, caller, id) for id in (pair.first, pair.second))
            if first.bed != second.bed:
                reason = f"The first is on {first.bed} and the second on {second.bed}. Submit both to one bed."
                raise Refusal(422, "different_beds", reason)
            bed = context.catalogue.find(first.bed)
            if bed.fixed_exam:
                reason = f"{bed.name} has no fresh episodes, and a comparison would give its fixed test set away."
                raise Refusal(422, "fixed_test_set", reason)
            return admission.compare(session, context.settings, caller.owner, first, second, bed, idempotency_key)

    context.rate_limit.spend(caller.owner)
    job, repeated = await to_thread.run_sync(admit)
    context.wake_workers()
    return Receipt(id=job.id, url=str(request.url_for("comparison", id=job.id)), repeated=repeated)


@router.get("/comparison/{id}", responses=refusals(404, 422))
async def comparison(context: Service, caller: Who, id: Id, wait: Wait = 0) -> ComparisonJob:
    """Get a comparison so far, or with `wait`, once it has ended."""
    return await context.long_polls.wait(partial(context.read, views.comparison, caller, id), wait)


@router.post("/comparison/{id}/cancel", responses=refusals(404, 409, 422))
def cancel_comparison(context: Service, caller: Who, id: Id) -> ComparisonJob:
    """Cancel a comparison that is queued or running."""
    with context.database.writing() as session:
        results.cancel(session, views.own_job(session, caller, id, "compare"))
    return context.read(views.comparison, caller, id)


@router.get("/beds")
def beds(context: Service, caller: Who) -> list[BedInfo]:
    """List the beds that this server offers."""
    return [
        BedInfo(
            **dict(facts_of(bed)),
            reference=context.read(board.references, bed.name).get(bed.digest),
        )
        for bed in context.catalogue.beds.values()
    ]


@router.get("/leaderboard/{bed}", responses=refusals(404, 422))
def leaderboard(
    context: Service,
    caller: Who,
    bed: BedName,
    version: Annotated[
        str | None, Query(description="The digest of a version of the bed. Default: the present one")
    ] = None,
) -> Leaderboard:
    """Get each owner's best entries on one version of a bed, with its floor, ceiling and reference rankers."""
    found = _offered(context, bed)
    if version and version != found.digest and version not in context.read(board.references, found.name):
        raise Refusal(404, "not_found", f"Nothing was graded here on that version of {found.name}.")
    return context.read(board.read, found.name, version or found.digest, found.objective)


@router.post("/leaderboard/{bed}/regrade", status_code=202, responses=refusals(404, 422))
def regrade(context: Service, caller: Who, bed: BedName) -> Regrade:
    """Grade the bed's entries again, on its present version. Their verdicts do not change. Only the operator may."""
    if not caller.operator:
        raise _operator_only("have a bed graded again")
    found = _offered(context, bed)
    with context.database.writing() as session:
        queued = regrades.plan(session, found.name, found.digest)
    context.wake_workers()
    return Regrade(queued=queued)


@router.get("/healthz")
def health(context: Service) -> Health:
    """Count the workers and the unfinished jobs. This needs no token, and fails if the database is down."""
    return Health(workers=len(context.read(workers.healthy)), **context.read(queue.count_unfinished))


def _offered(context: Context, name: str) -> Bed:
    try:
        return context.catalogue.find(name)
    except UnknownBed as error:
        raise Refusal(404, "unknown_bed", str(error)) from None


def _operator_only(action: str) -> Refusal:
    return Refusal(403, "operator_only", f"Only the operator may {action}.")


def _attachment(content: bytes, name: str, media_type: str) -> Response:
    return Response(content, media_type=media_type, headers={"Content-Disposition": f'attachment; filename="{name}"'})
