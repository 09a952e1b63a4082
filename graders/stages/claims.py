"""The stage `claims`."""

from graders.limits import Limits
from graders.measurements import Measurements
from graders.verdict import Finding

REASONS = {
    "looks_across_batch": "When other episodes in its batch change, {found}. "
    "In eval mode, take no mean, norm or attention over the batch axis.",
    "false_claim": "The claim {claim} does not hold: {found}. Mend it, or drop the claim.",
    "raised_on_probe": "{tried} could not be checked, since the graph fails on episodes whose continuous features are "
    "nudged, distorted or rescaled. Clamp any index or chance that is computed from such a feature{or_drop}. {found}",
    "not_finite_on_probe": "{tried} could not be checked: {found} of episodes that are rescaled by at most 3 times. "
    "Clamp what can overflow or leave its domain{or_drop}.",
}


def claims(measured: Measurements, limits: Limits) -> Finding:
    """Each claim holds for the trained graph. Claimed or not, episodes are scored apart."""
    if failure := measured.claim_failure:
        claim = failure.claim
        tried, or_drop = (f"The claim {claim}", ", or drop the claim") if claim else ("Scoring episodes apart", "")
        reason = REASONS[failure.code].format(claim=claim, found=failure.found, tried=tried, or_drop=or_drop)
        return Finding.failed(failure.code, reason)
    claimed = list(dict.fromkeys(measured.submission.manifest.claims))
    return Finding.passed("Episodes are scored apart" + (f", and it is {', '.join(claimed)}." if claimed else "."))
