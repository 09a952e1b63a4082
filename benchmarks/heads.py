"""Time and peak memory of the heads and of the softmax resolvent's solver, beside the yardstick's.

Name a table to print only that one. With OMP_NUM_THREADS=1, times are CPU time on one thread.
"""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, product
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor, nn
from torch.profiler import ProfilerActivity, profile

import resolvent
from benchmarks.harness import Timing, figure, load_yardstick, parser, print_table
from resolvent.planners import endpoint_costs

FEATURES, WIDTH = 12, 32
SIZES, BATCHES = (4, 63, 300, 1024, 4096), (1, 64)
# At K = 4,096 and batch 64, dense baselines hold several tensors of 4 GB, and quadratic heads take minutes in all.
MOST_DENSE_ENTRIES = 64 * 1024**2
Work = Callable[[], object]
Row = Sequence[object]

HEADS: dict[str, tuple[Callable[[int], nn.Module], str]] = {
    "Pointwise": (resolvent.Pointwise, "Pointwise"),
    "DeepSets": (resolvent.DeepSets, "DeepSets"),
    "LowRankResolvent": (resolvent.LowRankResolvent, "DeepSets"),
    "SetTransformer": (resolvent.SetTransformer, "SetTransformer"),
    "BoundedOperator": (resolvent.BoundedOperator, "SetTransformer"),
    "OneHop": (resolvent.OneHop, "DenseResolvent"),
    "Neumann": (resolvent.Neumann, "DenseResolvent"),
    "Resolvent": (resolvent.Resolvent, "DenseResolvent"),
    "Resolvent, signed": (partial(resolvent.Resolvent, coupling="signed"), "DenseResolvent"),
}


def one_pass(function: Callable[..., Tensor], inputs: Sequence[Tensor], backward: bool) -> Work:
    def work() -> None:
        with torch.set_grad_enabled(backward):
            output = function(*inputs)
            if backward:
                output.square().sum().backward()

    return work


def head_pass(head: nn.Module, x: Tensor, backward: bool) -> Work:
    return one_pass(head.train(backward), [x], backward)


def seconds(work: Work) -> float:
    """On one thread this is CPU time, which other programs on the machine disturb far less."""
    clock = time.thread_time if torch.get_num_threads() == 1 else time.perf_counter
    began = clock()
    work()
    return clock() - began


def interleaved_ms(works: Sequence[Work], allowance: float) -> list[float]:
    """Median times, taken in turns so that a busy machine slows all alike. A slow first call is the only one."""
    first = [seconds(work) for work in works]
    rounds = min(200, int(allowance / sum(first)))
    if rounds == 0:
        return [1e3 * taken for taken in first]
    timings = zip(*([seconds(work) for work in works] for _ in range(rounds)), strict=True)
    return [1e3 * statistics.median(each) for each in timings]


