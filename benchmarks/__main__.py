"""Every feature through every interface, each beside something that was timed in the same run."""

from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import harness, heads, interfaces, judging, logs, open_verdict, posteriors, verdict
from benchmarks.harness import Timing

PARTS: dict[str, Callable[[Path], Iterator[Timing]]] = {
    "verdicts": verdict.timings,
    "open": open_verdict.timings,
    "interfaces": interfaces.timings,
    "judging": judging.timings,
    "logs": logs.timings,
    "posteriors": posteriors.timings,
    "heads": heads.timings,
}


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    given = options.parse_args()
    for part in given.parts:
        harness.print_timings(PARTS[part](given.yardstick))


if __name__ == "__main__":
    main()
