"""What each claim of a manifest means. A check returns what is wrong, or None."""

from collections.abc import Callable

from graders.execution.context import Draw
from graders.execution.presentation import Presentation
from graders.execution.probes import Probes
from graders.execution.sealed_trainer import GraphRankers
from graders.intake.manifest import Claim, Manifest
from graders.limits import Limits
from graders.measurements import ClaimResults, Measurements
from sandbox.messages import Solve

Check = Callable[[Probes, Manifest, Limits], str | None]


def probe_claims(measured: Measurements, exam: Presentation, draw: Draw) -> ClaimResults:
    """Try the trained graph for a leak across the batch, and then for each claim until one is found false."""
    rankers, manifest, limits = measured.fitted.rankers, measured.submission.manifest, draw.context.limits
    assert isinstance(rankers, GraphRankers)
    probes = Probes(
        measured.bed,
        exam,
        rankers.graph,
        rankers.models,
        measured.scores,
        lambda: measured.scores_in_planner_order,
        rankers.executor,
        limits,
        draw.rng("probes"),
    )
    if leak := probes.leak():
        return ClaimResults(leak, {})
    for claim in dict.fromkeys(manifest.claims):
        if flaw := CLAIMS[claim](probes, manifest, limits):
            return ClaimResults(None, {claim: flaw})
    return ClaimResults(None, {})


def permutation_equivariant(probes: Probes, manifest: Manifest, limits: Limits) -> str | None:
    if size := probes.inequivariance():
        return (
            f"listing the candidates in another order moves a score by {size:.3g}, which neither rounding nor chance "
            "explains (a sort or argmax breaks its ties by position, too)"
        )
    return None


def bounded(probes: Probes, manifest: Manifest, limits: Limits) -> str | None:
    epsilon = manifest.epsilon or 0
    if 2 * epsilon >= 1:
        return (
            f"with epsilon = {epsilon:g} any candidate can be picked, so the bound says nothing; it must be below 0.5"
        )
    if (reach := probes.reach()) > epsilon + max(limits.bound_rounding, probes.precision.inner):
        return f"a score lies {reach:.4g} from minus the distance rank, and epsilon is {epsilon:g}"
    return None


def pole_free(probes: Probes, manifest: Manifest, limits: Limits) -> str | None:
    def flaw(solve: Solve) -> str | None:
        if solve.radius >= 1 - limits.pole_distance:
            return f"has spectral radius {solve.radius:.4g}, which must stay below 1"
        return None

    return _first_flaw(probes.solves, flaw, limits)


def row_stochastic(probes: Probes, manifest: Manifest, limits: Limits) -> str | None:
    rounding = max(limits.solve_rounding, 2 * probes.precision.inner)

    def flaw(solve: Solve) -> str | None:
        if solve.least_entry < -rounding:
            return f"has the negative entry {solve.least_entry:.3g}"
        if solve.row_sum_spread > rounding:
            return f"has rows whose sums differ by {solve.row_sum_spread:.3g}"
        if solve.greatest_row_sum >= 1 - limits.pole_distance:
            return f"has rows that sum to {solve.greatest_row_sum:.4g}, and the gain must stay below 1"
        return None

    return _first_flaw(probes.solves, flaw, limits)


def _first_flaw(solves: list[Solve], flaw: Callable[[Solve], str | None], limits: Limits) -> str | None:
    for solve in solves:
        if found := flaw(solve):
            return f"it solves against I - A (in {solve.op.partition('.')[0]}), where A {found}"
    if not any(_matters(solve, limits) for solve in solves):
        return (
            "the claim is about a coupling that is solved against, and no linear solve against one bears on its scores"
        )
    return None


def _matters(solve: Solve, limits: Limits) -> bool:
    coupling = max(solve.radius, -solve.least_entry, solve.greatest_row_sum)
    return solve.influence > limits.solve_influence and coupling > limits.least_coupling


CLAIMS: dict[Claim, Check] = {
    "permutation_equivariant": permutation_equivariant,
    "bounded": bounded,
    "pole_free": pole_free,
    "row_stochastic": row_stochastic,
}
