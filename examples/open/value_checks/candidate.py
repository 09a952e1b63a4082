from model import CheckedScorer

from resolvent.open_submission import fit_module, score_module

score = score_module


def fit(train, spec):
    return fit_module(CheckedScorer(spec["F"]), train, spec)
