"""A third board, for open submissions: the flag `learned` becomes the board's name."""

from alembic import op
from sqlalchemy import Column, String

revision = "0004"
down_revision = "0003"

BOARD = "CASE WHEN learned THEN 'learned' ELSE 'rules' END"
INDEXES = {
    "standing_leaders": ["bed_digest", "board", "confirmed", "merit"],
    "standing_owners": ["bed_digest", "board", "owner", "merit"],
    "standing_shown": ["shown", "bed_digest", "board", "owner"],
}


def upgrade() -> None:
    op.add_column("standing", Column("board", String, nullable=False, server_default="learned"))
    op.execute(f"UPDATE standing SET board = {BOARD}")
    for name, columns in INDEXES.items():
        op.drop_index(name, "standing")
        op.create_index(name, "standing", columns)
    with op.batch_alter_table("standing") as standing:
        standing.drop_column("learned")

    # The flag is part of this table's key, which SQLite cannot change in place.
    op.execute(f"CREATE TABLE oldbest AS SELECT owner, bed_digest, {BOARD} AS board, bed, score FROM ladderbest")
    op.drop_table("ladderbest")
    op.create_table(
        "ladderbest",
        *(Column(name, String, primary_key=True) for name in ("owner", "bed_digest", "board")),
        *(Column(name, String, nullable=False) for name in ("bed", "score")),
    )
    op.execute("INSERT INTO ladderbest SELECT * FROM oldbest")
    op.drop_table("oldbest")
