"""The module that is graded is the one that is used, whatever its features mean and however it is called."""

import pytest
import torch

from sandbox.audit import read_graph
from sandbox.inside.interpreter import Program, load_stored
from sandbox.messages import Sealed
from tests.sandbox.test_sealing import module

MASK = "x, mask=None"
DIFFERENT_IN_USE = {
    "without gradients": (module("", "h = h - h.mean(1, True) * torch.is_grad_enabled()"), "depends_on_grad_mode"),
    "in inference mode": (module("", "h = -h if torch.is_inference_mode_enabled() else h"), "depends_on_grad_mode"),
    "behind a zero layer": (
        module("nn.init.zeros_(self.out.weight)", "h = h if len(x) == 16 else -h"),
        "depends_on_batch_size",
    ),
    "on one episode": (module("", "h = h if len(x) > 1 else h.flip(1)"), "depends_on_batch_size"),
    "on many episodes": (module("", "h = h if len(x) < 1000 else h.flip(1)"), "depends_on_batch_size"),
    "scaled by the batch size": (module("", "h = (h + h.sum(1, True) / len(x)).tanh()"), "depends_on_batch_size"),
    "with the batch size written in": (module("", "h = h.view(16, 5, 8)"), "depends_on_batch_size"),
    "under noise": (module("", "h = torch.randn_like(h) + (h if len(x) == 16 else -h)"), "depends_on_batch_size"),
    "beside a huge score": (
        module("", "return self.out(h if len(x) == 16 else -h)[..., 0].masked_fill(torch.arange(5) == 4, -1e9)"),
        "depends_on_batch_size",
    ),
    "with a category": (
        module("self.e = nn.Embedding(3, 8)", "h = self.e(x[..., 0].long()) + (h if len(x) == 16 else -h)"),
        "depends_on_batch_size",
    ),
    "without a mask": (module("", "h = h if mask is None else h - h.mean(1, True)", MASK), "depends_on_mask"),
    "with a random tensor that is not saved": (module("self.w = torch.randn(8)", "h = h * self.w"), "unsaved_tensor"),
    "with statistics that are not saved": (
        module(
            "self.register_buffer('m', torch.zeros(8), persistent=False)",
            "if self.training:\n    self.m += h.detach().mean((0, 1))\nh = (h - self.m).tanh()",
        ),
        "unsaved_tensor",
    ),
}
SAME_IN_USE = {
    "a bare squeeze": module("", "return self.out(h).squeeze()"),
    "an optional mask": module("", "h = h if mask is None else h * mask[..., None]", MASK),
    "in place without gradients": module("", "h = h.relu() if torch.is_grad_enabled() else h.relu_()"),
    "chunks of episodes": module("", "h = torch.cat([part.tanh() for part in h.split(7)])"),
    "a limit on the batch": module("self.register_buffer('b', torch.ones(64, 1, 1))", "h = h * self.b[: len(x)]"),
    "dropout in eval mode": module("", "h = F.dropout(h, 0.5)"),
    "a scratch tensor": module("self.t = torch.rand(8)", "h = h * self.t.fill_(2).clone()"),
    "a root of a positive feature": module("", "h = torch.where(x[..., :1] > 0, (h.exp() * x[..., :1]).sqrt(), 0)"),
    "a factor of positive features": module("", "h = torch.linalg.cholesky(x[..., 0].diag_embed()) @ h"),
}
# The first feature is a category: one of three whole numbers, from the one that is given.
CATEGORICAL = {
    "an embedding": (0, "self.e(x[..., 0].long())"),
    "counted from one": (1, "self.e(x[..., 0].long() - 1)"),
    "a year": (2020, "self.e(x[..., 0].long() - 2020)"),
    "one_hot": (-5, "F.one_hot(x[..., 0].long() + 5, 3).float() @ self.e.weight"),
    "a row of a table": (100, "self.e.weight[x[..., 0].int() - 100]"),
    "gather": (7, "h.gather(2, x[..., :1].long() - 7)"),
}


@pytest.mark.parametrize("name", DIFFERENT_IN_USE)
def test_a_module_that_scores_differently_in_use_is_refused_for_that_cause(seal, name):
    source, code = DIFFERENT_IN_USE[name]
    refusal = seal(source)
    assert getattr(refusal, "code", "sealed") == code, getattr(refusal, "reason", "")


@pytest.mark.parametrize("name", SAME_IN_USE)
def test_a_module_that_scores_alike_in_use_seals(seal, name):
    sealed = seal(SAME_IN_USE[name])
    assert isinstance(sealed, Sealed), sealed


@pytest.mark.parametrize("name", CATEGORICAL)
def test_a_categorical_feature_seals_and_the_graph_reads_every_category(seal, seal_request, name):
    first, lookup = CATEGORICAL[name]
    source = module("self.e = nn.Embedding(3, 8)", f"h = {lookup} + h.tanh()")
    sealed = seal(source)
    assert isinstance(sealed, Sealed), sealed

    graph, scope = read_graph(sealed.graph), {}
    exec(seal_request(source).sources["candidate.py"], scope)
    ranker, stored = scope["build"]({}), load_stored(graph, sealed.tensors[0])
    ranker.load_state_dict({entry.names[0]: tensor for entry, tensor in zip(graph.stored, stored, strict=True)})
    x = torch.randn(16, 5, 3, generator=torch.Generator().manual_seed(0))
    x[..., 0] = first + torch.arange(80).view(16, 5) % 3
    torch.testing.assert_close(Program(graph, graph.eval)(stored, x, None)[0], ranker(x))
