"""The stages that need no training: `intake`, `isolation`, `seal` and `budget`."""

from graders.intake.manifest import check_terms
from graders.limits import Limits
from graders.measurements import Measurements
from graders.verdict import Finding
from sandbox.audit import Tally
from sandbox.environment import OPEN_MEMORY_BYTES
from sandbox.open_messages import MAX_MODEL_BYTES


def intake(measured: Measurements, limits: Limits) -> Finding:
    """The manifest must suit the bed. The archive itself was checked when it was read."""
    check_terms(measured.submission.manifest, measured.scored_bed)
    count = len(measured.submission.sources)
    if measured.submission.manifest.is_open:
        return Finding.passed(f"A sound manifest and {count:,} file{'s' * (count > 1)}.")
    return Finding.passed(f"A sound manifest, {count} source file{'s' * (count > 1)} and no data.")


def isolation(measured: Measurements, limits: Limits) -> Finding:
    """The code builds its module within its limits, and reaches for nothing outside."""
    if (refusal := measured.build.refusal) and refusal.stage == "isolation":
        raise refusal
    if measured.submission.manifest.is_open:
        return Finding.passed("It defines fit and score, which run where they can reach nothing outside.")
    return Finding.passed("It built its module, and tried no outside file, network or process.")


def seal(measured: Measurements, limits: Limits) -> Finding:
    """The module traces to a graph that behaves as it does. From here on, that graph is what is graded."""
    if (refusal := measured.build.refusal) and refusal.stage == "budget":
        return Finding.skipped("Sealing stopped early, far over the budget.")
    return Finding.passed(f"It traces to a faithful graph of {_tally(measured).operations:,} operations.")


def budget(measured: Measurements, limits: Limits) -> Finding:
    """The graph's parameters, constants and FLOPs fit the bed's budget. An open submission's is time and memory."""
    if (allowed := measured.build.budget) is None:
        if measured.build.refusal:
            raise measured.build.refusal
        return Finding.passed(
            f"Each fit may take {limits.run_seconds:g} s of CPU time and {OPEN_MEMORY_BYTES >> 20:,} MiB, "
            f"and return a model of {MAX_MODEL_BYTES >> 20} MiB."
        )
    tally = _tally(measured)
    if overrun := tally.overrun(allowed):
        return Finding.failed(*overrun, data_free=overrun[0] != "too_many_flops")  # FLOPs are counted on episodes
    if not measured.submission.manifest.learned and tally.trainable > limits.rule_parameters:
        return Finding.failed(
            "rule_too_large",
            f"A declared rule may have {limits.rule_parameters} trainable parameters, not {tally.trainable:,}. "
            'Freeze them with requires_grad_(False), or start from random weights and remove "learned": false.',
            data_free=True,
        )
    return Finding.passed(
        f"{tally.parameters + tally.constants:,} of {allowed.numbers:,} numbers, "
        f"and {tally.flops:,} of {allowed.flops:,} FLOPs an episode."
    )


def _tally(measured: Measurements) -> Tally:
    if measured.build.refusal:
        raise measured.build.refusal
    assert measured.build.tally is not None
    return measured.build.tally
