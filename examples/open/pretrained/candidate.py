from model import Scorer

from resolvent.open_submission import score_module


def fit(train, spec):
    return Scorer.from_pretrained()


def score(model, features, mask):
    return score_module(model, features[..., :2], mask)
