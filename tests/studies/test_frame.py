from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

from beds.intervals import Estimate
from beds.shift import Shift
from resolvent import DeepSets
from studies.__main__ import main
from studies.lab import Lab, describe
from studies.tables import COMPARED, Published, Table, compared


@dataclass(frozen=True)
class Size:
    count: int


def counted(size, lab):
    if (lab.folder / f"stop-at-{size.count}").exists():
        raise KeyboardInterrupt
    with (lab.folder / "calls").open("a") as calls:
        calls.write(str(size.count))
    return {"values": np.arange(size.count)}


def test_a_stopped_run_resumes_and_a_changed_size_is_measured_afresh(tmp_path):
    (tmp_path / "stop-at-3").touch()
    with pytest.raises(KeyboardInterrupt):
        Lab(tmp_path).cells(counted, map(Size, (1, 2, 3)))
    (tmp_path / "stop-at-3").unlink()
    cells = Lab(tmp_path).cells(counted, map(Size, (1, 2, 3, 4)))
    assert [len(cell["values"]) for cell in cells] == [1, 2, 3, 4]
    assert (tmp_path / "calls").read_text() == "1234"


def test_every_part_of_a_setting_is_in_its_key():
    heads = [DeepSets, partial(DeepSets, width=8), partial(DeepSets, width=9)]
    settings = [*heads, Shift(), Shift(sigma=2), Size(1), (Size(1), 0), (Size(1), 1)]
    assert len({repr(describe(setting)) for setting in settings}) == len(settings)
    with pytest.raises(TypeError, match="cannot hold a function"):
        describe(lambda: 0)


def test_a_comparison_allows_for_the_noise_of_both():
    ours = Estimate(0.5, 0.0299 / 1.96, 1e6)
    rows = [(value, *compared(ours, Published.about(value, 0.04))) for value in (0.549, 0.551)]
    table = Table("Title", "Method.", ("Figure", *COMPARED), rows)
    assert "| 0.549 | 0.500 ± 0.030 | 0.549 ± 0.04 | yes |" in table.markdown()
    assert table[0.551, "Within noise"] is False


@pytest.mark.parametrize("words", [["nothing"], ["shift", "--jobs", "0"], ["shift", "--device", "abacus"]])
def test_bad_arguments_are_refused(words, capsys):
    with pytest.raises(SystemExit):
        main(words)
    assert "error:" in capsys.readouterr().err
