"""Whatever goes wrong, the caller gets a code and a reason: as JSON, or in a browser, as a page."""

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from resolvent.errors import Refusal, Rejection, UnknownBed
from sandbox.meter import SHORTAGES
from service.store.database import OUTAGES, describe_outage, is_disk_full
from service.web import pages
from service.web.text import SafeJSON, escape_controls

HTTP_CODES = {404: "not_found", 405: "wrong_method", 408: "too_slow", 413: "too_large"}

log = structlog.get_logger()


def install(app: FastAPI) -> None:
    expected = (
        Refusal,
        Rejection,
        UnknownBed,
        RequestValidationError,
        HTTPException,
        ClientDisconnect,
        OSError,
        *OUTAGES,
    )
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    refusal = _as_refusal(error)
    if pages.is_for_browser(request.scope):
        response = pages.refusal(request, refusal)
    else:
        response = SafeJSON({"code": refusal.code, "reason": escape_controls(refusal.reason)}, refusal.status)
    response.headers.update(getattr(error, "headers", None) or {})
    if refusal.retry_after is not None:
        response.headers["Retry-After"] = str(refusal.retry_after)
    if refusal.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case Rejection():
            return Refusal(413 if error.code == "too_large" else 422, error.code, error.reason)
        case UnknownBed():
            return Refusal(422, "unknown_bed", str(error))
        case RequestValidationError():
            return _invalid(error)
        case HTTPException():
            return Refusal(error.status_code, HTTP_CODES.get(error.status_code, "bad_request"), error.detail)
        case ClientDisconnect():
            return Refusal(400, "bad_request", "The upload broke off.")
    if is_disk_full(error):
        log.error("the disk is full", cause=str(getattr(error, "orig", error)))
        return Refusal(507, "disk_full", "The server's disk is full, so nothing was stored. Tell its operator.")
    if isinstance(error, OUTAGES):
        log.warning("cannot use the database", cause=describe_outage(error))
        return Refusal(503, "database_down", "The database cannot be reached. Try again shortly.", retry_after=2)
    if isinstance(error, OSError):
        log.error("a request failed", exc_info=error)
        if error.errno in SHORTAGES:
            return Refusal(503, "host_busy", f"The server is short of resources ({error.strerror}).", retry_after=2)
    return Refusal(500, "server_fault", "The server failed; its log has the cause.")


def _invalid(error: RequestValidationError) -> Refusal:
    problems = error.errors()[:5]
    if tuple(problems[0]["loc"]) == ("path", "id"):
        return Refusal(404, "not_found", "There is no such id. An id is the 20 hexadecimal digits in a receipt.")
    reasons = (f"{' '.join(map(str, problem['loc'])):.80}: {problem['msg']}" for problem in problems)
    advice = " Send JSON, with Content-Type: application/json." if isinstance(error.body, bytes) else ""
    return Refusal(422, "bad_request", f"{'; '.join(reasons)}.{advice}")
