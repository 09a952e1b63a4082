from model import Config, Tower

from resolvent.open_submission import fit_module, score_module

score = score_module


def fit(train, spec):
    return fit_module(Tower(Config(spec["F"])), train, spec)
