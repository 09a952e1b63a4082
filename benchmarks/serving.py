"""A real service to measure."""

import json
import multiprocessing
import random
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from sqlalchemy import insert

from graders.verdict import Verdict
from service.client import Client, Unreachable
from service.schemas import Submission
from service.server import serve
from service.settings import Settings
from service.store import board, queue
from service.store.database import Database
from service.store.tables import Job, Report, Standing
from service.worker import work

SPAWN = multiprocessing.get_context("spawn")
EXAMPLE = Path(__file__).parent.parent / "examples" / "deepsets"
BATCH = 5000


@contextmanager
def running_service(
    database_url: str | None = None, broker_url: str | None = None, workers: int = 1
) -> Iterator[tuple[Settings, str, list[int]]]:
    """Its settings, URL and process ids. It has a data folder of its own, and shares the usual cache."""
    with ExitStack() as stack:
        data = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        Settings().cache.mkdir(parents=True, exist_ok=True)
        (data / "cache").symlink_to(Settings().cache.absolute())
        host, port = free_address()
        settings = Settings(data=data, database_url=database_url, broker_url=broker_url, host=host, port=port)
        processes = []
        for role in (serve, *[work] * workers) if broker_url else (serve,):
            process = SPAWN.Process(target=role, args=(settings,))
            process.start()
            stack.callback(process.join)
            stack.callback(process.terminate)
            processes.append(process)
        url = f"http://{host}:{port}"
        while not _has_worker(url):
            if not all(process.is_alive() for process in processes):
                raise SystemExit("The service did not start.")
            time.sleep(0.5)
        yield settings, url, [process.pid for process in processes]


def free_address() -> tuple[str, int]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()


def variants(folder: Path, example: Path = EXAMPLE) -> Iterator[Path]:
    """Yield `folder`, holding the example under a new name each time, or the server would repeat its first verdict."""
    shutil.copytree(example, folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    for number in count():
        (folder / "manifest.json").write_text(json.dumps(manifest | {"name": f"{folder.name}-{number}"}))
        yield folder


def fill_store(settings: Settings, real: Submission, total: int, owners: list[str]) -> list[str]:
    """Every copy is an entry, which is the hardest case for the leaderboard. None of them would lead."""
    verdict, moment = Verdict.model_validate(real.model_dump()), time.time()
    job = Job(**real.model_dump(include={"id", "owner", "bed", "state", "outcome"}), kind="grade", candidate="")
    job.bed_digest, job.submitted_at, job.finished_at = real.provenance.bed, moment, moment
    job_row, report = job.model_dump(exclude={"number"}), verdict.model_dump_json()
    standing = board.standing_for(job, verdict, False, moment).model_dump()
    entry, ids = json.loads(standing["entry"]), [queue.new_id() for _ in range(total)]
    with Database(settings) as database:
        for start in range(0, total, BATCH):
            rows: dict[type, list[dict]] = {Job: [], Report: [], Standing: []}
            for id in ids[start : start + BATCH]:
                own, closure = {"id": id, "owner": random.choice(owners)}, random.uniform(0.1, 0.9)
                shown = json.dumps(entry | own | {"score": entry["score"] | {"closure": closure}})
                keys = {"owner": own["owner"], "candidate": id}
                rows[Job].append(job_row | keys | {"id": id})
                rows[Report].append({"job": id, "content": report})
                rows[Standing].append(standing | keys | {"submission": id, "merit": closure, "entry": shown})
            with database.writing() as session:
                for table, batch in rows.items():
                    session.connection().execute(insert(table), batch)
        with database.writing() as session:
            for owner in owners:
                board.choose_shown(session, real.provenance.bed, real.board, owner)
    return ids


def _has_worker(url: str) -> bool:
    with suppress(Unreachable):
        return Client(url).health().workers > 0
    return False
