"""The JSON routes."""

from functools import partial
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Path, Query, Request, Response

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
from service.store import admission, board, queue, regrades, results, views, workers
from service.store.tokens import OWNER_PATTERN
from service.web import uploads
from service.web.access import Who
from service.web.context import Context, Service
from service.web.long_poll import LONGEST_WAIT_SECONDS

REFUSALS = {
    400: "The body cannot be read",
    401: "A token is needed, or this one is not valid",
    403: "Not for this caller, site or host",
    404: "There is no such thing that this caller may see",
    408: "The body came too slowly",
    409: "It is already done",
    413: "The body is over the limit",
    422: "A parameter, the archive or its manifest is not right",
    429: "Over the owner's rate limit or quota",
    503: "The queue is full, or the database cannot be reached",
}
RETRY_AFTER = {"Retry-After": {"description": "Seconds until it is worth trying again", "schema": {"type": "integer"}}}
BYTES = {"schema": {"type": "string", "format": "binary"}}
FORM = {"type": "object", "required": ["file"], "properties": {"file": BYTES["schema"], "bed": {"type": "string"}}}
UPLOAD = {
    "required": True,
    "description": "A tar, tar.gz or zip archive of manifest.json and candidate.py",
    "content": {"multipart/form-data": {"schema": FORM}, "application/octet-stream": BYTES},
}

Id = Annotated[JobId, Path(description="From the receipt")]
BedName = Annotated[str, Path(examples=["shift"])]
Wait = Annotated[
    float,
    Query(ge=0, allow_inf_nan=False, description=f"Seconds to wait for its end; at most {LONGEST_WAIT_SECONDS} are"),
]


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {
        status: {"model": Problem, "description": REFUSALS[status]}
        | ({"headers": RETRY_AFTER} if status in (429, 503) else {})
        for status in statuses
    }


def _download(media_type: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"description": "The file", "content": {media_type: BYTES}}} | refusals(404, 422)


router = APIRouter(responses=refusals(401, 403, 503))


@router.post(
    "/submit", status_code=202, responses=refusals(400, 408, 413, 422, 429), openapi_extra={"requestBody": UPLOAD}
)
async def submit(
    request: Request,
    context: Service,
    caller: Who,
    bed: Annotated[str | None, Query(description="Overrides the manifest", examples=["shift"])] = None,
) -> Receipt:
    """Queue a candidate. The same content from the same owner on the same version of a bed is the same submission."""
    id, repeated = await uploads.receive(request, context, caller, bed)
    return Receipt(id=id, url=str(request.url_for("verdict", id=id)), repeated=repeated)


@router.get("/verdict/{id}", responses=refusals(404, 422))
async def verdict(context: Service, caller: Who, id: Id, wait: Wait = 0) -> Submission:
    """The verdict so far, with its place in the queue or its current stage."""
    return await context.watcher.wait(partial(context.read, views.submission, caller, id), wait)


@router.post("/verdict/{id}/cancel", responses=refusals(404, 409, 422))
def cancel(context: Service, caller: Who, id: Id) -> Submission:
    """Cancel a submission that is queued or running."""
    with context.database.writing() as session:
        results.cancel(session, views.own_job(session, caller, id))
    return context.read(views.submission, caller, id)


@router.get("/verdict/{id}/weights", response_class=Response, responses=_download("application/octet-stream"))
def weights(context: Service, caller: Who, id: Id) -> Response:
    """The trained weights, as safetensors that load into the author's own module."""
    return _attachment(context.read(views.weights, caller, id), f"{id}.safetensors", "application/octet-stream")


@router.get("/verdict/{id}/source", response_class=Response, responses=_download("application/zip"))
def source(context: Service, caller: Who, id: Id) -> Response:
    """The manifest and source that were graded."""
    job = context.read(views.own_job, caller, id)
    return _attachment(context.read(views.archive, job.candidate), f"{id}.zip", "application/zip")


@router.get("/submissions", responses=refusals(404, 422))
def submissions(
    context: Service,
    caller: Who,
    bed: Annotated[str | None, Query(description="Only those on this bed", examples=["shift"])] = None,
    before: Annotated[JobId | None, Query(description="The last page's `next`")] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    owner: Annotated[str | None, Query(pattern=OWNER_PATTERN, description="For the operator: whose")] = None,
) -> SubmissionPage:
    """Your submissions, newest first."""
    if owner is not None and not caller.may_open(owner):
        raise _operator_only("list another's submissions")
    return context.read(views.page, owner or caller.owner, _offered(context, bed).name if bed else None, before, limit)


@router.post("/compare", status_code=202, responses=refusals(400, 404, 408, 413, 422, 429))
async def compare(request: Request, context: Service, caller: Who, pair: Pair) -> Receipt:
    """Train two of your submissions afresh, and score them on the same fresh episodes."""

    def admit() -> str:
        with context.database.writing() as session:
            first, second = (views.own_job(session, caller, id) for id in (pair.first, pair.second))
            if first.bed != second.bed:
                reason = f"The first is on {first.bed} and the second on {second.bed}. Submit both to one bed."
                raise Refusal(422, "different_beds", reason)
            bed = context.catalogue.find(first.bed)
            if bed.fixed_exam:
                reason = f"{bed.name} has no fresh episodes, and a comparison would give its fixed test set away."
                raise Refusal(422, "fixed_test_set", reason)
            return admission.compare(session, context.settings, caller.owner, first, second, bed).id

    context.rate_limit.spend(caller.owner)
    id = await to_thread.run_sync(admit)
    context.wake_workers()
    return Receipt(id=id, url=str(request.url_for("comparison", id=id)))


@router.get("/comparison/{id}", responses=refusals(404, 422))
async def comparison(context: Service, caller: Who, id: Id, wait: Wait = 0) -> ComparisonJob:
    """A comparison so far."""
    return await context.watcher.wait(partial(context.read, views.comparison, caller, id), wait)


@router.post("/comparison/{id}/cancel", responses=refusals(404, 409, 422))
def cancel_comparison(context: Service, caller: Who, id: Id) -> ComparisonJob:
    """Cancel a comparison that is queued or running."""
    with context.database.writing() as session:
        results.cancel(session, views.own_job(session, caller, id, "compare"))
    return context.read(views.comparison, caller, id)


@router.get("/beds")
def beds(context: Service, caller: Who) -> list[BedInfo]:
    """The beds that this server offers."""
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
    version: Annotated[str | None, Query(description="An earlier digest of the bed. Default: the present one")] = None,
) -> Leaderboard:
    """Each owner's best entries on one version of a bed, with its floor, ceiling and pool."""
    found = _offered(context, bed)
    if version and version != found.digest and version not in context.read(board.references, found.name):
        raise Refusal(404, "not_found", f"Nothing was graded here on that version of {found.name}.")
    return context.read(board.read, found.name, version or found.digest, found.objective)


@router.post("/leaderboard/{bed}/regrade", status_code=202, responses=refusals(404, 422))
def regrade(context: Service, caller: Who, bed: BedName) -> Regrade:
    """For the operator: grade the bed's entries again, on its present version. Their verdicts stay as they are."""
    if not caller.operator:
        raise _operator_only("have a bed graded again")
    found = _offered(context, bed)
    with context.database.writing() as session:
        queued = regrades.plan(session, found.name, found.digest)
    context.wake_workers()
    return Regrade(queued=queued)


@router.get("/healthz")
def health(context: Service) -> Health:
    """200 while the database answers. It needs no token."""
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
