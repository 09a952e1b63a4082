"""Every error that daedalus raises, in one tree that is split by whose fault it is.

DaedalusError
├── UsageError         the caller's: BadLog, VoidBed, UnknownBed, TaskError, SetupError, TokenError, Refusal
├── SubmissionError    the ranker's: Rejection, WorkStopped, BadGraph, Diverged
├── InternalError      ours, or the machine's: SandboxError, HostBusy, Unreachable
└── Cancelled          nobody's
"""


class DaedalusError(Exception):
    """The base of all our errors. The message gives the cause and, where there is one, the remedy."""


class UsageError(DaedalusError, ValueError):
    """The caller asked for something that cannot be done, or gave input that cannot be used."""


class SubmissionError(DaedalusError):
    """The ranker that is being graded or trained is at fault."""


class InternalError(DaedalusError):
    """daedalus, or the machine that it runs on, is at fault. The same call may work when it is tried again."""


class BadLog(UsageError):
    """Logged episodes cannot be used. The message names the array at fault."""


class VoidBed(BadLog):
    """A score on a bed made from this log would show nothing about a ranker. `code` names the flaw."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(f"This bed would be void. {reason}")
        self.code = code


class UnknownBed(UsageError):
    """The name is not a bed's, or its settings are wrong."""


class TaskError(UsageError):
    """A user's task could not play an episode. The message gives the seed."""


class SetupError(UsageError):
    """daedalus cannot run with its present settings or installation."""


class TokenError(UsageError):
    """The owner's name is not allowed, or there is no such token."""


class Refusal(UsageError):
    """The server will not do what was asked. The client raises it again, with the HTTP `status` and a stable `code`."""

    def __init__(self, status: int, code: str, reason: str, retry_after: int | None = None) -> None:
        super().__init__(reason)
        self.status, self.code, self.reason, self.retry_after = status, code, reason, retry_after


class Cancelled(DaedalusError):
    """The caller cancelled the job, or closed its sandbox, before the work was done. Nobody is at fault."""


class Rejection(SubmissionError):
    """The submission cannot be graded further. `stage` is the stage whose rule it broke, and `code` names the rule.

    `data_free` says that the submission had seen no episode, so that `reason` can give none away.
    """

    log = ""  # what an open submission printed in the sandbox where it failed

    def __init__(self, stage: str, code: str, reason: str, data_free: bool = False) -> None:
        super().__init__(reason)
        self.stage, self.code, self.reason, self.data_free = stage, code, reason, data_free


class WorkStopped(SubmissionError):
    """The work in a sandbox passed a limit, crashed, or sent a reply that cannot be read."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code, self.reason = code, reason


class BadGraph(SubmissionError):
    """The graph that left a sandbox is malformed, or uses an operation that is not allowed."""


class Diverged(SubmissionError, ArithmeticError):
    """Too many training steps gave a loss or a gradient that was not finite."""


class SandboxError(InternalError):
    """A sandbox could not start, or was taken away while it worked."""


class HostBusy(SandboxError):
    """The machine was paused, or had no time or file descriptors to spare. Trying again costs the submitter nothing."""


class Unreachable(InternalError, ConnectionError):
    """No daedalus server answered."""
