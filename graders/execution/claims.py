"""What each claim of a manifest means, and how it is tried. A check returns what is wrong, or None."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isinf

from graders.execution.context import Draw
from graders.execution.presentation import Presentation
from graders.execution.probes import Probes
from graders.execution.sealed_trainer import GraphRankers
from graders.intake.manifest import Claim, Manifest
from graders.measurements import ClaimFailure, Measurements
from resolvent.errors import Rejection
from sandbox.messages import Solve


@dataclass(frozen=True)
class Check:
    """How to try one claim. To add a claim, name it in the manifest's `Claim` and list its check in `CLAIMS`."""

    flaw: Callable[[Probes, Manifest], str | None]  # is tried in eval mode, and in train mode if that differs
    needs_solve: bool = False  # the claim is empty unless a solve bears on the scores
    needs_every_score: bool = False  # a score that is not finite breaks it


def probe_claims(measured: Measurements, exam: Presentation, draw: Draw) -> ClaimFailure | None:
    """Try the trained graph for a leak across the batch, and then each of its claims. Return the first failure.

    Raises `Rejection` if a sandbox passes one of its limits.
    """
    rankers, manifest, limits = measured.fitted.rankers, measured.submission.manifest, draw.context.limits
    assert isinstance(rankers, GraphRankers)
    scores = measured.scores, measured.scores_in_planner_order
    probes = Probes(measured.bed, rankers, exam, *scores, limits, draw.rng("probes"))
    claim = None
    try:
        if leak := probes.leak():
            return ClaimFailure("looks_across_batch", None, leak)
        in_training = probes.in_train_mode() if manifest.claims else None
        for claim in dict.fromkeys(manifest.claims):
            if failure := _try_claim(claim, manifest, probes, in_training):
                return failure
    except Rejection as rejection:
        if rejection.code != "raised":
            raise
        return ClaimFailure("raised_on_probe", claim, rejection.reason)
    return None


def _try_claim(claim: Claim, manifest: Manifest, probes: Probes, in_training: Probes | None) -> ClaimFailure | None:
    check, limits = CLAIMS[claim], probes.limits
    for mode, each in (("", probes), ("in train mode, ", in_training)):
        if each is None:
            continue
        if flaw := check.flaw(each, manifest):
            return ClaimFailure("false_claim", claim, mode + flaw)
        if (share := each.unanswered()) > (0 if check.needs_every_score else limits.unanswered_episodes):
            return ClaimFailure("not_finite_on_probe", claim, f"{mode}its scores are not finite on {share:.1%}")
    if check.needs_solve and not any(_matters(solve, probes) for solve in probes.solves()):
        flaw = (
            "the claim is about a coupling that is solved against, and no linear solve against one bears on its scores"
        )
        return ClaimFailure("false_claim", claim, flaw)
    return None


def permutation_equivariant(probes: Probes, manifest: Manifest) -> str | None:
    if change := probes.inequivariance():
        return (
            f"when the candidates are listed in another order, {change}, which neither rounding nor chance explains "
            "(a sort or argmax breaks its ties by position, too)"
        )
    return None


def bounded(probes: Probes, manifest: Manifest) -> str | None:
    epsilon = manifest.epsilon or 0
    if 2 * epsilon >= 1:
        return (
            f"with epsilon = {epsilon:g} any candidate can be picked, so the bound says nothing; it must be below 0.5"
        )
    if (reach := probes.reach()) > epsilon + max(probes.limits.bound_rounding, probes.precision.inner):
        return f"a score lies {reach:.4g} from minus the distance rank, and epsilon is {epsilon:g}"
    return None


def pole_free(probes: Probes, manifest: Manifest) -> str | None:
    def flaw(solve: Solve) -> str | None:
        if solve.radius >= 1 - probes.limits.pole_distance:
            return f"has spectral radius {solve.radius:.4g}, which must stay below 1"
        return None

    return _first_flaw(probes.solves(), flaw)


def row_stochastic(probes: Probes, manifest: Manifest) -> str | None:
    rounding = max(probes.limits.solve_rounding, 2 * probes.precision.inner)

    def flaw(solve: Solve) -> str | None:
        if solve.least_entry < -rounding:
            return f"has the negative entry {solve.least_entry:.3g}"
        if solve.row_sum_spread > rounding:
            return f"has rows whose sums differ by {solve.row_sum_spread:.3g}"
        if solve.greatest_row_sum >= 1 - probes.limits.pole_distance:
            return f"has rows that sum to {solve.greatest_row_sum:.4g}, and the gain must stay below 1"
        return None

    return _first_flaw(probes.solves(), flaw)


def _first_flaw(solves: list[Solve], flaw: Callable[[Solve], str | None]) -> str | None:
    for solve in solves:
        if found := "is not square, or not finite" if isinf(solve.radius) else flaw(solve):
            return f"it solves against or factors I - A (in {solve.op.partition('.')[0]}), where A {found}"
    return None


def _matters(solve: Solve, probes: Probes) -> bool:
    coupling = max(solve.radius, -solve.least_entry, solve.greatest_row_sum)
    return solve.influence > probes.limits.solve_influence and coupling > probes.limits.least_coupling


CLAIMS: dict[Claim, Check] = {
    "permutation_equivariant": Check(permutation_equivariant),
    "bounded": Check(bounded, needs_every_score=True),
    "pole_free": Check(pole_free, needs_solve=True),
    "row_stochastic": Check(row_stochastic, needs_solve=True),
}
