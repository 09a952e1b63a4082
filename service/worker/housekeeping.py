"""What a worker tidies between jobs: its disk, its memory, and work that was left undone."""

import ctypes
import gc
import sys
import time
from collections.abc import Iterable

import structlog

from beds.cache import Cache
from service.catalogue import Catalogue
from service.store import board, storage
from service.store.database import Database
from service.worker.warm_grader import WarmGrader

SWEEP_SECONDS = 60

log = structlog.get_logger()


class Housekeeping:
    def __init__(self, catalogue: Catalogue, database: Database, cache: Cache, warm: WarmGrader) -> None:
        self._catalogue, self._database, self._cache, self._warm = catalogue, database, cache, warm
        self._versions: dict[str, str] = {}
        self._next_sweep = 0.0

    def do_what_is_due(self) -> None:
        self._forget_removed_beds()
        if time.monotonic() >= self._next_sweep:
            self._next_sweep = time.monotonic() + SWEEP_SECONDS
            self._sweep()

    def _forget_removed_beds(self) -> None:
        before, self._versions = self._versions, self._catalogue.added_versions()
        if before.items() - self._versions.items():
            self._warm.close()  # it holds the last bed's training set
            self._clean_disk(removed=before.keys() - self._versions.keys())

    def _sweep(self) -> None:
        self._clean_disk()
        if self._warm.grader:
            self._warm.grader.sweep()
        with self._database.writing() as session:
            board.resume_confirmations(session, self._catalogue.loadable(board.graded_beds(session)).values())
            storage.forget_deleted(session)

    def _clean_disk(self, removed: Iterable[str] = ()) -> None:
        try:
            for name in removed:
                self._cache.drop_bed(name, others=self._versions)
            self._catalogue.delete_copies_of_removed_beds()
            self._cache.drop_stale()
        except OSError as error:
            log.warning("cannot delete old files", cause=str(error))


def give_back_memory() -> None:
    """A job leaves arrays in reference cycles, and glibc keeps what each of its short-lived threads has freed."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):  # musl has none
        trim(0)
