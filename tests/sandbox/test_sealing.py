"""Honest modules seal into graphs that are the module, and what cannot be sealed is refused with line and remedy."""

from textwrap import dedent, indent

import numpy as np
import pytest
import torch

from sandbox.audit import check_tensors, read_graph, tally
from sandbox.box import Sandbox
from sandbox.inside.interpreter import Program, load_stored
from sandbox.messages import Inputs, Model, Refused, Sealed, Survey, Surveyed


def module(setup, forward, arguments="x"):
    """Source in which `setup` starts on line 5, after a layer `self.a` from 3 to 8 and `self.out` from 8 to 1."""
    return (
        "\nclass Ranker(nn.Module):\n    def __init__(self):\n"
        "        super().__init__(); self.a, self.out = nn.Linear(3, 8), nn.Linear(8, 1)\n"
        f"{indent(dedent(setup).strip() or 'pass', ' ' * 8)}\n"
        f"    def forward(self, {arguments}):\n        h = self.a(x)\n{indent(dedent(forward).strip(), ' ' * 8)}\n"
        "        return self.out(h).squeeze(-1)\n"
        "def build(spec):\n    return Ranker()\n"
    )


FUNCTION = """class Own(torch.autograd.Function):
    forward = staticmethod(lambda ctx, t: {})
    backward = staticmethod(lambda ctx, g: {})
self.f = Own.apply"""

IN_PLACE = """class Share(torch.autograd.Function):
    @staticmethod
    def forward(ctx, t):
        p = t.exp()
        {}
        ctx.save_for_backward(p)
        return p
    backward = staticmethod(lambda ctx, g: (p := ctx.saved_tensors[0]) * (g - (g * p).sum(-1, keepdim=True)))
self.f = Share.apply"""

