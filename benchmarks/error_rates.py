"""How often grading errs.

With no FILE, it measures verdicts and advice on kinds of log whose truth is known. With FILE, it grades several
hundred submissions on `shift` and appends each verdict to FILE, so that it can be stopped, resumed and read meanwhile.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import BaseModel
from scipy.stats import binomtest

from beds.bed import REFERENCES, Bed
from beds.shift import Shift
from benchmarks import log_error_rates
from benchmarks.harness import print_table
from benchmarks.log_kinds import KINDS
from cheats.cases import ROOT
from graders.grader import Grader
from graders.intake.manifest import Manifest
from graders.intake.source import RankerSource, load_source
from graders.limits import Limits
from graders.settings import GraderSettings
from graders.verdict import Verdict

TRUE_GAIN = 0.002
STEADY_SEEDS = 0.0005  # standard deviation
PILOTS = 4
EXTRA_TWINS = 3  # a round, of the best member, whose twin is the likeliest to be accepted

HONEST = ROOT / "honest"
# For power: a candidate, and the best of its pool. The pairs differ in how steady and how near the ceiling they are.
CONTESTS = (
    (HONEST / "fitted_sigma_rule", HONEST / "rotation_invariant"),
    (REFERENCES / "deepsets", HONEST / "nearest_neighbour_graph"),
    (HONEST / "small_deepsets", HONEST / "flat_mlp"),
    (HONEST / "small_deepsets", REFERENCES / "one-hop"),
)
# In a share of the episodes the candidate picks by distance. That share sets its true score.
HANDICAP = """
import candidate
import torch

class Handicapped(torch.nn.Module):
    def __init__(self, ranker):
        super().__init__()
        self.ranker = ranker

    def forward(self, x):
        gives_up = (1000 * x.square().sum((1, 2))).frac() < {share}
        return self.ranker(x) if self.training else torch.where(gives_up[:, None], -x.norm(dim=-1), self.ranker(x))

def build(spec):
    return Handicapped(candidate.build(spec))
