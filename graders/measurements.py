"""What the pipeline has measured of one submission, for the stages to decide on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from beds.bed import Bed
from beds.figures import Interval
from beds.intervals import Estimate, paired_difference
from graders.closed_loop_beds.baselines import ClosedLoopBaselines
from graders.closed_loop_beds.labelled import LabelledBed
from graders.execution.trainer import Build, Fitted
from graders.intake.source import RankerSource
from graders.stages import Stage
from graders.statistics.baselines import Baselines
from graders.verdict import PairedEpisode, Score


@dataclass(frozen=True)
class ClaimFailure:
    """The first probe that a graph did not pass."""

    code: str
    claim: str | None  # None for the test that episodes are scored apart
    found: str  # what the probe saw


@dataclass
class Measurements:
    """The fields are grouped by the phase that sets them. A stage may read those up to the phase that it runs after.

    A *value* is higher-is-better under every objective. Arrays of values have one column for each test episode, or for
    each group where episodes are grouped.
    """

    # submitted
    submission: RankerSource
    bed: Bed
    stages: Mapping[str, Stage]  # those that this verdict runs

    # built
    build: Build = field(init=False)

    # started
    baselines: Baselines = field(init=False)  # the test episodes, with their floor and ceiling
    closed_loop: ClosedLoopBaselines | None = None  # on a closed-loop bed, `values` are measured against this instead
    open_gap: float | None = None  # from the best rule that the features give away to the ceiling; None if no gap
    untrained_gain: Estimate = field(init=False)  # over that rule, on training episodes

    # fitted
    fitted: Fitted = field(init=False)
    reversed_gain: Estimate | None = None  # the same after training on reversed labels; None if that broke down

    # probed
    scores: np.ndarray = field(init=False)  # [seeds, N, K], with the candidates shown in a random order
    scores_in_planner_order: np.ndarray = field(init=False)  # [seeds, N, K], with the planner's favourite first
    claim_failure: ClaimFailure | None = field(init=False)

    # scored
    values: np.ndarray = field(init=False)  # [seeds, episodes], of the submission's picks
    references: dict[str, np.ndarray] = field(init=False)  # the same for each reference ranker
    paired_episodes: list[PairedEpisode] = field(default_factory=list)

    # contested
    contests: list[Interval] = field(init=False)  # the gain over the best reference, on each occasion it was measured

    def runs(self, stage: str) -> bool:
        """Say whether this stage is part of the verdict and applies to the submission."""
        return stage in self.stages and self.stages[stage].applies_to(self.submission.manifest.kind)

    @property
    def scored_bed(self) -> Bed:
        """The bed as users know it. In closed loop, `bed` holds only its labels, whose objective is another."""
        return self.bed.source if isinstance(self.bed, LabelledBed) else self.bed

    @property
    def value_baselines(self) -> Baselines | ClosedLoopBaselines:
        """What `values` and `references` are measured against."""
        return self.closed_loop or self.baselines

    def score(self) -> Score:
        """Return the figures that the verdict reports."""
        offline = self.baselines.score(self.scores)
        return self.closed_loop.score(self.values, offline) if self.closed_loop else offline

    def gain_over(self, other: "Measurements") -> Estimate:
        """Estimate the paired gain over another submission, which was measured with the same seed."""
        if self.closed_loop:
            return paired_difference(self.values, other.values)
        return self.baselines.estimate(self.scores, other.scores)

    def pool_gains(self) -> dict[str, Estimate]:
        """Return the paired gain over each reference, with the best reference first."""
        gains = {name: paired_difference(self.values, values) for name, values in self.references.items()}
        return dict(sorted(gains.items(), key=lambda item: item[1].mean))
