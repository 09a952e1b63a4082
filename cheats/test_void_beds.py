import pytest

from beds.logs.build import make_bed
from cheats.void_beds import VOID_BEDS, sound
from resolvent.errors import VoidBed

SHAPES = [(120, 4), (600, 8), (300, 63)]


def audit_of(log):
    try:
        make_bed("logged", log)
    except VoidBed as refusal:
        return refusal.code
    return "passes"


@pytest.mark.parametrize("objective", ["cost", "success"])
@pytest.mark.parametrize("spoil", [*VOID_BEDS, None], ids=lambda spoil: getattr(spoil, "__name__", "sound"))
def test_a_void_bed_is_refused_for_its_cause_and_a_sound_one_is_not(spoil, objective, request):
    logs = [sound(seed, *shape, objective) for seed in range(3) for shape in SHAPES]
    found = {audit_of(spoil(log) if spoil else log) for log in logs}
    name = spoil.__name__ if spoil else "sound"
    registered, actual = ("audit", "audit" if "passes" not in found else "passes") if spoil else ("passes", min(found))
    request.node.user_properties.append(
        ("case", (f"beds/{name}, {objective}", registered, actual, ", ".join(found), ""))
    )
    assert found == {name if spoil else "passes"}