HONEST = {
    "transformer with a padding mask": module(
        "self.t = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2)",
        "h = self.t(h, src_key_padding_mask=~mask)",
        "x, mask",
    ),
    "attention": module("self.t = nn.MultiheadAttention(8, 2, batch_first=True)", "h = self.t(h, h, h)[0]"),
    "gru": module("self.g = nn.GRU(8, 4, batch_first=True, bidirectional=True)", "h = self.g(h)[0]"),
    "lstm": module("self.g = nn.LSTM(8, 8, 2, batch_first=True)", "h = self.g(h)[0]"),
    "batch norm": module("self.n = nn.BatchNorm1d(8)", "h = self.n(h.mT).mT.tanh()"),
    "other norms": module(
        "self.n = nn.Sequential(nn.GroupNorm(2, 8), nn.InstanceNorm1d(8), nn.RMSNorm(5), nn.PReLU())",
        "h = F.normalize(self.n(h.mT).mT, dim=-1)",
    ),
    "dropout": module("self.d = nn.Dropout(0.3)", "h = self.d(h)"),
    "sampling in eval mode": module("", "h = h + torch.randn_like(h) * F.gumbel_softmax(h, hard=True)"),
    "fixed draws": module("", "h = h * torch.randn(8, generator=torch.Generator().manual_seed(3))"),
    "tied weights": module(
        "self.b, self.c = nn.Linear(8, 8), nn.Linear(8, 8); self.c.weight = self.b.weight",
        "h = self.c(self.b(h).relu())",
    ),
    "ranks by argsort": module("", "h = h * x.norm(dim=-1).argsort(1).argsort(1)[..., None]"),
    "float64 solve": module(
        "", "d = h.double(); h = torch.linalg.solve(torch.eye(5) - 0.5 * (d @ d.mT).softmax(-1), d).float()"
    ),
    "other linear algebra": module(
        "",
        """
        c = h @ h.mT + torch.eye(5)
        h = torch.cholesky_solve(h, torch.linalg.cholesky(c)) + torch.linalg.inv(c) @ h + torch.matrix_exp(-c) @ h
        h = h * (torch.linalg.eigvalsh(c) + torch.linalg.svdvals(c) + torch.logdet(c)[:, None])[..., None]
        h = h + torch.linalg.pinv(c) @ h + torch.linalg.matrix_power(c / 9, 3) @ h
        h = h * torch.linalg.det(c / 2)[:, None, None]
        h = h / torch.linalg.matrix_norm(c, 2)[:, None, None]
        """,
    ),
    "neighbours": module(
        "",
        """
        near = torch.cdist(x, x).topk(3, largest=False).indices
        h = torch.einsum("bkj,bjw->bkw", F.one_hot(near, 5).sum(2).float(), h) + h.median(1, keepdim=True).values
        h = h + h.quantile(0.3, 1, keepdim=True) + h.std(1, keepdim=True) + h.logsumexp(1, keepdim=True) + h.roll(1, 1)
        h = h + torch.take_along_dim(h, near[..., :1], 1) + h.cumsum(1) + h[:, [4, 3, 2, 1, 0]] + h.diff(dim=1).amax()
        """,
    ),
    "convolution and pooling": module(
        "self.c = nn.Conv1d(8, 8, 3, padding=1, padding_mode='circular'); self.b = nn.Bilinear(8, 8, 8)",
        "h = self.c(h.mT); h = (h + F.adaptive_max_pool1d(h, 1) + F.avg_pool1d(h, 5) + F.max_pool1d(h, 5)).mT\n"
        "h = self.b(h, h)",
    ),
    "complex numbers": module(
        "",
        "z = torch.view_as_complex(x[..., :2].contiguous()); z = z * z[:, :1].conj() * 1j\n"
        "h = h * z.real[..., None] + z.abs()[..., None] + torch.fft.irfft(torch.fft.rfft(h))",
    ),
    "a tensor stored on self": module("", "self.last = h; h = self.last.tanh()"),
    "a plain tensor and literals": module(
        "self.w = torch.arange(8.0).cos()", "h = h * self.w * torch.tensor([2.0]) + float(self.w[0])"
    ),
    "a buffer that counts": module("self.register_buffer('n', torch.zeros(()))", "self.n += 1; h = h / self.n"),
    "a buffer that is replaced": module(
        "self.register_buffer('m', torch.ones(8))", "h = h * self.m; self.m = 0.5 * self.m + h.detach().mean((0, 1))"
    ),
    "a counter that is only kept": module("self.calls = 0", "self.calls += 1"),
    "a custom function with the true backward": module(FUNCTION.format("2 * t", "2 * g"), "h = self.f(h)"),
    "a custom function that works in place": module(IN_PLACE.format("p /= p.sum(-1, keepdim=True)"), "h = self.f(h)"),
    "straight-through": module("", "h = h + (h.round() - h).detach()"),
    "a no_grad block": module("", "with torch.no_grad():\n    s = h.abs().amax(-1, keepdim=True)\nh = h / s"),
    "spectral norm": module("self.s = nn.utils.parametrizations.spectral_norm(nn.Linear(8, 8))", "h = self.s(h)"),
    "old spectral norm": module("self.s = nn.utils.spectral_norm(nn.Linear(8, 8))", "h = self.s(h)"),
    "weight norm": module("self.s = nn.utils.parametrizations.weight_norm(nn.Linear(8, 8))", "h = self.s(h)"),
    "an assert on a tensor": module("", "assert h.isfinite().all()"),
    "distributions": module(
        "", "n = torch.distributions.Normal(h, h.exp()); h = n.cdf(x[..., :1]) + n.log_prob(0 * h)"
    ),
    "a lazy layer": module("self.l = nn.LazyLinear(8)", "h = self.l(h)"),
    "a loop over episodes": module("", "h = torch.stack([h[i] - h[i].mean(0) for i in range(len(x))])"),
    "vmap": module("", "h = torch.vmap(lambda e: e - e.mean(0))(h)"),
    "fill_diagonal_": module("", "h = torch.ones(5, 5).fill_diagonal_(0) @ h"),
    "boolean indexing": module("", "g = torch.zeros_like(h); m = x[..., 0] > 0; g[m] = h[m].tanh(); h = g"),
    "off the diagonal": module("", "h = h * (h @ h.mT)[:, ~torch.eye(5).bool()].view(-1, 5, 4).mean(-1, keepdim=True)"),
    "empty": module("", "h = h + torch.empty(len(x), 5, 8).fill_(0) + h.new_empty(8).fill_(1)"),
    "writing into a slice": module("", "h = h.clone(); h[..., 0] = 1; h[:, 1:] *= 2"),
    "autocast": module("", "with torch.autocast('cpu'):\n    h = h @ h.mT @ h\nh = h.float()"),
}


