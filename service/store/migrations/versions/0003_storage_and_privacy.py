"""Each job's size and privacy, one turn for each owner, the Ladder's own tables, and the beds that are gone."""

import json
from importlib.metadata import entry_points

from alembic import op
from sqlalchemy import Boolean, Column, Integer, String, Table, bindparam, false, text

revision = "0003"
down_revision = "0002"

SIMULATED = {"shift", "shift-wide", "dial", "dial-cost", "torus", "chain", "push"}


def upgrade() -> None:
    for name in ("postponements", "source_bytes", "result_bytes"):
        op.add_column("job", Column(name, Integer, nullable=False, server_default="0"))
    for name in ("private_training", "private_test"):
        op.add_column("job", Column(name, Boolean, nullable=False, server_default=false()))
    op.add_column("job", Column("grader", String))
    op.add_column("presence", Column("missing_beds", String, nullable=False, server_default=""))
    op.create_table("removedbed", Column("digest", String, primary_key=True))
    bests = op.create_table(
        "ladderbest",
        Column("owner", String, primary_key=True),
        Column("bed_digest", String, primary_key=True),
        Column("learned", Boolean, primary_key=True),
        Column("bed", String, nullable=False),
        Column("score", String, nullable=False),
    )
    op.create_table(
        "laddermisses",
        Column("owner", String, primary_key=True),
        Column("bed", String, primary_key=True),
        Column("count", Integer, nullable=False),
    )
    _measure_jobs()
    _line_up_owners()
    _make_logged_beds_private()
    _copy_ladder_bests(bests)
    _count_ladder_misses()
    op.create_index("job_storage", "job", ["owner", "result_bytes", "source_bytes"])
    op.create_index("job_state", "job", ["owner", "state", "source_bytes"])
    op.create_index("job_rival", "job", ["rival"])
    op.create_index("standing_content", "standing", ["candidate", "owner"])


def _measure_jobs() -> None:
    op.execute(
        "UPDATE job SET result_bytes = COALESCE((SELECT length(content) FROM report WHERE report.job = job.id), 0)"
        " + COALESCE((SELECT length(content) FROM weights WHERE weights.job = job.id), 0)"
    )
    op.execute(
        "UPDATE job SET source_bytes ="
        " COALESCE((SELECT length(content) FROM archive WHERE archive.candidate = job.candidate), 0)"
        " WHERE kind = 'grade'"
    )


def _line_up_owners() -> None:
    connection, is_unfinished = op.get_bind(), "state IN ('queued', 'running')"
    line = connection.execute(text(f"SELECT owner, MIN(number) FROM job WHERE {is_unfinished} GROUP BY owner")).all()
    for owner, turn in line:
        change = text(f"UPDATE job SET turn = :turn WHERE owner = :owner AND {is_unfinished}")
        connection.execute(change, {"turn": turn, "owner": owner})


def _make_logged_beds_private() -> None:
    """Any bed that is not a simulated one is logged, though it may have been removed since."""
    connection = op.get_bind()
    simulated = SIMULATED | {point.name for point in entry_points(group="daedalus.beds")}
    beds = connection.execute(text("SELECT DISTINCT bed FROM job")).scalars()
    if logged := [bed for bed in beds if bed.partition(":")[0] not in simulated]:
        change = text("UPDATE job SET private_training = :yes, private_test = :yes WHERE bed IN :beds")
        connection.execute(change.bindparams(bindparam("beds", expanding=True)), {"yes": True, "beds": logged})


def _copy_ladder_bests(table: Table) -> None:
    standings = text(
        "SELECT standing.owner, standing.bed_digest, learned, job.bed, entry FROM standing"
        " JOIN job ON job.id = standing.submission WHERE confirmed ORDER BY merit"
    )
    bests = {}
    for owner, digest, learned, bed, entry in op.get_bind().execute(standings):
        if (score := json.loads(entry)["score"]).get("resolution") is not None:
            key = {"owner": owner, "bed_digest": digest, "learned": bool(learned)}
            bests[owner, digest, learned] = key | {"bed": bed, "score": json.dumps(score)}
    op.bulk_insert(table, list(bests.values()))


def _count_ladder_misses() -> None:
    count = text(
        "INSERT INTO laddermisses SELECT owner, bed, COUNT(*) FROM job JOIN report ON report.job = job.id"
        " WHERE kind = 'grade' AND outcome = 'rejected' AND content LIKE :miss GROUP BY owner, bed"
    )
    op.execute(count.bindparams(miss='%"code":"below_ladder"%'))  # in users' text, each quote is escaped
