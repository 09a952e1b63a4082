"""Learned rankers. Each encodes a candidate to h, mixes the set to m, and scores the candidate from (h, m)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from resolvent.layers import Linear, TransformerLayer, mlp
from resolvent.operands import check_count, drop_rows, is_tracing
from resolvent.ranker import Ranker
from resolvent.reads import through_hubs
from resolvent.solver import Coupling, Read

LARGEST_GAIN = 0.99


class _Head(Ranker):
    def __init__(self, features: int, width: int) -> None:
        super().__init__(features)
        check_count("width", width)
        self.encode = mlp(features, width, width)


class Pointwise(_Head):
    """m = h: each candidate is scored alone. This is the control that a set head must beat."""

    def __init__(self, features: int, width: int = 32) -> None:
        super().__init__(features, width)
        self.read = mlp(width, width, 1)

    def score(self, x: Tensor, mask: Tensor | None) -> Tensor:
        return self.read(self.encode(x)).squeeze(-1)


class SetTransformer(_Head):
    """m is h after `layers` pre-norm Transformer layers, with no positions."""

    def __init__(self, features: int, width: int = 32, *, heads: int = 4, layers: int = 1) -> None:
        super().__init__(features, width)
        check_count("layers", layers)
        self.layers = nn.ModuleList(TransformerLayer(width, heads) for _ in range(layers))
        self.read = Linear(width, 1)

    def score(self, x: Tensor, mask: Tensor | None) -> Tensor:
        h = self.encode(x)
        for layer in self.layers:
            h = layer(h, mask)
        return self.read(h).squeeze(-1)


class _MixingHead(_Head):
    """The score is an MLP of (h, m). Its first layer is kept in two halves, so that a head whose m has few
    distinct rows can apply the second half to those alone."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__(features, width)
        self.own, self.mixed, self.read = Linear(width, width, bias=False), Linear(width, width), Linear(width, 1)

    def score(self, x: Tensor, mask: Tensor | None) -> Tensor:
        return self.read(functional.gelu(self.hidden(self.encode(x), mask))).squeeze(-1)

    def hidden(self, h: Tensor, mask: Tensor | None) -> Tensor:
        """own(h) + mixed(m), [B, K, width]."""
        raise NotImplementedError


class DeepSets(_MixingHead):
    """m is the mean of h over the set."""

    def __init__(self, features: int, width: int = 32) -> None:
        super().__init__(features, width)

    def hidden(self, h: Tensor, mask: Tensor | None) -> Tensor:
        count = h.shape[1] if mask is None else mask.sum(1).clamp_min(1)[:, None, None]
        return self.own(h) + self.mixed(drop_rows(h, mask).sum(1, keepdim=True) / count)


class _CoupledHead(_MixingHead):
    def __init__(self, features: int, width: int, key_width: int) -> None:
        super().__init__(features, width)
        self.query_key = Linear(width, 2 * key_width)
        self.gain_logit = nn.Parameter(torch.zeros(()))

    def gain(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """g = 0.99 · sigmoid(θ), which no training can push to the pole."""
        return LARGEST_GAIN * self.gain_logit.to(dtype).sigmoid()


class _FullyCoupledHead(_CoupledHead):
    def __init__(self, features: int, width: int, mix: Read) -> None:
        super().__init__(features, width, width)
        self.mix = mix

    def hidden(self, h: Tensor, mask: Tensor | None) -> Tensor:
        q, k = self.query_key(h).chunk(2, -1)  # [B, K, width] each
        return self.own(h) + self.mixed(self.mix(q, k, h, self.gain(h.dtype), mask))


class Neumann(_FullyCoupledHead):
    """m = h + gWh + … + (gW)ᴴh for H = `hops`, where W is a softmax over the other candidates, or signed."""

    def __init__(self, features: int, width: int = 32, *, hops: int = 4, coupling: Coupling = "softmax") -> None:
        check_count("hops", hops)
        super().__init__(features, width, Read(coupling, hops=hops))


class OneHop(Neumann):
    """m = h + gWh."""

    def __init__(self, features: int, width: int = 32, *, coupling: Coupling = "softmax") -> None:
        super().__init__(features, width, hops=1, coupling=coupling)


class Resolvent(_FullyCoupledHead):
    """m = (I − gW)⁻¹h: every hop at once. `tolerance` is as in `signed_resolvent`."""

    def __init__(
        self, features: int, width: int = 32, *, coupling: Coupling = "softmax", tolerance: float | None = None
    ) -> None:
        super().__init__(features, width, Read(coupling, tolerance=tolerance))


class LowRankResolvent(_CoupledHead):
    """m = (I − gW)⁻¹h for a stochastic W that passes through `rank` hubs. Exact, and linear in K."""

    def __init__(self, features: int, width: int = 32, *, rank: int = 8) -> None:
        check_count("rank", rank)
        super().__init__(features, width, rank)
        # Only linear layers read h here, so the encoder's last one would add a pass over the set and no capacity.
        del self.encode[-1]

    def hidden(self, h: Tensor, mask: Tensor | None) -> Tensor:
        q, k = self.query_key(h).mT.chunk(2, 1)  # [B, rank, K] each
        listens, hubs = through_hubs(q, k, h, self.gain(h.dtype), mask)  # [B, K, rank], [B, rank, width]
        # m − h = listens @ hubs, and a linear layer on (h, m − h) is one on (h, m). Only the hubs need mapping,
        # bias and all, since each row of `listens` sums to 1.
        own = self.own(h)
        return (own.baddbmm if is_tracing() else own.baddbmm_)(listens, self.mixed(hubs))
