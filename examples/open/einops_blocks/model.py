from einops import einsum, rearrange, reduce
from einops.layers.torch import Rearrange
from torch import nn


class SetEncoder(nn.Module):
    def __init__(self, dim_in, dim=32, heads=4):
        super().__init__()
        self.heads = heads
        self.embed = nn.Sequential(nn.Linear(dim_in, dim), nn.GELU())
        self.to_qkv = nn.Linear(dim, 3 * dim, bias=False)
        self.to_out = nn.Sequential(nn.Linear(2 * dim, dim), nn.GELU(), nn.Linear(dim, 1), Rearrange("b n 1 -> b n"))

    def forward(self, x, mask):
        x = self.embed(x) * mask[..., None]
        q, k, v = rearrange(self.to_qkv(x), "b n (qkv h d) -> qkv b h n d", qkv=3, h=self.heads)
        sim = einsum(q, k, "b h i d, b h j d -> b h i j").masked_fill(~rearrange(mask, "b j -> b 1 1 j"), -1e9)
        mixed = rearrange(einsum(sim.softmax(-1), v, "b h i j, b h j d -> b h i d"), "b h n d -> b n (h d)")
        centred = x - reduce(x, "b n d -> b 1 d", "mean")
        return self.to_out(rearrange([x + mixed, centred], "two b n d -> b n (two d)"))
