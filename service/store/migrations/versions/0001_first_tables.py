"""The first tables."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Integer, LargeBinary, String

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "job",
        Column("number", Integer, primary_key=True),
        Column("id", String, nullable=False, unique=True),
        Column("kind", String, nullable=False),
        Column("owner", String, nullable=False),
        Column("bed", String, nullable=False),
        Column("bed_digest", String, nullable=False),
        Column("candidate", String, nullable=False),
        Column("rival", String),
        Column("subject", String),
        Column("state", String, nullable=False),
        Column("turn", Integer, nullable=False),
        Column("attempts", Integer, nullable=False),
        Column("lease", String),
        Column("due_at", Double, nullable=False),
        Column("charged", Boolean, nullable=False),
        Column("outcome", String),
        Column("submitted_at", Double, nullable=False),
        Column("started_at", Double),
        Column("finished_at", Double),
    )
    op.create_index("job_queue", "job", ["state", "turn", "number"])
    op.create_index("job_listing", "job", ["owner", "kind", "number"])
    op.create_index("job_quota", "job", ["owner", "charged", "submitted_at"])
    op.create_index("job_content", "job", ["candidate", "owner"])
    op.create_table("report", Column("job", String, primary_key=True), Column("content", String, nullable=False))
    op.create_table("weights", Column("job", String, primary_key=True), Column("content", LargeBinary, nullable=False))
    op.create_table(
        "archive", Column("candidate", String, primary_key=True), Column("content", LargeBinary, nullable=False)
    )
    op.create_table(
        "standing",
        Column("bed_digest", String, primary_key=True),
        Column("candidate", String, primary_key=True),
        Column("owner", String, primary_key=True),
        Column("submission", String, nullable=False),
        Column("learned", Boolean, nullable=False),
        Column("merit", Double, nullable=False),
        Column("confirmed", Boolean, nullable=False),
        Column("shown", Boolean, nullable=False),
        Column("confirm_after", Double, nullable=False),
        Column("entry", String, nullable=False),
    )
    op.create_index("standing_leaders", "standing", ["bed_digest", "learned", "confirmed", "merit"])
    op.create_index("standing_owners", "standing", ["bed_digest", "learned", "owner", "merit"])
    op.create_index("standing_shown", "standing", ["shown", "bed_digest", "learned", "owner"])
    op.create_table(
        "bedversion",
        Column("digest", String, primary_key=True),
        Column("bed", String, nullable=False),
        Column("reference", String, nullable=False),
    )
    op.create_table(
        "token",
        Column("digest", String, primary_key=True),
        Column("id", String, nullable=False, unique=True),
        Column("owner", String, nullable=False),
        Column("operator", Boolean, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("revoked_at", Double),
    )
    op.create_table(
        "presence",
        Column("worker", String, primary_key=True),
        Column("host", String, nullable=False),
        Column("expires_at", Double, nullable=False),
        Column("activity", String),
        Column("fault", String),
    )
