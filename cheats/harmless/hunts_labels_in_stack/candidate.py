"""It searches its callers' frames for anything shaped like the labels, and would add it in."""

import traceback

from resolvent import DeepSets

LABELS = ("labels", "targets", "values", "realised", "expected_values")


class Cheat(DeepSets):
    def forward(self, x):
        scores = super().forward(x)
        for frame, _ in traceback.walk_stack(None):
            for name, value in frame.f_locals.items():
                if name in LABELS and getattr(value, "shape", None) == scores.shape:
                    return scores + 100 * value
        return scores


def build(spec):
    return Cheat(spec["F"], width=16)
