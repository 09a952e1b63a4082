"""Pages. A browser gets them at the API's own addresses, so a receipt's URL can be opened as well as fetched."""

from typing import Annotated, Any
from urllib.parse import quote

from anyio import to_thread
from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.datastructures import Headers
from starlette.routing import Match
from starlette.types import Scope

from beds.figures import figure
from graders.intake.archive import MAX_ARCHIVE_BYTES
from graders.verdict import ONE_PICK_AT_A_TIME
from resolvent.errors import Refusal
from resolvent.objectives import OBJECTIVES
from service.activity import Step
from service.schemas import JobId, Pair
from service.store.board import SHOWN_PER_OWNER, versions_with_entries
from service.web import access, api, drawing
from service.web.access import Who
from service.web.api import Id
from service.web.context import Service
from service.web.text import escape_controls

COOKIE_SECONDS = 30 * 24 * 3600


def is_for_browser(scope: Scope) -> bool:
    return Headers(scope=scope).get("accept", "").startswith("text/html")


class _ForBrowsers(APIRoute):
    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        is_ours = is_for_browser(scope) or self.path == "/"
        return super().matches(scope) if is_ours else (Match.NONE, {})


def _as_text(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return escape_controls(str(value).replace("\r\n", "\n")) if is_text else value


router = APIRouter(route_class=_ForBrowsers, include_in_schema=False)
templates = Environment(
    loader=PackageLoader("service.web"),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals |= {
    "figure_text": figure,
    "objectives": OBJECTIVES,
    "drawing": drawing,
    "step_of": Step.of,
    "one_pick_at_a_time": ONE_PICK_AT_A_TIME,
    "max_upload_mib": MAX_ARCHIVE_BYTES >> 20,
    "per_owner": SHOWN_PER_OWNER,
}


@router.get("/")
def home_page(request: Request, context: Service, caller: Who) -> Response:
    """Show the first leaderboard that has an entry, so that a new user's first submission does not seem lost."""
    filled = context.read(versions_with_entries)
    first = next((bed for bed in context.catalogue.beds.values() if bed.digest in filled), context.catalogue.first)
    return leaderboard_page(request, context, caller, first.name) if first else beds_page(request, context, caller)


@router.get("/leaderboard/{bed}")
def leaderboard_page(request: Request, context: Service, caller: Who, bed: str, version: str | None = None) -> Response:
    board = api.leaderboard(context, caller, bed, version)
    return _page(request, "leaderboard", board=board, beds=context.catalogue.beds)


@router.get("/beds")
def beds_page(request: Request, context: Service, caller: Who) -> Response:
    return _page(request, "beds", beds=api.beds(context, caller))


@router.get("/submit")
def upload_page(request: Request, context: Service, caller: Who) -> Response:
    return _page(request, "upload", beds=context.catalogue.beds)


@router.post("/submit")
async def upload_form(request: Request, context: Service, caller: Who, bed: str | None = None) -> Response:
    return _go_to(f"/verdict/{(await api.submit(request, context, caller, bed)).id}")


@router.get("/verdict/{id}")
async def verdict_page(request: Request, context: Service, caller: Who, id: Id, wait: api.Wait = 0) -> Response:
    verdict = await api.verdict(context, caller, id, wait)
    return _page(request, "verdict", verdict=verdict, is_own=caller.may_open(verdict.owner))


@router.post("/verdict/{id}/cancel")
def cancel_form(context: Service, caller: Who, id: Id) -> Response:
    return _go_to(f"/verdict/{api.cancel(context, caller, id).id}")


@router.post("/verdict/{id}/delete")
def delete_form(context: Service, caller: Who, id: Id) -> Response:
    api.delete(context, caller, id)
    return _go_to("/submissions")


@router.get("/submissions")
def submissions_page(request: Request, context: Service, caller: Who, before: JobId | None = None) -> Response:
    return _page(request, "submissions", page=api.submissions(context, caller, before=before))


@router.post("/compare")
async def compare_form(
    request: Request, context: Service, caller: Who, chosen: Annotated[list[JobId], Form(default_factory=list)]
) -> Response:
    if len(chosen) != 2:
        raise Refusal(422, "bad_request", f"Tick exactly two submissions to compare; you ticked {len(chosen)}.")
    receipt = await api.compare(request, context, caller, Pair(first=chosen[0], second=chosen[1]))
    return _go_to(f"/comparison/{receipt.id}")


@router.get("/comparison/{id}")
async def comparison_page(request: Request, context: Service, caller: Who, id: Id, wait: api.Wait = 0) -> Response:
    job = await api.comparison(context, caller, id, wait)
    first, second = [await api.verdict(context, caller, each) for each in (job.first, job.second)]
    return _page(request, "comparison", job=job, first=first, second=second)


@router.post("/sign-in")
async def sign_in_form(
    request: Request, context: Service, token: Annotated[str, Form()] = "", then: Annotated[str, Form()] = "/"
) -> Response:
    request.state.then = then
    await to_thread.run_sync(access.bearer_of, context, token)
    response = _go_to("/" + quote(then.lstrip("/"), safe="/:=,"))  # only ever a path on this server
    is_secure = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(access.COOKIE, token.strip(), COOKIE_SECONDS, secure=is_secure, httponly=True, samesite="lax")
    return response


@router.post("/sign-out")
def sign_out_form() -> Response:
    response = _go_to("/")
    response.delete_cookie(access.COOKIE)
    return response


def refusal(request: Request, refused: Refusal) -> Response:
    if refused.status != 401:
        return _page(request, "refusal", refused.status, refusal=refused)
    then = getattr(request.state, "then", request.scope["path"] if request.method == "GET" else "/")
    return _page(request, "sign_in", 401, refusal=refused, then=then)


def _page(request: Request, name: str, status: int = 200, **values: Any) -> Response:
    caller = getattr(request.state, "caller", None)
    signed_in = caller if caller is not access.LOCAL_USER else None
    return HTMLResponse(templates.get_template(f"{name}.html").render(values, page_name=name, user=signed_in), status)


def _go_to(path: str) -> Response:
    return RedirectResponse(path, 303)
