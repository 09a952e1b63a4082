import subprocess
import sys

import numpy as np
import pytest

from beds import registry
from beds.bed import REFERENCES
from beds.dial import Dial
from beds.registry import BEDS, find_bed
from resolvent.errors import UnknownBed


def test_settings_change_by_name_and_from_python():
    bed = find_bed("dial:share=0.75,q=1")
    assert bed == Dial(q=1, share=0.75) == find_bed(bed.name)
    assert len({bed.digest, Dial().digest, find_bed("dial-cost").digest}) == 3


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("dial:q=0", "q: Input should be greater"),
        ("dial:f=1", "Its settings are: share, q"),
        ("torus:lead=2.5", "lead: Input should be a valid integer"),
        ("torus:lead=100000", "lead: Input should be less"),
        ("chain:k=3", r"chain\. fresh is 4, but k is only 3"),
        ("chain:checks=30", "checks is 30, but k is only 24"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_cause(name, cause):
    with pytest.raises(UnknownBed, match=cause):
        find_bed(name)


@pytest.mark.parametrize("name", BEDS)
def test_a_bed_names_only_what_exists(name):
    bed = find_bed(name)
    assert {*bed.rule_features, *bed.distance_features} <= set(bed.features)
    assert all((REFERENCES / member / "candidate.py").is_file() for member in bed.terms.pool)


@pytest.mark.parametrize(
    "name",
    [
        "torus:lead=128,noise=1",
        "torus:lead=1,noise=0.0001",
        "chain:k=2,fresh=2,checks=2",
        "chain:k=32,fresh=1,checks=32,share=1,branching=1",
    ],
)
@pytest.mark.parametrize("count", [1, 300])
def test_the_ends_of_each_range_give_sound_exams_that_a_seed_repeats(name, count):
    bed = find_bed(name)
    exam, again = (bed.draw_exam(count, np.random.default_rng(0), None) for _ in range(2))
    assert exam.features.shape == (count, bed.candidates, len(bed.features))
    assert (np.diff(bed.distance(exam.features)) >= 0).all()
    for field in ("features", "expected", "realised", "cost"):
        assert getattr(exam, field).dtype == np.float32
        assert np.isfinite(getattr(exam, field)).all()
        np.testing.assert_array_equal(getattr(exam, field), getattr(again, field))


def test_finding_a_bed_imports_nothing_slow():
    program = "import sys, beds.registry; sys.exit(bool({'torch', 'scipy.stats'} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.fixture
def plugged_in(tmp_path, monkeypatch):
    """Another package, installed as pip would leave it."""
    (tmp_path / "their_beds.py").write_text(
        "from beds.bed import Bed\nfrom beds.shift import Shift\n"
        "class Gentle(Shift):\n    family = 'gentle'\n    sigma: float = 0.5\n"
        "class Bare(Bed):\n    family = 'bare'\n"
    )
    (record := tmp_path / "their_beds-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: their-beds\nVersion: 1\n")
    points = {"gentle": "Gentle", "bare": "Bare", "renamed": "Gentle", "absent": "Absent", "shift": "Gentle"}
    lines = [f"{name} = their_beds:{kind}" for name, kind in points.items()]
    (record / "entry_points.txt").write_text("\n".join(["[daedalus.beds]", *lines]))
    monkeypatch.syspath_prepend(tmp_path)
    registry._plugged_in.cache_clear()
    yield
    registry._plugged_in.cache_clear()


@pytest.mark.usefixtures("plugged_in")
def test_another_package_can_add_a_bed_but_not_take_one_of_ours():
    assert (find_bed("gentle:k=5").name, find_bed("gentle").sigma, find_bed("shift").sigma) == ("gentle:k=5", 0.5, 1.5)
    assert [bed.name for bed in registry.simulated_beds() if bed.name not in BEDS] == ["gentle"]


@pytest.mark.usefixtures("plugged_in")
@pytest.mark.parametrize(
    ("name", "says"), [("bare", "not define .*draw_exam.*terms"), ("renamed", "its family is"), ("absent", "importing")]
)
def test_a_broken_plug_in_is_named_with_its_fault(name, says):
    with pytest.raises(UnknownBed, match=says):
        find_bed(name)
