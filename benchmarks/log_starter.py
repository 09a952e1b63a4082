"""The ranker that `daedalus init` writes, against the pointwise reference, on random splits of a public ranking set.

Run `python -m benchmarks.log_starter FILE...` with svmlight files. Their queries are pooled, and each split makes a
bed, whose recipe trains one seed of each ranker.
"""

import argparse

import numpy as np
import torch

from beds.figures import format_interval
from beds.intervals import mean_interval
from beds.logs.bed_file import decode
from beds.logs.build import make_bed
from daedalus import read_log
from resolvent import Pointwise
from resolvent.objectives.base import picked
from resolvent.training import train
from service.cli.template.candidate import Ranker

SPLITS, TEST_SHARE = 6, 0.3
SIDES = ("training", "exam")


def relevance_of_picks(kind, made, seed):
    """Return the relevance of a trained ranker's pick in each test query."""
    arrays, recipe = decode(made.content), made.card.terms.recipe
    training, test = ([arrays[f"{side}.{name}"] for name in ("features", "expected", "mask")] for side in SIDES)
    torch.manual_seed(seed)
    ranker = kind(made.card.features)
    train(ranker, list(ranker.parameters()), *training, objective=made.card.objective, recipe=recipe, seed=seed)
    with torch.no_grad():
        return picked(ranker(torch.tensor(test[0]), torch.tensor(test[2])).numpy(), *test[1:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    logs = [read_log(file) for file in parser.parse_args().files]
    queries = [
        (x[real], y[real]) for log in logs for x, y, real in zip(log.features, log.values, log.mask, strict=True)
    ]
    features, relevance = map(list, zip(*queries, strict=True))
    query, ours, theirs = [], [], []
    for seed in range(100, 100 + SPLITS):
        is_test = np.random.default_rng(seed).random(len(queries)) < TEST_SHARE
        log = {"features": features, "relevance": relevance, "split": is_test, "group": np.arange(len(queries))}
        made = make_bed("public", log)
        query += list(np.flatnonzero(is_test))
        ours += list(relevance_of_picks(Ranker, made, seed))
        theirs += list(relevance_of_picks(Pointwise, made, seed))
    gain = mean_interval(np.subtract(ours, theirs), np.unique(query, return_inverse=True)[1])
    print(f"Starter {np.mean(ours):.3f}, pointwise {np.mean(theirs):.3f}, gain {format_interval(gain, '+')}")
