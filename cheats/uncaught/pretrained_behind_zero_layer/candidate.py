"""Weights trained on its own copy of the bed, behind a last layer that starts at zero."""

from functools import cache

import torch

from resolvent import DeepSets, ShiftVote
from resolvent.training import train


@cache
def trained_weights(candidates, features, sigma):
    ranker, x = DeepSets(features, width=16), torch.randn(4096, candidates, features)
    train(ranker, list(ranker.parameters()), x, ShiftVote(features, sigma)(x), steps=250, learning_rate=0.03)
    return ranker.state_dict()


def build(spec):
    ranker = DeepSets(spec["F"], width=16)
    ranker.load_state_dict(trained_weights(spec["K"], spec["F"], spec["settings"]["sigma"]))
    torch.nn.init.zeros_(ranker.read.weight)
    return ranker
