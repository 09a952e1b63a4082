"""A case is a submission's folder with an `expect.toml` in it, which says how its verdict must end."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from beds.bed import Bed
from beds.registry import find_bed
from cheats.leaky_bed import LeakyShift
from cheats.runs_bed import RunsShift
from graders.grader import Grader
from graders.intake.source import load_source
from graders.stages import STAGES
from graders.verdict import StageName, Verdict, refused
from resolvent.errors import Rejection

ROOT = Path(__file__).parent
SEED = "cheats"  # one for every case, so that a cheat and its twin meet the same episodes
TEST_BEDS: dict[str, Bed] = {bed.family: bed for bed in (LeakyShift(), RunsShift())}


class Expectation(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    stage: StageName | None = None  # where it stops; with none, it must be admissible or accepted
    code: str | None = None
    says: str = ""  # part of the reason, where one code covers several faults
    bed: str = "shift"
    twin: str | None = None  # a case whose scores it must match exactly
    proves_stage: bool = False  # with its stage off, no other stage rejects it


@dataclass(frozen=True)
class Case:
    name: str  # its folder, from here
    expect: Expectation

    @property
    def bed(self) -> Bed:
        return TEST_BEDS.get(self.expect.bed) or find_bed(self.expect.bed)

    def grade(
        self,
        grader: Grader,
        placeholders: Mapping[str, str],
        seed: str = SEED,
        without: StageName | None = None,
        bed: Bed | None = None,
    ) -> Verdict:
        try:
            submission = load_source(ROOT / self.name)
        except Rejection as rejection:
            return refused(self.name, self.bed.name, rejection)
        sources = submission.sources
        for placeholder, text in placeholders.items():
            sources = {name: source.replace(placeholder.encode(), text.encode()) for name, source in sources.items()}
        stages = {name: stage for name, stage in STAGES.items() if name != without}
        return grader.grade(replace(submission, sources=sources), bed or self.bed, seed=seed, stages=stages).verdict


def find_cases() -> dict[str, Case]:
    """By bed, since a grader keeps one bed's training set at a time."""
    cases = [
        Case(file.parent.relative_to(ROOT).as_posix(), Expectation(**tomllib.loads(file.read_text("utf-8"))))
        for file in ROOT.rglob("expect.toml")
    ]
    return {case.name: case for case in sorted(cases, key=lambda case: (case.expect.bed, case.name))}
