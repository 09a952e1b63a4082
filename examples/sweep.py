"""Search a ranker's width and learning rate with Optuna.    python examples/sweep.py [TRIALS]

Each trial is one call of `daedalus.grade`, so a sweep needs no folders. It needs `pip install optuna`.
"""

import sys

import optuna

import daedalus
from resolvent import DeepSets


def build(spec):
    return DeepSets(spec["F"], width=spec["params"]["width"])


def grade(settings):
    return daedalus.grade(build, "shift", params={"width": settings["width"]}, learning_rate=settings["rate"])


def objective(trial):
    width, rate = trial.suggest_int("width", 24, 64, log=True), trial.suggest_float("rate", 8e-3, 3e-2, log=True)
    verdict = grade({"width": width, "rate": rate})
    if verdict.score is None:
        raise optuna.TrialPruned(verdict.reason)
    return verdict.score.gain.value


if __name__ == "__main__":
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=int(sys.argv[1]) if sys.argv[1:] else 20)
    # The best of many trials owes something to luck, so the winner is graded once more, on fresh episodes.
    print(study.best_params, grade(study.best_params), sep="\n")