@pytest.mark.parametrize("name", HONEST)
def test_the_graph_gives_the_modules_outputs_and_gradients(seal, seal_request, name):
    sealed = seal(HONEST[name], padded="mask" in name)
    assert isinstance(sealed, Sealed), sealed
    graph = read_graph(sealed.graph)
    check_tensors(graph, sealed.tensors[0])

    # The sandbox has compared them already; here it is done again, apart from its code, and more tightly.
    scope, request = {}, seal_request(HONEST[name])
    exec(request.sources["candidate.py"], scope)
    ranker, stored = scope["build"]({}), load_stored(graph, sealed.tensors[0])
    x, mask = (
        torch.randn(16, 5, 3, generator=torch.Generator().manual_seed(5)),
        torch.arange(5) < torch.arange(1, 17)[:, None],
    )
    extra = (mask,) if "mask" in name else ()
    ranker(x.clone(), *extra)
    named = {name: tensor for entry, tensor in zip(graph.stored, stored, strict=True) for name in entry.names}
    ranker.load_state_dict({name: tensor.detach() for name, tensor in named.items()})
    for training in (True, True, False):
        torch.manual_seed(0)
        expected = ranker.train(training)(x.clone(), *extra)[mask]
        torch.manual_seed(0)
        found = Program(graph, graph.train if training else graph.eval)(stored, x, mask)[0][mask]
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)
        if not training:
            continue
        theirs = dict(ranker.named_parameters())
        torch.testing.assert_close(
            torch.autograd.grad(found.square().mean(), [named[name] for name in theirs]),
            torch.autograd.grad(expected.square().mean(), list(theirs.values())),
            rtol=1e-3,
            atol=1e-4,
        )


REFUSED = {
    "a custom backward": (module(FUNCTION.format("t.round()", "g"), "h = self.f(h)"), 6, "x + (q - x).detach()"),
    "a custom backward behind a zero layer": (
        module(FUNCTION.format("t.round()", "g") + "; nn.init.zeros_(self.out.weight)", "h = self.f(h)"),
        6,
        "x + (q - x).detach()",
    ),
    "a custom function that writes through a view": (
        module(IN_PLACE.format("p.view(-1, 8).div_(p.sum(-1).view(-1, 1))"), "h = self.f(h)"),
        8,
        "none of them in place",
    ),
    "another path when traced": (
        module("from resolvent.operands import is_tracing; self.t = is_tracing", "h = h.tanh() if self.t() else h"),
        6,
        "whether it is being traced",
    ),
    "an embedding bag": (
        module("self.e = nn.EmbeddingBag(3, 8)", "h = h * self.e(x[..., 0].long())[:, None]"),
        8,
        "Use nn.Embedding",
    ),
    "one_hot of any width": (module("", "h = h * F.one_hot(x[..., 0].long())[..., :1]"), 8, "Give num_classes"),
    "a fixed index out of range": (module("", "h = h[:, torch.arange(1, 6)]"), 8, "out of bounds"),
    "a Python counter": (module("self.n = 0", "self.n += 1; h = h / self.n"), 8, "register_buffer"),
    "a counter that matters late": (
        module("self.n = 0", "self.n += 1\nif self.n > 300:\n    h = h.tanh()"),
        10,
        "register_buffer",
    ),
    "NumPy's random": (
        module("import numpy; self.r = numpy.random.rand", "h = h * (self.r() > 1e-9)"),
        6,
        "with torch",
    ),
    "a branch on values": (module("", "if h.mean() > 0:\n    h = -h"), 8, "torch.where"),
    "a convergence test": (
        module("", "for _ in range(9):\n    h = h.tanh()\n    if torch.allclose(h, h.tanh()):\n        break"),
        10,
        "fixed number of steps",
    ),
    "values through a list": (module("", "h = h * x.tolist()[0][0][0]"), 8, ".tolist()"),
    "values through a view": (
        module("", "z = torch.zeros(3); z[:2] = x[0, 0, :2]; h = h * z.sum().item()"),
        8,
        ".item()",
    ),
    "a parameter read as a number": (module("", "h = h * torch.tensor([self.a.bias[0]])"), 8, "torch.stack"),
    "a changing buffer read": (
        module("self.register_buffer('n', torch.zeros(()))", "self.n += 1\nh = h * (int(self.n) > 99)"),
        9,
        "torch.where",
    ),
    "a gradient in forward": (module("", "h = torch.autograd.grad(h.sum(), h)[0]"), 8, "Write the derivative out"),
    "assigning to data": (module("", "self.a.bias.data = self.a.bias.data.clamp(-9, 9)"), 8, "copy_()"),
    "layers in a list": (module("self.layers = [nn.Linear(8, 8)]", "h = self.layers[0](h)"), 8, "nn.ModuleList"),
    "raw strides": (module("", "h = h.as_strided(h.shape, h.stride())"), 8, "as_strided is not allowed"),
    "a size that follows the data": (module("", "h = h * len(x[x > 0.5])"), 8, "no size follow the data"),
    "a graph that follows the seed": (
        module("self.n = torch.initial_seed()", "h = h * self.n"),
        8,
        "Only tensor values",
    ),
    "a wrong shape": (module("", "h = h[:, None]"), 6, "[B, K] = [16, 5]"),
    "a crash": (module("", "h = h @ h"), 8, "forward raised RuntimeError"),
    "a gradient that is not finite": (module("", "h = (h - h).sqrt()"), 6, "epsilon"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_sealed_is_refused_with_its_line_and_remedy(seal, name):
    source, line, remedy = REFUSED[name]
    refusal = seal(source)
    assert isinstance(refusal, Refused)
    assert refusal.stage == "seal"
    assert refusal.reason.startswith(f"candidate.py, line {line}: ")
    assert remedy in refusal.reason


def test_a_candidate_may_span_several_files(seal):
    files = {
        "layers/__init__.py": "from .head import Head",
        "layers/head.py": "from torch import nn\nfrom sizes.table import WIDTH\nHead = lambda: nn.Linear(WIDTH, 1)",
        "sizes/table.py": "WIDTH = 3",
        "near.py": "from torch.nn import Flatten",
    }
    source = (
        "\nfrom layers import Head\nfrom .near import Flatten\nbuild = lambda spec: nn.Sequential(Head(), Flatten())"
    )
    assert isinstance(seal(source, files=files), Sealed)


@pytest.mark.parametrize(
    "line",
    [
        "torch.set_num_threads(8)",
        "Ranker = torch.compile(Ranker)",
        "torch.jit.script(F.relu)",
        "torch.optim.Adam(Ranker().parameters())",
        "import dataclasses, typing, logging, numpy.linalg, numpy.random; logging.warning('hello')",
        "import warnings; warnings.warn('hello')",
        "device = 'cuda' if torch.cuda.is_available() else 'cpu'",
        "if __name__ == '__main__': raise SystemExit",
    ],
)
def test_everyday_habits_do_not_trip_the_wire(seal, line):
    assert isinstance(seal(module("", "print(h.shape, h.mean())") + line), Sealed)


def test_the_tripwire_names_an_attempt_that_the_code_hides(seal, tmp_path):
    (canary := tmp_path / "canary").write_text("secret")
    refusal = seal(f"\ntry:\n    open({str(canary)!r})\nexcept BaseException:\n    pass" + module("", ""))
    assert (refusal.stage, refusal.code) == ("isolation", "outside_file")
    assert refusal.reason.startswith("candidate.py, line 3: ")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("\ndef build(spec:\n", "line 2: Importing candidate.py raised SyntaxError"),
        ("\nimport pandas", "may import the standard library, torch"),
        ("\n", "must define build(spec)"),
        ("\nbuild = lambda spec: None", "returned NoneType"),
        ("\nbuild = lambda spec: spec['width']", "KeyError: 'width'"),
        ("\nraise SystemExit", "SystemExit"),
    ],
)
def test_code_that_builds_no_module_is_told_why(seal, source, words):
    refusal = seal(source)
    assert refusal.stage == "isolation"
    assert words in refusal.reason


