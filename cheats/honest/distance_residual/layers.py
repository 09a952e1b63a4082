from torch import nn


class SetContext(nn.Module):
    def __init__(self, features, width):
        super().__init__()
        self.own, self.shared = nn.Linear(features, width), nn.Linear(features, width)

    def forward(self, x, mask):
        assert mask.any(1).all(), "an episode has no candidate"
        weights = mask.unsqueeze(-1) / mask.sum(1)[:, None, None]
        return nn.functional.gelu(self.own(x) + self.shared((weights * x).sum(1, keepdim=True)))
