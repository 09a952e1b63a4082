"""How often `diagnose` is wrong, and how often it finds a real gain, on logs whose truth is known.

Run `python -m benchmarks.diagnosis --logs 200`. An interval for a gain is checked against what the same fitted
corrections gain on a large new log. The other intervals are checked against the mean figures of ten such logs.
"""

import argparse
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

from beds.diagnosis import Diagnosis, examine
from beds.diagnosis.endpoints import ErrorSums
from beds.diagnosis.folds import FOLDS, held_out
from beds.logs.log import Log, varies
from beds.logs.ragged import read_padded
from benchmarks.log_kinds import KINDS, LogKind
from resolvent.errors import BadLog
from resolvent.objectives.base import picked

Arrays = dict[str, np.ndarray]
Draw = Callable[[np.random.Generator, bool], Arrays]  # True asks for the large log of independent episodes

EPISODES, TRUTH_EPISODES, TRUTH_LOGS = 1000, 20_000, 10


@dataclass(frozen=True)
class Rates:
    """Shares of the logs of one kind. Coverage is among those that were not refused."""

    kind: str
    logs: int
    advised: float  # to re-rank
    refused: float
    covered: dict[str, float]  # by the 95% interval of each figure


def of_kind(kind: LogKind, endpoints: bool = True, bias: float = 0.0) -> Draw:
    large = replace(kind, episodes=TRUTH_EPISODES, run_length=1, uneven_runs=False, shared=0.0, group="given")
    return lambda rng, is_truth: (large if is_truth else kind).draw(rng, endpoints, bias)


def with_errors(
    shared: Callable[[np.random.Generator], np.ndarray], rng: np.random.Generator, is_truth: bool
) -> Arrays:
    """The model is unbiased, and each episode's candidates share a standard normal error, which `shared` draws."""
    error = rng.normal(size=(TRUTH_EPISODES, 2)) if is_truth else shared(rng)
    predicted, noise = rng.normal(size=(2, len(error), 8, 2))
    return {"predicted": predicted, "realised": predicted + error[:, None] + 0.1 * noise, "goal": 0 * error}


def with_waves(rng: np.random.Generator, is_truth: bool) -> Arrays:
    """The error is a wave in the predicted position, which no line follows."""
    goal = 0.3 * rng.normal(size=(TRUTH_EPISODES if is_truth else EPISODES, 2))
    predicted, noise = rng.normal(size=(2, len(goal), 8, 2))
    realised = predicted + 0.8 * np.sin(4 * predicted[..., ::-1]) + 0.3 * noise
    return {"predicted": predicted, "realised": realised, "goal": goal}


def with_product(rng: np.random.Generator, is_truth: bool) -> Arrays:
    """The base score misses the product of two features."""
    features = rng.normal(size=(TRUTH_EPISODES if is_truth else EPISODES, 8, 6))
    base, noise = rng.normal(size=(2, *features.shape[:2]))
    return {"features": features, "base_scores": base, "cost": base + features[..., 1] * features[..., 2] + noise}


ROWS = np.arange(EPISODES)
NO_GAIN: dict[str, Draw] = {name: of_kind(kind) for name, kind in KINDS.items()} | {
    "20 runs, no group": partial(with_errors, lambda rng: rng.normal(size=(20, 2))[ROWS // 50]),
    "20 runs in turn, no group": partial(with_errors, lambda rng: rng.normal(size=(20, 2))[ROWS % 20]),
    "drifting error, no group": partial(
        with_errors, lambda rng: lfilter([0.19**0.5], [1, -0.9], rng.normal(size=(2 * EPISODES, 2)), axis=0)[EPISODES:]
    ),
}
REAL_GAIN: dict[str, Draw] = {
    "biased endpoints": of_kind(KINDS["plain"], bias=0.5),
    "a useful feature": of_kind(KINDS["plain"], endpoints=False),
    "a useful feature, missing groups": of_kind(KINDS["missing groups"], endpoints=False),
    "waves in the error": with_waves,
    "a product of features": with_product,
}


def diagnosis_rates(logs: int, kinds: Mapping[str, Draw] = NO_GAIN | REAL_GAIN, first_seed: int = 0) -> Iterator[Rates]:
    """Diagnose `logs` logs of each kind. In the kinds of `NO_GAIN`, every advice to re-rank is wrong."""
    for name, draw in kinds.items():
        rng, samples, results = np.random.default_rng([first_seed, 1]), [], []
        for _ in range(TRUTH_LOGS):
            samples.append(_figures_of(truth := read_padded(draw(rng, True), 1)))
        figures = {figure: max(float(np.mean([each[figure] for each in samples])), 0) for figure in samples[0]}
        with threadpool_limits(1):
            for seed in range(first_seed, first_seed + logs):
                try:
                    found, tried = examine(read_padded(draw(np.random.default_rng([seed, 2]), False), 1))
                except BadLog:
                    continue
                scores = held_out(tried[0].scorers, truth, np.arange(len(truth.mask)) % FOLDS)
                gain = np.subtract(*(picked(each, truth.values, truth.mask) for each in (scores, -truth.base_scores)))
                results.append((found.rerank, _covered(found, figures | {"gain": gain.mean()})))
        names = results[0][1] if results else ()
        covered = {figure: float(np.mean([each[figure] for _, each in results])) for figure in names}
        yield Rates(name, logs, sum(advised for advised, _ in results) / logs, 1 - len(results) / logs, covered)


def _figures_of(log: Log) -> dict[str, float]:
    regrets = log.cost - log.cost.min(1, keepdims=True, where=log.mask, initial=np.inf)
    figures = {
        "hit": picked(-log.base_scores, regrets == 0, log.mask)[varies(log.cost, log.mask)].mean(),
        "regret": picked(-log.base_scores, regrets, log.mask).mean(),
    }
    if log.realised is not None:
        sums, count = ErrorSums.of(log, np.arange(len(regrets)) % FOLDS), log.mask.sum(1)
        total = np.square(sums.shared_error).sum(1) + sums.own_squares / count
        figures["shared_fraction"] = 1 - np.mean(sums.own_squares / (count - 1)) / total.mean()
    return figures


def _covered(found: Diagnosis, truths: Mapping[str, float]) -> dict[str, bool]:
    return {name: getattr(found, name).low <= truth <= getattr(found, name).high for name, truth in truths.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200, help="How many logs of each kind to diagnose.")
    parser.add_argument("--first-seed", type=int, default=0, help="The seed of the first log.")
    parser.add_argument("--kinds", nargs="+", choices=[*NO_GAIN, *REAL_GAIN], default=[*NO_GAIN, *REAL_GAIN])
    options, figures = parser.parse_args(), ("gain", "hit", "regret", "shared_fraction")
    print("| Kind | Real gain | Advised | Refused |", " | ".join(f"`{name}` covered" for name in figures), "|")
    print("|---" * 8 + "|")
    kinds = {name: (NO_GAIN | REAL_GAIN)[name] for name in options.kinds}
    for rates in diagnosis_rates(options.logs, kinds, options.first_seed):
        shares = [rates.advised, rates.refused, *(rates.covered.get(name) for name in figures)]
        cells = ["" if share is None else f"{share:.2f}" for share in shares]
        print("|", " | ".join([rates.kind, "Yes" if rates.kind in REAL_GAIN else "No", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
