"""The sandboxes of one open submission. Each answers a single request, and is then killed."""

import threading
from dataclasses import dataclass

from resolvent.errors import Cancelled, Rejection, WorkStopped
from sandbox.box import Reply, Sandbox
from sandbox.messages import Refused
from sandbox.meter import shortage_as_host_busy
from sandbox.open_messages import OpenRequest
from sandbox.parent import Files, Parent

BUDGET_CODES = ("time_limit", "memory_limit", "model_too_large")
# A submission can forge a refusal, so it may give only these codes, and not one such as `host_busy`.
REFUSAL_CODES = ("raised", "denied", "no_fit", "no_score", "bad_scores", "memory_limit", "model_too_large")


@dataclass
class Usage:
    """What one sandbox printed and spent, whether or not it answered."""

    log: str = ""
    seconds: float = 0.0


class OpenSandboxes:
    """Starts sandboxes that hold `files`, and keeps track of them so that they can be killed."""

    def __init__(self, parent: Parent, files: Files) -> None:
        self._parent, self._files = parent, files
        self._boxes: set[Sandbox] = set()
        self._lock = threading.Lock()
        self._closed = False

    def ask(self, request: OpenRequest, reply: type[Reply], seconds: float, usage: Usage) -> Reply:
        """Answer `request` in a new sandbox, and fill in `usage`. Any thread may call this.

        Raises `Rejection` if the submission is at fault, `SandboxError` if we are, and `Cancelled` after `close`.
        """
        box = self._start()
        try:
            answer = box.ask(request, reply, seconds)
        except WorkStopped as stopped:
            code, reason = stopped.code, stopped.reason
        else:
            if not isinstance(answer, Refused):
                return answer
            code, reason = answer.code if answer.code in REFUSAL_CODES else "bad_reply", answer.reason
        finally:
            self._end(box)
            usage.log, usage.seconds = box.log, box.seconds_used
        raise rejection(code, reason, usage.log)

    def close(self) -> None:
        """Kill every sandbox. Whoever waits for one gets `Cancelled`."""
        with self._lock:
            self._closed = True
            for box in self._boxes:
                box.interrupt()

    def _start(self) -> Sandbox:
        if self._closed:
            raise Cancelled
        with shortage_as_host_busy():
            box = Sandbox(self._parent.start(self._files))
        with self._lock:
            self._boxes.add(box)
            if self._closed:
                box.interrupt()
        return box

    def _end(self, box: Sandbox) -> None:
        with self._lock:
            self._boxes.remove(box)
        box.close()


def rejection(code: str, reason: str, log: str = "") -> Rejection:
    """Return the rejection of an open submission, at the stage that its code belongs to."""
    error = Rejection("budget" if code in BUDGET_CODES else "isolation", code, reason)
    error.log = log
    return error
