"""How often verdicts and advice are wrong on logs with a known truth.

Each log goes through `bed add`'s own code. Rankers are arrays of scores, which go straight to the functions that
decide `floor` and the Ladder, so no sandbox is needed.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import brentq

from beds.cache import Cache
from beds.diagnosis import diagnose
from beds.figures import Interval
from beds.intervals import Estimate
from beds.logs.build import make_bed
from beds.logs.file_store import store_bed
from beds.picks import by_group
from beds.registry import find_bed
from benchmarks.harness import print_table
from benchmarks.log_kinds import BASE_SKILL, KINDS, LogKind
from graders.limits import LIMITS
from graders.stages.performance import clears_floor
from graders.statistics import ladder
from graders.statistics.baselines import Baselines
from graders.summary import reference_baselines
from graders.verdict import Pool, PoolMember, Verdict
from resolvent.errors import BadLog
from resolvent.objectives.base import picked

TRIES = 200
RANKERS = 3  # of each skill, on each log
TRUTH_EPISODES, TRUTH_RANKERS = 60_000, 6
TEST_SHARE = 0.4
# A later try needs at least 2.5 standard errors, and the product never narrows them. Skipping the rest saves time.
HOPELESS = 2.4

USELESS_PASSES, LUCK_CLIMBS = "Useless passes", f"Best of {TRIES} climbs"
GAIN_PASSES, GAIN_CLIMBS = "Gain passes", "Gain climbs"
SCORE_COVERED, GAIN_COVERED = "Score covered", "Gain covered"
WRONG_ADVICE, REFUSED = "Wrong advice", "Log refused"
EVENTS = (USELESS_PASSES, LUCK_CLIMBS, GAIN_PASSES, GAIN_CLIMBS, SCORE_COVERED, GAIN_COVERED, WRONG_ADVICE, REFUSED)


@dataclass(frozen=True)
class Truth:
    floor: float  # the true value of the base score's picks, and so of a useless ranker's
    skill: float  # of the rankers whose true gain is three paired standard errors
    gain: float


def find_truth(kind: LogKind, rng: np.random.Generator) -> Truth:
    """Measure it on one very large log. The standard error is that of a test set of the kind's own size."""
    log, runs = replace(kind, episodes=TRUTH_EPISODES).draw_with_runs(rng)
    values, mask = log["success"] if "success" in log else -log["cost"], log.get("mask")
    base, seed = picked(-log["base_scores"], values, mask), rng.integers(2**32)

    def picks(skill: float) -> np.ndarray:
        return picked(kind.scores(log["features"], np.random.default_rng(seed), TRUTH_RANKERS, skill), values, mask)

    floor = picks(BASE_SKILL).mean()

    def excess(skill: float) -> float:
        ours = picks(skill)
        groups = by_group(ours - base, runs)
        variance = groups.var(1).mean() / groups.shape[1] * TRUTH_EPISODES / (TEST_SHARE * kind.episodes)
        return float((ours.mean() - floor) / variance**0.5 - 3)

    skill = brentq(excess, BASE_SKILL, 1, xtol=1e-3)
    return Truth(floor, skill, picks(skill).mean() - floor)


def bed_of(log: dict[str, np.ndarray]) -> Baselines:
    """Add `log` as a bed, and return its test set. Raises `BadLog`."""
    with tempfile.TemporaryDirectory() as folder:
        store_bed(Path(folder), "mine", make_bed("mine", log).content)
        return reference_baselines(find_bed("mine", Path(folder)), Cache(Path(folder)))


def climbs(scale: ladder.Scale, gain: Estimate, misses: int) -> bool:
    """Return whether a server would put a sound ranker with this gain on its owner's empty board."""
    outcome = "admissible" if clears_floor(gain, LIMITS) else "rejected"
    pool = Pool(members=[PoolMember(name="floor", score=scale.floor.value, gain=scale.floor)], room=0)
    verdict = Verdict(name="try", bed="mine", outcome=outcome, pool=pool)
    return ladder.release(verdict, ladder.Entry(scale, gain), misses=misses).outcome != "rejected"


def judge_rankers(kind: LogKind, truth: Truth, rng: np.random.Generator) -> Iterable[tuple[str, bool]]:
    """Draw one log, and yield each event with whether it happened. Raises `BadLog`."""
    baselines = bed_of(kind.draw(rng))
    features, scale = baselines.exam.features, ladder.Scale.of(baselines)
    useless, useful = kind.scores(features, rng, TRIES), kind.scores(features, rng, RANKERS, truth.skill)
    gains = {misses: baselines.gain(useless[misses]) for misses in range(RANKERS)}
    for gain in gains.values():
        yield USELESS_PASSES, clears_floor(gain, LIMITS)
        yield GAIN_COVERED, _holds(gain.interval(), 0)
    for gain in map(baselines.gain, useful):
        yield GAIN_PASSES, clears_floor(gain, LIMITS)
        yield GAIN_CLIMBS, climbs(scale, gain, 0)
        yield GAIN_COVERED, _holds(gain.interval(), truth.gain)
    for scores, true_gain in ((useless[0], 0), (useful[0], truth.gain)):
        yield SCORE_COVERED, _holds(baselines.estimate(scores).interval(), truth.floor + true_gain)

    leads = baselines.value(useless) - baselines.floor
    hopeful = np.flatnonzero(leads.mean(1) > HOPELESS * leads.std(1) / leads.shape[1] ** 0.5)
    gains |= {misses: baselines.gain(useless[misses]) for misses in hopeful.tolist()}
    yield LUCK_CLIMBS, any(climbs(scale, gain, misses) for misses, gain in gains.items())


def measure(kind: LogKind, logs: int, diagnoses: int, rng: np.random.Generator) -> dict[str, list[bool]]:
    """Return whether each event happened, over `logs` beds and `diagnoses` logs in which re-ranking cannot help."""
    truth, events = find_truth(kind, rng), defaultdict(list)
    for number in range(logs + diagnoses):
        try:
            if number < logs:
                found = list(judge_rankers(kind, truth, rng))
            else:
                found = [(WRONG_ADVICE, diagnose(kind.draw(rng, endpoints=True)).rerank)]
        except BadLog:
            found = []
        for event, happened in (*found, (REFUSED, not found)):
            events[event].append(happened)
    return events


def report(names: Iterable[str], logs: int, diagnoses: int, seed: int) -> None:
    """Print a row of rates for each kind of log in `names`."""
    rows = []
    for name in names:
        events = measure(KINDS[name], logs, diagnoses, np.random.default_rng([seed, list(KINDS).index(name)]))
        rows.append((name, *(f"{np.mean(events[each]):.1%}" if events[each] else "" for each in EVENTS)))
    print_table(("Kind of log", *EVENTS), rows)


def _holds(interval: Interval, truth: float) -> bool:
    return interval.low <= truth <= interval.high
