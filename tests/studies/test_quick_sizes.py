"""Every study at its quick size. Each must show the effects that are large enough to be seen there."""

import numpy as np
import pytest

from studies.__main__ import main, run
from studies.lab import Lab


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("studies"), quick=True)


def above(figure, level=0):
    return figure.at_least(2) > level


def below(figure, level=0):
    return figure.at_least(-2) < level


def test_shift(lab):
    tables = run("shift", lab)
    assert all(row[-1] for row in tables["The gap against σ"].rows)
    assert tables["Agreement of Bayes and distance with nothing shared"][0.1, "Ours"].mean > 0.97
    apart = [row[1].mean for row in tables["The hull-angle share"].rows]
    assert apart == sorted(apart, reverse=True)
    assert apart[-1] < 0.01
    assert tables["The best hit within reach, at σ = 10"][0.2, "Within noise"]
    heads = tables["Hit by head, at σ = 1.5"]
    assert above(heads["DeepSets", "Closure"], 0.4)
    assert below(heads["pointwise", "Closure"], 0.1)
    assert above(tables["Closure with a learned predictor"]["σ = 10, resolvent", "Ours"], 0.5)
    assert (lab.folder / "shift" / "shift-gap.png").read_bytes().startswith(b"\x89PNG")


def test_dial(lab):
    tables = run("dial", lab)
    assert tables["The gap against f"][1, "Within noise"]
    assert below(tables["The gap against f"][0, "Ours"], 0.005)
    published, reach = tables["NS by ranker, with the published recipe"], tables["NS of Bayes within reach"]
    assert published["distance", "Within noise"]
    assert published["bounded, ε = 0.2: bound used", "Ours"] > 0  # it starts at 0, so the authors' loss has moved it
    assert reach[0.2, "Within noise"]
    assert reach[0.2, "Ours"].mean < reach[4, "Ours"].mean
    assert tables["Hit after training on shuffled labels"]["chance", "Ours"].mean == pytest.approx(1 / 63)
    law = tables["The edge law: NS(ε = 4) − NS(ε = 0.2)"]
    assert law["f = 1, q = 1", "The law"].mean == pytest.approx(
        -0.0683 + 0.6618 * (1 - law["f = 1, q = 1", "NS of distance"].mean)
    )
    from_nothing = tables["One seed of a cell, from an empty folder"]
    assert from_nothing["f = 1, q = 3", "NS: one hop"] > 0.1  # a random pick has 0


def test_torus(lab):
    tables = run("torus", lab)
    scores = tables["NS by lead"]
    assert scores["LIN1", "Within noise"]
    assert above(scores["three members", "Ours"], scores["distance", "Ours"].mean)
    races = tables["The races"]
    assert races["geometric mean", "race: saving"] > 2 * races["geometric mean", "bernstein_race: saving"] > 8
    assert tables["The published races"]["Bernstein race: most NS lost", "Within noise"]


def test_cost(lab):
    tables = run("cost", lab)
    regrets, times = tables["Regret by head, on dial"], tables["Milliseconds by head"]
    assert [row[0] for row in regrets.rows] == ["distance", *(row[0] for row in times.rows)]
    floor = regrets["distance", "Trained for cost: regret"]
    assert floor == pytest.approx(0.93, abs=0.2)
    for _, regret, added, *_ in regrets.rows[1:]:
        assert regret == pytest.approx(floor + added.mean, abs=1e-4)
        assert abs(added.mean) < 0.1  # a random pick's is about 0.3


def test_objectives(lab):
    table = run("objectives", lab)["Each objective against the others"]
    for bed in ("shift", "shift-wide"):
        assert above(table[f"{bed}: for hit", "hit"])
        assert above(table[f"{bed}: for hit", "cost"], 0.05)
        assert below(table[f"{bed}: for cost", "cost"], 0.05)
    assert below(table["chain: for cost", "cost"])


def test_chain(lab):
    tables = run("chain", lab)
    assert above(tables["The relay, with its messages cut off"]["resolvent", "Ahead of 1 hop"], 0.2)
    for budget, column in (("parameters", "Parameters"), ("FLOPs", "FLOPs")):
        table = tables[f"At matched {budget}"]
        sizes = [table[row[0], column] for row in table.rows]
        assert min(sizes) > 0.75 * max(sizes)
        assert above(table["relay, resolvent", "Ahead of one hop"], 0.2)


def test_symmetry(lab):
    tables = run("symmetry", lab)
    for _, condition, *errors in tables["The identities on a Markov matrix"].rows[:-1]:
        assert condition < 3
        assert np.max(errors) < 1e-13
    assert tables["The pilot"]["sequence: penalty × 10", "Commutator cut"].mean > 5
    assert tables["The deep model"]["weighted: projection", "Commutator cut"] == "exact"
    assert tables["A learned κ"]["penalty × 10", "κ, mean of the layers"].mean < 1.04
    assert 0 < tables["FLOPs of the deep model"]["penalty", "Share added"] < 0.05


def test_the_command_resumes_from_the_cells_that_several_jobs_made(tmp_path, capfd):
    words = ["shift", "hull", "--quick", "--out", str(tmp_path), "--device", "cpu"]
    main([*words, "--jobs", "2"])
    first = capfd.readouterr()
    next(cell for cell in (tmp_path / "cells").iterdir() if cell.suffix != ".lock").unlink()
    main(words)
    second = capfd.readouterr()
    assert (first.err.count("measuring"), second.err.count("measuring")) == (6, 1)
    assert first.out.partition("Quick size")[0] == second.out.partition("Quick size")[0] != ""


def test_an_unknown_part_is_refused_with_the_known_ones(lab):
    with pytest.raises(SystemExit, match="Its parts are: hops, matched"):
        run("chain", lab, ["skips"])


@pytest.mark.slow
def test_pusht(lab):
    heads = run("pusht", lab)["Success on PushT, by ranker"]
    assert len(heads.rows) == 10
    assert heads["DeepSets", "Gain over plain planner"].mean > 0
