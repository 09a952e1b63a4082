"""Paired figures from the episodes of two arms, and checks that the pairing is real."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from beds.figures import Interval
from beds.intervals import mean_interval
from graders.closed_loop.playing.episode import Episode
from graders.closed_loop.results import Comparison

Episodes = Sequence[Episode]
POWER = 0.8  # the chance that `episodes_to_settle` episodes show a gain of the size that was seen


def outcomes(episodes: Episodes, measure: str) -> np.ndarray:
    return np.array([episode.outcome[measure] for episode in episodes])


def mean_outcome(episodes: Episodes, measure: str) -> Interval:
    return mean_interval(outcomes(episodes, measure), bounds=(0, 1) if measure == "success" else None)


def paired_gain(plain: Episodes, arm: Episodes, measure: str, comparisons: int = 1) -> Interval:
    """Return the gain of `arm` over `plain`. The intervals of so many `comparisons` all hold, 95% of the time."""
    before, after, confidence = outcomes(plain, measure), outcomes(arm, measure), 1 - 0.05 / comparisons
    if measure == "success":
        return mean_interval(after - before, confidence=confidence, bounds=(-1, 1))
    # A cost with two values, such as one for a crash, is a yes/no outcome too.
    levels = np.unique([before, after])
    step = float(levels[-1] - levels[0])
    return mean_interval(before - after, confidence=confidence, bounds=(-step, step) if len(levels) == 2 else None)


def compare(plain: Episodes, arm: Episodes, comparisons: int = 1) -> dict[str, Comparison]:
    """Return a comparison for each measure that the task gives."""
    compared = {}
    for measure in plain[0].outcome:
        gain = paired_gain(plain, arm, measure, comparisons)
        compared[measure] = Comparison(
            before=mean_outcome(plain, measure),
            after=mean_outcome(arm, measure),
            gain=gain,
            episodes_to_settle=_episodes_to_settle(gain, len(plain), comparisons),
        )
    return compared


def _episodes_to_settle(gain: Interval, episodes: int, comparisons: int) -> int | None:
    if not gain.low <= 0 <= gain.high or abs(gain.value) <= 1e-6 * (gain.high - gain.low):
        return None
    z = ndtri(1 - 0.025 / comparisons)
    reach = gain.value - gain.low if gain.value > 0 else gain.high - gain.value
    needed = episodes * (reach / gain.value * (z + ndtri(POWER)) / z) ** 2
    unit = 10 ** max(0, math.floor(math.log10(needed)) - 1)  # two digits are all that it deserves
    return math.ceil(needed / unit) * unit


def task_warnings(plain: Episodes, others: Sequence[Episodes]) -> list[str]:
    """Return a sentence for each sign that the task ignores its seed, or gives the reranker no say."""
    warnings = []
    unpaired = sorted({b.seed for arm in others for a, b in zip(plain, arm, strict=False) if not _start_alike(a, b)})
    if unpaired:
        warnings.append(unseeded_warning(unpaired[0], "started differently"))
    elif all(_is_repeat(episodes) for episodes in (plain, *others)):
        warnings.append(
            f"The task seems to ignore its seed: all {len(plain):,} seeds gave the same start and the same outcome. "
            "If so, these figures describe one episode. Draw the start and all noise from the seed."
        )
    if silent := [episode.seed for episode in plain if not episode.calls]:
        warnings.append(f"{len(silent):,} episodes, such as that of seed {silent[0]}, never called reranker.costs.")
    return warnings


def unseeded_warning(seed: int, sign: str) -> str:
    return (
        f"The task ignores its seed, at least in part: two episodes with seed {seed} {sign}. The intervals still hold, "
        "but they are wider than pairing would make them, and the run cannot be repeated. Seed the environment and "
        "the planner."
    )


def _is_repeat(episodes: Episodes) -> bool:
    return all(each.outcome == episodes[0].outcome and _start_alike(each, episodes[0]) for each in episodes)


def _start_alike(a: Episode, b: Episode) -> bool:
    if a.start.shape != b.start.shape:
        return False
    is_same = a.start.tobytes() == b.start.tobytes()
    return is_same or np.allclose(a.start, b.start, rtol=1e-4, atol=0, equal_nan=True)  # a GPU's sums vary a little
