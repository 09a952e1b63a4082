"""Who is calling. With no tokens, only this machine's own user can be; from the first token on, its bearer."""

import ipaddress
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.datastructures import Headers

from resolvent.errors import Refusal
from service.settings import Settings
from service.store import tokens
from service.store.tokens import Caller
from service.web.context import Context, Service

COOKIE = "daedalus_token"
LOCAL_USER = Caller("local", operator=True)
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")

bearer = HTTPBearer(auto_error=False, description="From `daedalus token create`. Not needed until one exists")


def reachable_only_from_here(settings: Settings) -> bool:
    return settings.published_on_loopback or _is_loopback(settings.host)


async def refuse_other_sites(request: Request) -> None:
    """A page on another site may link here, but may not make the user's browser call us."""
    headers = request.headers
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if site is not None:
        is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        is_ours = site in ("same-origin", "none") or is_link
    else:  # browsers send that header only to HTTPS and to loopback
        is_ours = origin is None or origin.partition("://")[2] == headers.get("host")
    if not is_ours:
        raise Refusal(403, "cross_site", "Requests from another site's pages are refused.")


def bearer_of(context: Context, secret: str) -> Caller:
    if caller := context.read(tokens.bearer_of, secret):
        return caller
    raise Refusal(401, "bad_token", "This token is unknown here, or has been revoked. Ask the operator for one.")


def _identify(
    request: Request, context: Service, sent: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)]
) -> Caller:
    if sent is not None:
        caller = bearer_of(context, sent.credentials)
    elif reachable_only_from_here(context.settings) and not context.read(tokens.any_made):
        _refuse_outsiders(request.headers)
        caller = LOCAL_USER
    elif COOKIE in request.cookies:
        caller = bearer_of(context, request.cookies[COOKIE])
    else:
        raise Refusal(
            401,
            "no_token",
            "This server needs a token, sent as `Authorization: Bearer TOKEN`. "
            "Its operator makes one with `daedalus token create OWNER`.",
        )
    request.state.caller = caller
    return caller


def _refuse_outsiders(headers: Headers) -> None:
    """Two ways for a stranger to reach a loopback port: a name that resolves to it, and a proxy in front of it."""
    try:
        host = urlsplit(f"//{headers.get('host', '')}").hostname or ""
    except ValueError:
        host = ""
    if not _is_loopback(host) or any(name in headers for name in PROXY_HEADERS):
        raise Refusal(
            403,
            "foreign_host",
            "With no tokens, this server answers only to localhost, and not through a proxy. "
            "To open it to others, run `daedalus token create OWNER`.",
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


Who = Annotated[Caller, Depends(_identify)]