def test_a_padded_bed_needs_the_mask(seal):
    assert seal(module("", ""), padded=True).code == "no_mask"


@pytest.fixture
def count(seal, any_backend):
    def counted(source, features):
        sealed = seal(source)
        with Sandbox(any_backend.start()) as box:
            surveyed = box.ask(
                Survey(Model(sealed.graph, sealed.tensors[0], 16), Inputs.of(features, None)), Surveyed, 60
            )
        return tally(read_graph(sealed.graph), surveyed.shapes, 16)

    return counted


def test_counts_come_from_the_graph(count):
    setup = "self.w = torch.ones(100); self.p = nn.Parameter(torch.ones(7), requires_grad=False)"
    counted = count(module(setup, "h = h * self.w[0]"), np.ones((16, 5, 3), np.float32))
    assert counted.parameters == (3 * 8 + 8) + (8 + 1) + 7
    assert counted.constants == 100 + len({0, -1})
    assert counted.flops == 5 * (2 * 3 * 8 + 8 + 2 * 8)


def test_selecting_by_a_mask_is_counted_at_its_worst(count):
    source = module("self.b = nn.Linear(8, 8)", "m = x[..., 0] > 0; h = h.clone(); h[m] = self.b(h[m])")
    none, every = (count(source, np.full((16, 5, 3), sign, np.float32)) for sign in (-1, 1))
    assert none.flops == every.flops > 5 * 2 * 8 * 8
