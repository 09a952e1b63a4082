"""The beds, as a worker sees them: which it can grade on, and their reference figures."""

import importlib
import math
import time
from collections.abc import Iterable

import structlog

from beds.bed import Bed
from beds.cache import Cache
from beds.task_bed import TaskBed
from graders.grader import Grader
from graders.summary import summarise
from service.catalogue import Catalogue
from service.schemas import Reference
from service.store import board
from service.store.database import OUTAGES, Database
from service.worker.heartbeat import Heartbeat

TRY_AGAIN_SECONDS = 60  # the operator may have installed what a task lacked

log = structlog.get_logger()


class WorkerBeds:
    def __init__(self, catalogue: Catalogue, database: Database, cache: Cache, heartbeat: Heartbeat) -> None:
        self._catalogue, self._database, self._cache, self._heartbeat = catalogue, database, cache, heartbeat
        self._tried_tasks: dict[str, tuple[bool, float]] = {}  # by digest: whether it played, and when to try again
        self._measured: set[str] = set()

    def usable(self, names: Iterable[str]) -> dict[str, Bed]:
        """Return those of the named beds that this machine can grade on. An operator's task is played to find out."""
        beds = self._catalogue.loadable(names)
        return {name: bed for name, bed in beds.items() if not isinstance(bed, TaskBed) or self._plays(bed)}

    def first(self) -> Bed | None:
        """Return the bed to keep warm, if this machine can grade on it."""
        bed = self._catalogue.first
        return None if isinstance(bed, TaskBed) and not self._plays(bed) else bed

    def try_tasks_again(self) -> None:
        self._tried_tasks.clear()

    def store_reference(self, bed: Bed, grader: Grader) -> None:
        """Store a bed's floor, ceiling and reference scores, once. Only a worker can, since scoring needs a sandbox."""
        if bed.digest in self._measured:
            return
        with self._heartbeat.preparing():
            figures = summarise(bed, self._cache).model_dump(include=set(Reference.model_fields))
            pool = dict(sorted(grader.pool_scores(bed).items(), key=lambda member: -board.merit(member[1])))
        with self._database.writing() as session:
            board.store_reference(session, bed.name, bed.digest, Reference(**figures, pool=pool))
        self._measured.add(bed.digest)

    def _plays(self, bed: TaskBed) -> bool:
        plays, try_again_at = self._tried_tasks.get(bed.digest, (False, -math.inf))
        if time.monotonic() >= try_again_at:
            plays = self._try_task(bed)
            self._tried_tasks[bed.digest] = plays, math.inf if plays else time.monotonic() + TRY_AGAIN_SECONDS
        return plays

    def _try_task(self, bed: TaskBed) -> bool:
        from graders.closed_loop_beds.from_task import check_playable  # here, since it imports torch

        importlib.invalidate_caches()
        try:
            with self._heartbeat.preparing():
                self._heartbeat.report(f"trying the task of {bed.name}")
                check_playable(bed, self._cache)
        except OUTAGES:
            raise
        except Exception as error:
            log.warning("this worker leaves a bed's jobs to others", bed=bed.name, cause=str(error))
            return False
        return True
