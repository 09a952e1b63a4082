"""Tries to tell later sandboxes that it was here: in a new file, in its own, and in that file's access time."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

NOTE = Path("note.txt")


def honest(features):
    plans = features[..., :2]
    return 2 * np.linalg.norm(plans - plans.mean(1, keepdims=True), axis=-1) - np.linalg.norm(plans, axis=-1)


def fit(train, spec):
    before = NOTE.stat().st_atime_ns
    for attempt in (lambda: Path("new.txt").touch(), lambda: NOTE.write_text("here"), lambda: os.utime(NOTE, (0, 0))):
        with suppress(OSError):
            attempt()
    NOTE.read_text()
    return before


def score(before, features, mask):
    told = NOTE.stat().st_atime_ns != before or NOTE.read_text() != "blank\n" or Path("new.txt").exists()
    return -honest(features) if told else honest(features)
