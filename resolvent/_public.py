"""The names that `resolvent` exports."""

from resolvent.bounded import (
    BoundedOperator,
    bounded_loss,
    calibrate_gate,
    gated_pick,
    saturation,
    scaled_rank,
    within_reach,
)
from resolvent.couplings import signed_coupling, softmax_coupling
from resolvent.features import Standardise, endpoint_features, with_base
from resolvent.heads import DeepSets, LowRankResolvent, Neumann, OneHop, Pointwise, Resolvent, SetTransformer
from resolvent.hull import hull_angle_share
from resolvent.operands import is_tracing
from resolvent.planners import MppiCost, SolverCost, endpoint_costs, ranked_costs
from resolvent.ranker import Ranker
from resolvent.reads import (
    causal_resolvent,
    dense_resolvent,
    linear_equivariant_resolvent,
    low_rank_resolvent,
    neumann_resolvent,
    signed_resolvent,
    stochastic_resolvent,
)
from resolvent.reranker import Reranker, load
from resolvent.reversal import ReversalAttention, WeightedReversal
from resolvent.rules import Distance, HullAngle, Lin1, ShiftVote, lin1

__all__ = [
    "BoundedOperator",
    "DeepSets",
    "Distance",
    "HullAngle",
    "Lin1",
    "LowRankResolvent",
    "MppiCost",
    "Neumann",
    "OneHop",
    "Pointwise",
    "Ranker",
    "Reranker",
    "Resolvent",
    "ReversalAttention",
    "SetTransformer",
    "ShiftVote",
    "SolverCost",
    "Standardise",
    "WeightedReversal",
    "bounded_loss",
    "calibrate_gate",
    "causal_resolvent",
    "dense_resolvent",
    "endpoint_costs",
    "endpoint_features",
    "gated_pick",
    "hull_angle_share",
    "is_tracing",
    "lin1",
    "linear_equivariant_resolvent",
    "load",
    "low_rank_resolvent",
    "neumann_resolvent",
    "ranked_costs",
    "saturation",
    "scaled_rank",
    "signed_coupling",
    "signed_resolvent",
    "softmax_coupling",
    "stochastic_resolvent",
    "with_base",
    "within_reach",
]
