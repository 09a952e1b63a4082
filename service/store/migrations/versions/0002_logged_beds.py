"""Beds made from logged episodes, and the secret behind a simulated bed's fixed test set."""

import secrets

from alembic import op
from sqlalchemy import Column, Integer, LargeBinary, String

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table("bedcard", Column("name", String, primary_key=True), Column("card", String, nullable=False))
    op.create_table(
        "bedpart",
        Column("name", String, primary_key=True),
        Column("digest", String, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("content", LargeBinary, nullable=False),
    )
    secret = op.create_table(
        "secret", Column("name", String, primary_key=True), Column("value", String, nullable=False)
    )
    op.bulk_insert(secret, [{"name": "exam_seed", "value": secrets.token_hex(16)}])
