"""Tokens. Only a hash of each is stored; a secret has 256 random bits, so a fast hash will do."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from datetime import datetime

from sqlmodel import Session, col, select

from graders.verdict import Record
from resolvent.errors import TokenError
from service.store.database import now
from service.store.tables import Token

OWNER_PATTERN = r"^\w[\w.@+-]{0,63}$"


class TokenInfo(Record):
    id: str
    owner: str
    operator: bool
    created_at: datetime
    revoked_at: datetime | None


@dataclass(frozen=True)
class Caller:
    owner: str
    operator: bool

    def may_open(self, owner: str) -> bool:
        """Code, logs and weights are for their owner and the operator."""
        return self.operator or self.owner == owner


def create(session: Session, owner: str, operator: bool) -> str:
    if not re.fullmatch(OWNER_PATTERN, owner):
        raise TokenError(f"{owner!r:.80} cannot name an owner. Use up to 64 letters, digits and any of . _ @ + -")
    id = secrets.token_hex(4)
    secret = f"dae_{id}_{secrets.token_hex(32)}"
    session.add(Token(digest=_digest(secret), id=id, owner=owner, operator=operator, created_at=now(session)))
    return secret


def list_all(session: Session) -> list[TokenInfo]:
    return [_info(token) for token in session.exec(select(Token).order_by(col(Token.created_at)))]


def revoke(session: Session, which: str) -> list[TokenInfo]:
    """The row stays, so that revoking the last token does not open the service."""
    live = session.exec(select(Token).where(col(Token.revoked_at).is_(None)))
    named = [token for token in live if which in (token.id, token.owner) or _digest(which) == token.digest]
    if not named:
        raise TokenError("No live token has that id, owner or secret. `daedalus token list` shows them.")
    for token in named:
        token.revoked_at = now(session)
    return [_info(token) for token in named]


def bearer_of(session: Session, secret: str) -> Caller | None:
    token = session.get(Token, _digest(secret))
    return Caller(token.owner, token.operator) if token and token.revoked_at is None else None


def any_made(session: Session) -> bool:
    return session.exec(select(Token.id).limit(1)).first() is not None


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.strip().encode(errors="replace")).hexdigest()


def _info(token: Token) -> TokenInfo:
    return TokenInfo.model_validate(token, from_attributes=True)
