"""Learned rankers. Each encodes a candidate to h, mixes the set to m, and scores the candidate from h and m.

Every head takes `features`, the size F of a candidate's features, and `width`, the size of h. It raises `ValueError`
for a size that is not a positive whole number. `Ranker` describes how a head is called.

The layer that reads (h, m) is kept in two halves, `own` and `mixed`, so that a head whose m has few distinct rows can
apply `mixed` to those rows alone. Saved weights depend on the layers' names, and seeded ones on their order.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from resolvent.layers import Linear, TransformerLayer, mlp
from resolvent.operands import check_count, drop_rows, is_tracing
from resolvent.ranker import Ranker
from resolvent.reads import through_hubs
from resolvent.solver import Coupling, Read

LARGEST_GAIN = 0.99  # (I − gW)⁻¹ has a pole at g = 1, which training must not be able to reach


class Pointwise(Ranker):
    """Scores each candidate alone: m = h. This is the control that a set head must beat."""

    def __init__(self, features: int, width: int = 32) -> None:
        super().__init__(features)
        check_count("width", width)
        self.encode = mlp(features, width, width)
        self.read = mlp(width, width, 1)

    def score(self, x: Tensor, mask: Tensor | None) -> Tensor:
        return self.read(self.encode(x)).squeeze(-1)


class DeepSets(Ranker):
    """Scores each candidate beside the set's mean: m is the mean of h over the real candidates."""

    def __init__(self, features: int, width: int = 32) -> None:
        super().__init__(features)
        check_count("width", width)
        self.encode = mlp(features, width, width)
        self.own, self.mixed, self.read = Linear(width, width, bias=False), Linear(width, width), Linear(width, 1)

    def score(self, x: Tensor, mask: Tensor | None) -> Tensor:
        h = self.encode(x)  # [B, K, width]
        count = h.shape[1] if mask is None else mask.sum(1).clamp_min(1)[:, None, None]
        hidden = self.own(h) + self.mixed(drop_rows(h, mask).sum(1, keepdim=True) / count)  # m is [B, 1, width]
        return self.read(gelu(hidden)).squeeze(-1)


class SetTransformer(Ranker):
    """Passes h through `layers` pre-norm Transformer layers of `heads` attention heads each, with no positions."""

    def __init__(self, features: int, width: int = 32, *, heads: int = 4, layers: int = 1) -> None:
        super().__init__(features)
        check_count("width", width)
        check_count("layers", layers)
        self.encode = mlp(features, width, width)
        self.layers = nn.ModuleList(TransformerLayer(width, heads) for _ in range(layers))
        self.read = Linear(width, 1)

    def score(self, x: Tensor, mask: Tensor | None) -> Tensor:
        h = self.encode(x)  # [B, K, width]
        for layer in self.layers:
            h = layer(h, mask)
        return self.read(h).squeeze(-1)


class _MessagePassing(Ranker):
    """What `Neumann` and `Resolvent` share. They differ only in `mix`, which takes h to m through the coupling."""

    def __init__(self, features: int, width: int, mix: Read) -> None:
        super().__init__(features)
        check_count("width", width)
        self.encode = mlp(features, width, width)
        self.own, self.mixed, self.read = Linear(width, width, bias=False), Linear(width, width), Linear(width, 1)
        self.query_key, self.gain_logit = Linear(width, 2 * width), nn.Parameter(torch.zeros(()))
        self.mix = mix

    def gain(self, dtype: torch.dtype = torch.float32) -> Tensor:
        return LARGEST_GAIN * self.gain_logit.to(dtype).sigmoid()

    def score(self, x: Tensor, mask: Tensor | None) -> Tensor:
        h = self.encode(x)  # [B, K, width]
        q, k = self.query_key(h).chunk(2, -1)  # [B, K, width] each
        hidden = self.own(h) + self.mixed(self.mix(q, k, h, self.gain(h.dtype), mask))
        return self.read(gelu(hidden)).squeeze(-1)


class Neumann(_MessagePassing):
    """Passes messages between candidates for H = `hops` hops: m = h + gWh + … + (gW)ᴴh.

    W [K, K] says how strongly each candidate listens to each other one. `coupling` makes it a "softmax" over the
    others, or "signed", which lets candidates inhibit one another. The gain g is learned.
    """

    def __init__(self, features: int, width: int = 32, *, hops: int = 4, coupling: Coupling = "softmax") -> None:
        check_count("hops", hops)
        super().__init__(features, width, Read(coupling, hops=hops))


class OneHop(Neumann):
    """`Neumann` with a single hop: m = h + gWh."""

    def __init__(self, features: int, width: int = 32, *, coupling: Coupling = "softmax") -> None:
        super().__init__(features, width, hops=1, coupling=coupling)


class Resolvent(_MessagePassing):
    """Passes messages over every number of hops at once: m = (I − gW)⁻¹h.

    W, `coupling` and g are as in `Neumann`. `tolerance` bounds the solver's error, as in `signed_resolvent`.
    """

    def __init__(
        self, features: int, width: int = 32, *, coupling: Coupling = "softmax", tolerance: float | None = None
    ) -> None:
        super().__init__(features, width, Read(coupling, tolerance=tolerance))


class LowRankResolvent(Ranker):
    """Computes m = (I − gW)⁻¹h for a W that passes every message through `rank` hubs. It is exact, and linear in K."""

    def __init__(self, features: int, width: int = 32, *, rank: int = 8) -> None:
        super().__init__(features)
        check_count("width", width)
        check_count("rank", rank)
        # Only linear layers read h here, so the encoder's last one would add a pass over the set and no capacity.
        self.encode = mlp(features, width, width)[:-1]
        self.own, self.mixed, self.read = Linear(width, width, bias=False), Linear(width, width), Linear(width, 1)
        self.query_key, self.gain_logit = Linear(width, 2 * rank), nn.Parameter(torch.zeros(()))

    def gain(self, dtype: torch.dtype = torch.float32) -> Tensor:
        return LARGEST_GAIN * self.gain_logit.to(dtype).sigmoid()

    def score(self, x: Tensor, mask: Tensor | None) -> Tensor:
        h = self.encode(x)  # [B, K, width]
        q, k = self.query_key(h).mT.chunk(2, 1)  # [B, rank, K] each
        listens, hubs = through_hubs(q, k, h, self.gain(h.dtype), mask)  # [B, K, rank], [B, rank, width]
        # m − h = listens @ hubs, and a linear layer on (h, m − h) is one on (h, m). Only the hubs need mapping,
        # bias and all, since each row of `listens` sums to 1.
        own = self.own(h)
        hidden = (own.baddbmm if is_tracing() else own.baddbmm_)(listens, self.mixed(hubs))
        return self.read(gelu(hidden)).squeeze(-1)
