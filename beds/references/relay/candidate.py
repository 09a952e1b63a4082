"""A resolvent of the graph that bed `chain` gives. Each candidate learns what to send, and how much to pass on."""

from typing import Any

import torch
from torch import Tensor, nn

from resolvent import dense_resolvent, neumann_resolvent


class Relay(nn.Module):
    """With `hops`, messages travel only that far. All else is the same, so the two forms compare fairly."""

    def __init__(self, names: list[str], hops: int | None = None, width: int = 32, channels: int = 8) -> None:
        super().__init__()
        self.hops, self.own = hops, sum(not name.startswith("link_") for name in names)
        self.send = nn.Sequential(nn.Linear(self.own, width), nn.GELU(), nn.Linear(width, 1 + channels))
        self.read = nn.Sequential(nn.Linear(self.own + channels, width), nn.GELU(), nn.Linear(width, 1))

    def forward(self, x: Tensor) -> Tensor:
        own, links = x[..., : self.own], x[..., self.own :].abs()
        related = links @ links.mT  # [B, K, K]
        sent = self.send(own)
        gain = 0.99 * (sent[..., :1] + 2).sigmoid()  # [B, K, 1]; a checked candidate can learn to listen to no one
        coupling, messages = gain * related / related.sum(2, keepdim=True).clamp(min=1), (1 - gain) * sent[..., 1:]
        if self.hops is None:
            heard = dense_resolvent(coupling, messages)
        else:
            heard = neumann_resolvent(coupling, messages, self.hops)
        return self.read(torch.cat([own, heard], 2)).squeeze(2)


def build(spec: dict[str, Any]) -> Relay:
    return Relay(list(spec["features"]))
