"""The public Python API of daedalus. Each name is defined in another package, and loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from daedalus._shadowing import check_packages

if TYPE_CHECKING:
    from beds.diagnosis import diagnose as diagnose
    from beds.learning.fit import fit as fit
    from beds.logs.planner_log import read_log as read_log
    from beds.scoring.evaluate import evaluate as evaluate
    from graders.closed_loop.improve import improve as improve
    from graders.closed_loop.record import record as record
    from graders.closed_loop.trial import trial as trial
    from resolvent.errors import *  # noqa: F403
    from resolvent.replay import Replay as Replay
    from resolvent.reranker import Reranker as Reranker
    from resolvent.reranker import load as load
    from service.client import Client as Client
    from service.local.grading import compare as compare
    from service.local.grading import grade as grade

_ERRORS = (
    "DaedalusError UsageError SubmissionError InternalError BadLog VoidBed UnknownBed TaskError SetupError Refusal "
    "Cancelled Rejection Diverged SandboxError HostBusy Unreachable"
)
_MODULES = {
    "grade": "service.local.grading",
    "compare": "service.local.grading",
    "diagnose": "beds.diagnosis",
    "read_log": "beds.logs.planner_log",
    "evaluate": "beds.scoring.evaluate",
    "fit": "beds.learning.fit",
    "trial": "graders.closed_loop.trial",
    "improve": "graders.closed_loop.improve",
    "record": "graders.closed_loop.record",
    "Replay": "resolvent.replay",
    "load": "resolvent.reranker",
    "Reranker": "resolvent.reranker",
    "Client": "service.client",
    **dict.fromkeys(_ERRORS.split(), "resolvent.errors"),
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'daedalus' has no attribute {name!r}")
    check_packages()
    globals()[name] = getattr(import_module(_MODULES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
