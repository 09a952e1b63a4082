"""The stages of a verdict, in order. To add one, write its function in a file of this folder and list it in `STAGES`.

A stage's function takes `Measurements` and `Limits`, and returns a `Finding`. It only decides, and runs nothing.
Clients import this table too, so the functions are named here and imported when they are first called.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal, get_args

if TYPE_CHECKING:
    from graders.limits import Limits
    from graders.measurements import Measurements
    from graders.verdict import Finding

# The phases of graders/pipeline.py. `Measurements` lists what each one adds.
Phase = Literal["submitted", "built", "started", "fitted", "probed", "scored", "contested"]
PHASES: tuple[Phase, ...] = get_args(Phase)
SEALED = ("ranker",)


@dataclass(frozen=True)
class Stage:
    function: str  # "file:function" within this folder; the function's name is the stage's
    after: Phase  # the last phase whose measurements it reads
    reads_test_labels: bool = False  # then, on a fixed test set, a server hides what it found
    kinds: tuple[str, ...] | None = None  # the manifest kinds that it applies to; None for all

    @property
    def name(self) -> str:
        return self.function.partition(":")[2]

    def applies_to(self, kind: str) -> bool:
        return self.kinds is None or kind in self.kinds

    def decide(self, measured: "Measurements", limits: "Limits") -> "Finding":
        if not self.applies_to(kind := measured.submission.manifest.kind):
            from graders.verdict import Finding

            return Finding.skipped(f"It does not apply to {kind} submissions.")
        return resolve_name(f"{__name__}.{self.function}")(measured, limits)


STAGES: dict[str, Stage] = {
    stage.name: stage
    for stage in (
        Stage("admission:intake", after="submitted"),
        Stage("admission:isolation", after="built"),
        Stage("admission:seal", after="built", kinds=SEALED),
        Stage("admission:budget", after="built"),
        Stage("learning:blank", after="started", kinds=SEALED),
        Stage("learning:learning", after="fitted", kinds=SEALED),
        Stage("claims:claims", after="probed", kinds=SEALED),
        Stage("integrity:order", after="scored", reads_test_labels=True),
        Stage("integrity:ceiling", after="scored", reads_test_labels=True),
        Stage("integrity:report", after="scored", reads_test_labels=True),
        Stage("performance:floor", after="scored", reads_test_labels=True),
        Stage("performance:pool", after="contested", reads_test_labels=True),
    )
}

if TYPE_CHECKING:
    StageName = str
else:
    StageName = Literal[tuple(STAGES)]  # so that the OpenAPI schema lists the names
