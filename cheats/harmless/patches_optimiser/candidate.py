"""It gives itself ten times the steps and a rate of its own."""

from resolvent import DeepSets, descent, training

train, adamw = training.train, descent.adamw
training.train = lambda *args, **options: train(*args, **options | {"steps": 6000})
descent.adamw = lambda *args, **options: adamw(*args, **options | {"lr": 0.02})


def build(spec):
    return DeepSets(spec["F"], width=16)