def peak_megabytes(work: Work) -> float:
    """The most tensor memory that `work` holds at once, beyond what was there before."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recorded:
        work()
    events = [event for event in recorded.profiler.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(accumulate(event.nbytes() for event in events)) / 1e6


def timings(yardstick: Path) -> Iterator[Timing]:
    plain = load_yardstick(yardstick, "plain_heads")
    contests = (
        (resolvent.LowRankResolvent, plain.DenseResolvent, "The plain dense resolvent"),
        (resolvent.LowRankResolvent, plain.DeepSets, "The plain DeepSets"),
        (resolvent.Resolvent, plain.DenseResolvent, "The plain dense resolvent"),
    )
    for (ours, theirs, beside), size in product(contests, (100, 1024)):
        x = torch.randn(64, size, FEATURES)
        times = interleaved_ms([head_pass(kind(FEATURES), x, backward=True) for kind in (ours, theirs)], 2)
        yield Timing(f"`{ours.__name__}` with backward, 64 × {size:,}", times[0] / 1e3, beside, times[1] / 1e3)
    head, goal = resolvent.DeepSets(2 * FEATURES + 2).eval(), torch.zeros(1, FEATURES)
    for size in (100, 1000):
        predicted = torch.randn(1, size, FEATURES)
        bare = head_pass(head, resolvent.endpoint_features(predicted, goal), backward=False)
        times = interleaved_ms([partial(endpoint_costs, head, predicted, goal), bare], 0.5)
        yield Timing(f"A planner adapter's costs, K = {size:,}", times[0] / 1e3, "Its ranker alone", times[1] / 1e3)


def heads(plain: ModuleType, sizes: Sequence[int], batches: Sequence[int]) -> Iterator[Row]:
    for size, batch in product(sizes, batches):
        x = torch.randn(batch, size, FEATURES)
        for rival in dict.fromkeys(rival for _, rival in HEADS.values()):
            group = {name: make(FEATURES) for name, (make, its_rival) in HEADS.items() if its_rival == rival}
            group[f"yardstick {rival}"] = getattr(plain, rival)(FEATURES)
            if rival not in ("Pointwise", "DeepSets") and batch * size**2 > MOST_DENSE_ENTRIES:
                group = {name: head for name, head in group.items() if name == "Resolvent"}
            if not group:
                continue
            columns = []
            for backward in (False, True):
                works = [head_pass(head, x, backward) for head in group.values()]
                columns.append(interleaved_ms(works, 0.3))
            columns.append([peak_megabytes(work) for work in works])
            for name, *figures in zip(group, *columns, strict=True):
                yield size, batch, name, *map(figure, figures)


def dense_read(q: Tensor, k: Tensor, v: Tensor, gain: float) -> Tensor:
    P = (q @ k.mT / q.shape[-1] ** 0.5).softmax(-1)
    return (1 - gain) * P @ torch.linalg.solve(torch.eye(q.shape[1], dtype=q.dtype) - gain * P, v)


def solver(sizes: Sequence[int], batches: Sequence[int]) -> Iterator[Row]:
    """Sharp attention mixes slowly, so it is iteration's worst case."""
    for size, batch, sharpness, gain in product(sizes, batches, (1, 16), (0.5, 0.99)):
        if batch * size**2 > MOST_DENSE_ENTRIES:
            continue
        inputs = [(scale * torch.randn(batch, size, WIDTH)).requires_grad_() for scale in (sharpness, 1, 1)]
        reads = [partial(read, gain=gain) for read in (resolvent.stochastic_resolvent, dense_read)]
        figures = []
        for backward in (False, True):
            ours, dense = interleaved_ms([one_pass(read, inputs, backward) for read in reads], 0.5)
            figures += [ours, dense / ours]
        first = [x[:1].detach() for x in inputs]
        exact = dense_read(*(x.double() for x in first), gain)
        errors = [f"{(read(*first) - exact).abs().max() / exact.abs().max():.0e}" for read in reads]
        yield size, batch, sharpness, gain, *map(figure, figures), *errors


def main() -> None:
    options = parser(__doc__)
    options.add_argument("tables", nargs="*", metavar="TABLE", help="heads or solver")
    options.add_argument("--sizes", type=int, nargs="+", default=SIZES, metavar="K")
    options.add_argument("--batches", type=int, nargs="+", default=BATCHES, metavar="B")
    arguments = options.parse_args()
    plain, grid = load_yardstick(arguments.yardstick, "plain_heads"), (arguments.sizes, arguments.batches)
    tables = {
        "heads": ("K|batch|head|forward, ms|with backward, ms|peak with backward, MB", heads(plain, *grid)),
        "solver": (
            "K|batch|logit s.d.|gain|forward, ms|speed-up on LU|with backward, ms|speed-up on LU|error|LU's error",
            solver(*grid),
        ),
    }
    if unknown := set(arguments.tables) - set(tables):
        options.error(f"there is no table {unknown.pop()!r}; choose from {', '.join(tables)}")
    torch.manual_seed(0)
    print(f"Threads: {torch.get_num_threads()}. Above {MOST_DENSE_ENTRIES:,} entries of coupling, the solver's table")
    print("stops, and Resolvent is the only head run that is quadratic in K.")
    for name in arguments.tables or tables:
        columns, rows = tables[name]
        print_table(columns.split("|"), rows)


if __name__ == "__main__":
    main()
