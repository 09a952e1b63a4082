"""The stage `claims`."""

from graders.limits import Limits
from graders.measurements import Measurements
from graders.verdict import Finding


def claims(measured: Measurements, limits: Limits) -> Finding:
    """Each claim holds for the trained graph. Claimed or not, episodes are scored apart."""
    if leak := measured.claims.leak:
        return Finding.failed(
            "looks_across_batch",
            f"A score moves by {leak:.3g} when other episodes in its batch change. "
            "In eval mode, take no mean, norm or attention over the batch axis.",
        )
    for claim, flaw in measured.claims.flaws.items():
        return Finding.failed("false_claim", f"The claim {claim} does not hold: {flaw}. Mend it, or drop the claim.")
    claimed = list(dict.fromkeys(measured.submission.manifest.claims))
    return Finding.passed("Episodes are scored apart" + (f", and it is {', '.join(claimed)}." if claimed else "."))
