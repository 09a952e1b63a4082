"""A worker's grader, which is opened and warmed before a job needs it, and opened afresh after a fault."""

import gc
import threading
from contextlib import ExitStack

import structlog

from graders.grader import Grader
from resolvent.errors import SandboxError
from sandbox.meter import shortage_as_host_busy
from service.settings import Settings
from service.store.database import OUTAGES
from service.store.results import FailedTry
from service.worker.beds import WorkerBeds
from service.worker.heartbeat import Heartbeat
from service.worker.jobs import as_failed_try

log = structlog.get_logger()


class WarmGrader:
    """`grader` is None while it is closed. If it would not open, `failure` says why, and so does the heartbeat."""

    def __init__(self, settings: Settings, beds: WorkerBeds, heartbeat: Heartbeat, stopping: threading.Event) -> None:
        self.grader: Grader | None = None
        self.failure: FailedTry | None = None
        self._settings, self._beds, self._heartbeat, self._stopping = settings, beds, heartbeat, stopping
        self._exit = ExitStack()
        self._tried = threading.Event()
        self._is_frozen = False

    def require_sandbox(self) -> None:
        """Wait for the first try at opening a grader. Raises `SandboxError` if it has failed."""
        self._tried.wait()
        if self.failure:
            raise SandboxError(self.failure.reason)

    def open(self) -> Grader | None:
        """Return the grader, opening it first if it is closed. Return None if it will not open."""
        if self.grader:
            return self.grader
        try:
            with shortage_as_host_busy(), self._heartbeat.preparing():
                self.grader = self._exit.enter_context(Grader(self._settings))
                self._tried.set()
                self.grader.sweep()
                self._warm(self.grader)
            self._heartbeat.fault = self.failure = None
        except OUTAGES:
            self._heartbeat.fault = self.failure = None  # the reference figures were not stored, and are made later
        except Exception as error:
            if self._stopping.is_set():
                return None
            self.failure = as_failed_try(error)
            if self.failure.reason != self._heartbeat.fault:
                log.error("this worker cannot grade", cause=self.failure.reason)
            self._heartbeat.fault = self.failure.reason
            self.close()
        finally:
            self._tried.set()
        return self.grader

    def close(self) -> None:
        self.grader = None
        try:
            self._exit.close()
        except Exception:
            log.exception("the grader did not close cleanly")

    def _warm(self, grader: Grader) -> None:
        if first := self._beds.first():
            grader.warm(first, report=self._heartbeat.report)
            if not self._is_frozen:  # or each full collection would walk all that is loaded, while requests wait
                gc.collect()
                gc.freeze()
                self._is_frozen = True
            self._beds.store_reference(first, grader)
