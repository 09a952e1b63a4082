"""Decides whether to advise re-ranking, and puts the advice into words."""

from beds.diagnosis.gains import Tried
from beds.logs.log import Log

WORTHWHILE = 0.005  # of what the planner's pick loses to the best candidate: a smaller gain is not worth a ranker

# The name of each baseline, and what it picks.
BASELINES = {
    "base_scores": ("the planner's own pick", "the candidate with the lowest base score"),
    "distance": ("the distance pick", "the candidate that is predicted nearest the goal"),
    "random": ("a random pick", "the log does not show what the planner picked"),
}
CORRECTIONS = {
    "endpoints": "a linear correction of the endpoints",
    "linear": "a linear model of the outcome",
    "trees": "a boosted-tree model of the outcome",
}


def is_worthwhile(tried: Tried, at_stake: float) -> bool:
    """`at_stake` is the mean value that the planner's pick loses to the best candidate."""
    return bool(tried.is_sure and tried.gain.value > WORTHWHILE * at_stake > 0)


def recommend(log: Log, tried: list[Tried], at_stake: float, maybe_reward: bool) -> str:
    """Return the advice, in a few sentences. `tried` has the best correction first."""
    improves = {"cost": "lowers the cost", "success": "raises success"}.get(log.label, f"raises the {log.label}")
    pick, gain = BASELINES[log.baseline][0], tried[0].gain
    if is_worthwhile(tried[0], at_stake):
        return (
            f"Re-rank. On held-out episodes, {CORRECTIONS[tried[0].name]} {improves} by {gain.value:.3g} "
            f"({gain.low:.3g} to {gain.high:.3g}), which is {gain.value / at_stake:.1%} of what {pick} loses to the "
            "best candidate. A trained ranker may gain more: `daedalus fit` learns one from this log."
        )
    if maybe_reward:
        return (
            "Check `base_scores`, which is probably a reward: its lowest value picks worse than chance, and no "
            "correction that was tried surely beats its highest. Negate it, and diagnose again."
        )
    keep = "Re-ranking is not shown to help" if log.baseline == "random" else f"Keep {pick}"
    if at_stake <= 0:
        return f"{keep}. It already picks the best candidate in every episode."
    *others, last = (CORRECTIONS[each.name] for each in tried)
    what = f"We tried {', '.join(others)} and {last}. On held-out episodes, none of them"
    more = "Another ranker" if log.features is not None else "Another ranker, or `features` beside the endpoints,"
    beyond = f"{more} might still help: try `daedalus fit`."
    if (hidden := max(each.gain.high for each in tried)) > WORTHWHILE * at_stake:
        return (
            f"{keep} for now. {what} surely {improves}. This log could hide a gain of {hidden:.3g}, and one "
            f"four times as long would about halve that. {beyond}"
        )
    return f"{keep}. {what} {improves} by enough to matter. {beyond}"
