"""What every request goes through: limits on its body, protective headers, a log line and a metric."""

import asyncio
import time

import structlog
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graders.intake.archive import MAX_ARCHIVE_BYTES
from service.web.metrics import Metrics

SMALL_BODY_BYTES = 64 << 10
BODY_SECONDS = 300

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
    "Vary": "Accept",
}

log = structlog.get_logger()


class RequestMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), 500

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        try:
            return await self._app(scope, _limited(scope, receive), send_with_headers)
        finally:
            self._note(scope, status, time.perf_counter() - began)

    def _note(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "name", "other")
        is_held = b"wait=" in scope["query_string"]  # its time says nothing of ours
        self._metrics.requests.labels(f"{route}_held" if is_held else route, status).observe(seconds)
        if scope["method"] != "GET" or status >= 400:  # polling would drown the rest
            caller = scope.get("state", {}).get("caller")
            facts = {"method": scope["method"], "path": scope["path"][:200], "owner": caller and caller.owner}
            log.info("request", status=status, seconds=round(seconds, 3), **facts)


def _limited(scope: Scope, receive: Receive) -> Receive:
    """The body is counted as it streams in, whatever length was declared."""
    is_upload = scope["path"].endswith("/submit")
    limit = SMALL_BODY_BYTES + (MAX_ARCHIVE_BYTES if is_upload else 0)  # a form wraps the archive
    declared = int(Headers(scope=scope).get("content-length", 0))
    deadline, received = asyncio.get_running_loop().time() + BODY_SECONDS, 0

    async def receive_within_limits() -> Message:
        nonlocal received
        if declared <= limit:
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"The body took over the limit of {BODY_SECONDS} s to arrive.") from None
            received += len(message.get("body", b""))
            if received <= limit:
                return message
        if is_upload:
            advice = "Send only what grading needs."
            raise HTTPException(413, f"The archive is over the limit of {MAX_ARCHIVE_BYTES >> 20} MiB. {advice}")
        raise HTTPException(413, f"The body is over the limit of {SMALL_BODY_BYTES >> 10} KiB.")

    return receive_within_limits
