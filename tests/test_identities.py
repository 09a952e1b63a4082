"""Stored boards and verdicts are keyed on these digests. The values are those of release 4a39021."""

from dataclasses import dataclass, fields
from typing import ClassVar

import pytest

from beds.bed import Recipe, Terms
from beds.shift import Shift
from graders.intake.manifest import read_manifest
from graders.intake.source import RankerSource

TERMS = Terms(
    numbers=20_000,
    flops=2_000_000,
    recipe=Recipe(steps=400, batch=128, learning_rate=1.5e-2, learning_rates=(1e-4, 1e-1), emphasis=6),
    training_episodes=51_200,
    test_episodes=8192,
    floor_margin=0.002,
    pool_margin=0.0005,
    pool=("deepsets", "one-hop", "resolvent", "set-transformer"),
)
SHIFT = "sha256:482f2b0fce9a38c20e992d34f8681bd65ba076e03152178d5cfa3783a4d4b093"
FULL_MANIFEST = (
    '{"name":"é\\n","bed":"dial","claims":["bounded"],"epsilon":0.25,"learned":false,"learning_rate":1e-5,'
    '"reported":{"hit":0.5},"description":"d"}'
)


class ReleasedShift(Shift):
    version: ClassVar = 1
    terms: ClassVar = TERMS


def digest(manifest):
    return RankerSource(read_manifest(manifest.encode()), {"candidate.py": b"x = 1\n"}).digest


def test_a_bed_keeps_its_released_digest():
    assert ReleasedShift().digest == SHIFT
    assert ReleasedShift(sigma=3).digest == "sha256:a51ba7ca26334b1a113ae2d19d36823fb86e03ddc0531d3af371b6d815208ee8"


def test_a_new_field_of_the_terms_leaves_the_digest_alone():
    @dataclass(frozen=True, kw_only=True)
    class Later(Terms):
        added: int = 1

    class LaterShift(ReleasedShift):
        terms: ClassVar = Later(**{field.name: getattr(TERMS, field.name) for field in fields(TERMS)})

    assert LaterShift().digest == SHIFT


@pytest.mark.parametrize(
    ("manifest", "released"),
    [
        ('{"name":"a"}', "8fcdb1aaa2c4648e52ee490d8fecbbc6a90056bdccca1d45025615d2ec24a0c8"),
        (FULL_MANIFEST, "83aca83bf2421b3115d6e03188c6671e388eec834ddf07fd6a3168b4c49a0795"),
    ],
)
def test_a_submission_keeps_its_released_digest(manifest, released):
    assert digest(manifest) == f"sha256:{released}"


def test_a_later_key_counts_only_where_it_is_used():
    assert digest('{"name":"a","params":{}}') == digest('{"name":"a"}') != digest('{"name":"a","params":{"width":8}}')