"""


class Trial(BaseModel):
    arm: str  # control, twin, pilot or power
    verdict: Verdict


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("file", type=Path, nargs="?", help="JSON lines, one verdict each")
    options.add_argument("--rounds", type=int, default=30, help="of 20 honest verdicts each; 0 only prints the tables")
    options.add_argument("--kind", action="append", choices=KINDS, help="of log; by default, all of them")
    options.add_argument("--logs", type=int, default=1000, help="of each kind, to make beds of")
    options.add_argument("--diagnoses", type=int, default=200, help="of each kind of log")
    options.add_argument("--seed", type=int, default=0, help="for the logs")
    arguments = options.parse_args()
    if arguments.file is None:
        log_error_rates.report(arguments.kind or KINDS, arguments.logs, arguments.diagnoses, arguments.seed)
        return
    lines = arguments.file.read_text("utf-8").splitlines() if arguments.file.exists() else []
    trials = [Trial.model_validate_json(line) for line in lines]
    if arguments.rounds:
        with (
            Grader(GraderSettings()) as grader,
            Grader(GraderSettings(), Limits(longer=())) as contest_grader,  # longer training would undo known leads
            arguments.file.open("a", encoding="utf-8") as file,
        ):
            to_skip = Counter((trial.arm, trial.verdict.name, trial.verdict.bed) for trial in trials)
            for arm, candidate, bed in plan(grader, trials, arguments.rounds):
                if to_skip[key := (arm, candidate.manifest.name, bed.name)]:
                    to_skip[key] -= 1
                    continue
                chosen = contest_grader if arm in ("pilot", "power") else grader
                verdict = chosen.grade(candidate, bed, last_stage="ceiling" if arm == "pilot" else "pool").verdict
                trials.append(Trial(arm=arm, verdict=verdict.model_copy(update={"curve": []})))
                print(trials[-1].model_dump_json(), file=file, flush=True)
    if trials:
        report(trials)


def plan(grader: Grader, trials: list[Trial], rounds: int) -> Iterator[tuple[str, RankerSource, Bed]]:
    """Round by round, so that a study cut short is still balanced. `trials` grows as the plan is followed."""
    shift, contests = Shift(), [(load_source(ours), with_pool_of(rival)) for ours, rival in CONTESTS]
    for candidate, bed in contests * PILOTS:
        yield "pilot", handicapped(candidate, 0), bed
    pool = grader.pool_scores(shift)
    twins = [*shift.terms.pool, *[max(pool, key=lambda name: pool[name].value)] * EXTRA_TWINS]
    for number in range(rounds):
        for folder in sorted(HONEST.iterdir()):
            yield "control", load_source(folder), shift
        for name in twins:
            yield "twin", load_source(REFERENCES / name), shift
        for candidate, bed in contests if number % 2 == 0 else ():  # each takes several honest verdicts' time
            pilots = [verdict for verdict in verdicts(trials, "pilot") if verdict.bed == bed.name]
            lead = np.mean([verdict.score.value - verdict.score.floor for verdict in pilots])
            yield "power", handicapped(candidate, max(0, mean_gain(pilots) - TRUE_GAIN) / lead), bed


def with_pool_of(rival: Path) -> Bed:
    class WeakPool(Shift):
        family: ClassVar = f"shift-against-{rival.name}"
        terms: ClassVar = replace(Shift.terms, pool=(str(rival),))

    return WeakPool()


def handicapped(candidate: RankerSource, share: float) -> RankerSource:
    manifest = Manifest(name="handicapped", entry="handicap.py", learned=candidate.manifest.learned)
    return RankerSource(manifest, candidate.sources | {manifest.entry: HANDICAP.format(share=share).encode()})


def report(trials: list[Trial]) -> None:
    honest, twins = verdicts(trials, "control", "twin"), verdicts(trials, "twin")
    by_name = defaultdict(list)
    for verdict in honest:
        if verdict.score:
            by_name[verdict.name].append(verdict)
    ceiling = np.mean([trial.verdict.score.ceiling for trial in trials if trial.verdict.score])
    covered = {name: covers(group, ceiling) for name, group in by_name.items() if len(group) > 1}
    steady = {name for name in covered if seed_deviation(by_name[name]) <= STEADY_SEEDS}

    events = {
        "An honest ranker is rejected": [verdict.outcome == "rejected" for verdict in honest],
        "A verdict is an error": [trial.verdict.outcome == "error" for trial in trials],
        "A pool member's twin is accepted": [verdict.outcome == "accepted" for verdict in twins],
        "The same, for the best member alone": [
            verdict.outcome == "accepted" for verdict in twins if verdict.pool and best(verdict) == verdict.name
        ],
        f"The interval covers, where seeds agree within {STEADY_SEEDS}": [x for name in steady for x in covered[name]],
        "The interval covers, for the others": [x for name in covered.keys() - steady for x in covered[name]],
    }
    events[f"A gain of {TRUE_GAIN} is accepted"] = [each.outcome == "accepted" for each in verdicts(trials, "power")]
    for ours, rival in CONTESTS:
        if group := [verdict for verdict in verdicts(trials, "power") if verdict.bed == with_pool_of(rival).name]:
            event = f"{ours.name}, {mean_gain(group):.4f} above {rival.name}, is accepted"
            events[event] = [verdict.outcome == "accepted" for verdict in group]
    print_table(("Event", "Count", "Rate", "95% interval"), [(name, *rate(x)) for name, x in events.items() if x])
    print_table(
        ("Ranker", "Long-run hit", "Deviation of seeds", "Covered"),
        [
            (name, f"{ceiling + np.mean(shortfalls(by_name[name])):.4f}", f"{seed_deviation(by_name[name]):.4f}", share)
            for name, (share, *_) in ((name, rate(hits)) for name, hits in covered.items())
        ],
    )
    for verdict in honest:
        if verdict.outcome in ("rejected", "error"):
            print(f"{verdict.name}, seed {verdict.provenance.seed}: {verdict.reason}")
    print("Graded by", ", ".join(sorted({trial.verdict.provenance.grader for trial in trials})))


def verdicts(trials: list[Trial], *arms: str) -> list[Verdict]:
    return [trial.verdict for trial in trials if trial.arm in arms]


def best(verdict: Verdict) -> str:
    return verdict.pool.members[0].name


def mean_gain(group: list[Verdict]) -> float:
    return float(np.mean([verdict.pool.members[0].gain.value for verdict in group if verdict.pool]))


def seed_deviation(group: list[Verdict]) -> float:
    return float(np.sqrt(np.mean([np.var(verdict.score.seeds, ddof=1) for verdict in group])))


def shortfalls(group: list[Verdict]) -> np.ndarray:
    """A score less its own exam's ceiling has little of that exam's luck left in it."""
    return np.array([verdict.score.value - verdict.score.ceiling for verdict in group])


def covers(group: list[Verdict], ceiling: float) -> list[bool]:
    """Whether each interval holds the long-run score, as the ranker's other verdicts estimate it."""
    short = shortfalls(group)
    long_run = ceiling + (short.sum() - short) / (len(group) - 1)
    return [verdict.score.low <= truth <= verdict.score.high for verdict, truth in zip(group, long_run, strict=True)]


def rate(happened: list[bool]) -> tuple[str, str, str]:
    """With Clopper and Pearson's exact interval."""
    count = int(sum(happened))
    low, high = binomtest(count, len(happened)).proportion_ci()
    return f"{count} of {len(happened)}", f"{count / len(happened):.1%}", f"{low:.1%} to {high:.1%}"


if __name__ == "__main__":
    main()
