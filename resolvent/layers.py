"""The layers that heads are made of. Each works in its input's dtype, whichever one its weights are stored in."""

from torch import Tensor, nn
from torch.nn import functional

from resolvent.couplings import padding_bias
from resolvent.operands import check_count


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if weight.dtype == x.dtype:
            return functional.linear(x, weight, bias)
        return functional.linear(x, weight.to(x.dtype), None if bias is None else bias.to(x.dtype))


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, self.normalized_shape, self.weight.to(x.dtype), self.bias.to(x.dtype), self.eps)


def mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(Linear(inputs, width), nn.GELU(), Linear(width, outputs))


class AttentionProjections(nn.Module):
    """The learned maps on either side of multi-head attention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        check_count("width", width)
        check_count("heads", heads)
        if width % heads:
            raise ValueError(f"width must be a multiple of heads, but {width} is not one of {heads}.")
        self.heads = heads
        self.query_key_value, self.output = Linear(width, 3 * width), Linear(width, width)

    def split(self, h: Tensor) -> tuple[Tensor, ...]:
        """Project h [B, K, width] to q, k and v, each [B, heads, K, width / heads]."""
        return self.query_key_value(h).unflatten(-1, (3 * self.heads, -1)).transpose(1, 2).chunk(3, 1)

    def merge(self, attended: Tensor) -> Tensor:
        return self.output(attended.transpose(1, 2).flatten(2))


class TransformerLayer(nn.Module):
    """A pre-norm Transformer layer with no dropout. Unlike torch's, it gives no NaN for a set that is all padding."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm, self.attention = LayerNorm(width), AttentionProjections(width, heads)
        self.feed_forward = nn.Sequential(LayerNorm(width), *mlp(width, 2 * width, width))

    def forward(self, h: Tensor, mask: Tensor | None) -> Tensor:
        q, k, v = self.attention.split(self.norm(h))
        bias = None
        if mask is not None:
            # An empty set attends to its padding: fused kernels lose the gradient of a row that is all bias.
            bias = padding_bias(mask | ~mask.any(-1, keepdim=True), h.dtype)[:, None]  # [B, 1, 1, K]
        h = h + self.attention.merge(functional.scaled_dot_product_attention(q, k, v, bias))
        return h + self.feed_forward(h)
