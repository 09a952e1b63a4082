"""The worked example, end to end, against the real pytorch-mppi."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

from examples.mppi.world import CANDIDATES, FIX_NOISE, STEPS, Pilot, World, final_distances, log_episodes
from resolvent import Distance
from studies.closed_loop import top_tenth

ROOT = Path(__file__).parents[1]


def test_the_example_logs_diagnoses_grades_and_steers_better_with_the_winner(settings, tmp_path, monkeypatch):
    if settings.sandbox:
        monkeypatch.setenv("DAEDALUS_SANDBOX", settings.sandbox)
    command = [sys.executable, "-m", "examples.mppi", "--out", tmp_path, "--logged", "20", "--trials", "30"]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert "is shared. Re-rank." in ended.stdout
    assert re.search(r"\w+ is (admissible|accepted)\.", ended.stdout), ended.stdout
    # So short a log is not enough to help a planner that replans at every step. The study measures that case.
    plain, ranked = map(int, re.findall(r"whole plan, arrives in (\d+) of 30", ended.stdout))
    assert ranked > plain


def test_two_pilots_meet_the_same_voyages():
    """So the distance rule, through the adapter, steers just as plain MPPI does."""
    plain, adapted = (
        final_distances(World(), Pilot(ranker), range(5)) for ranker in (None, Distance(6, columns=(0, 1)))
    )
    np.testing.assert_allclose(adapted, plain, atol=1e-3)
    assert len(set(plain)) == 5


def test_with_a_true_model_the_logged_error_is_the_position_fix_alone():
    log = log_episodes(World(whirl=0), Pilot(), range(10))
    assert log["predicted"].shape == (10 * STEPS, CANDIDATES, 2)
    error = torch.from_numpy(log["realised"] - log["predicted"])
    assert error.std(1).max() < 1e-5
    assert 0.8 < error.std() / FIX_NOISE < 1.2


def test_the_top_tenth_is_scored_on_what_really_happened():
    log, distance = log_episodes(World(), Pilot(), range(2)), Distance(6, columns=(0, 1))
    assert top_tenth(distance, log | {"realised": log["predicted"]}).tolist() == [1, 1]
    assert top_tenth(distance, log).max() < 0.9
