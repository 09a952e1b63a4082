"""Beds by name, such as `shift` or `shift:sigma=3,share=0.5`."""

from pydantic import ValidationError

from beds.bed import Bed
from beds.chain import Chain
from beds.dial import Dial, DialCost
from beds.push import Push
from beds.shift import Shift, ShiftWide
from beds.torus import Torus

BEDS: dict[str, type[Bed]] = {kind.family: kind for kind in (Shift, ShiftWide, Dial, DialCost, Torus, Chain, Push)}
PUBLISHED_NAMES = {"planning_consequence_v0": "shift", "planning_consequence_v1": "shift-wide"}


class UnknownBed(ValueError):
    """The name is not a bed's, or its settings are wrong."""


def find_bed(name: str) -> Bed:
    family, _, changes = (part.strip() for part in name.partition(":"))
    kind = BEDS.get(PUBLISHED_NAMES.get(family, family))
    if kind is None:
        raise UnknownBed(f"There is no bed {family!r:.60}. The beds are: {', '.join(BEDS)}.")
    settings: dict[str, str] = {}
    for change in changes.split(",") if changes else ():
        key, equals, value = (part.strip() for part in change.partition("="))
        if not equals or key not in kind.model_fields or key in settings:
            raise UnknownBed(
                f"Cannot read {change!r:.60}. Give each setting of {kind.family} at most once, as name=value. "
                f"Its settings are: {', '.join(kind.model_fields)}."
            )
        settings[key] = value
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        problems = "; ".join(
            ": ".join([*map(str, each["loc"]), each["msg"].removeprefix("Value error, ")]) for each in error.errors()
        )
        raise UnknownBed(f"Wrong settings for {kind.family}. {problems}.") from None
