"""Beds by name, such as `shift` or `shift:sigma=3,share=0.5`: our own, other packages', and logged ones."""

import inspect
import logging
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from pydantic import ValidationError

from beds.bed import Bed
from beds.chain import Chain
from beds.dial import Dial, DialCost
from beds.logs.file_store import stored_beds
from beds.push import Push
from beds.pusht import PushT
from beds.shift import Shift, ShiftWide
from beds.torus import Torus
from resolvent.errors import UnknownBed

BEDS: dict[str, type[Bed]] = {
    kind.family: kind for kind in (Shift, ShiftWide, Dial, DialCost, Torus, Chain, Push, PushT)
}
PUBLISHED_NAMES = {"planning_consequence_v0": "shift", "planning_consequence_v1": "shift-wide"}
ENTRY_POINTS = "daedalus.beds"

logger = logging.getLogger(__name__)


def find_bed(name: str, data: Path | str | None = None) -> Bed:
    """Return the bed of this name. Logged beds are looked for in the data folder `data`. Raises `UnknownBed`."""
    return choose_bed(name, lambda: {} if data is None else stored_beds(Path(data)))


def choose_bed(name: str, logged: Callable[[], Mapping[str, Bed]]) -> Bed:
    """Do as `find_bed` does, with `logged()` giving the logged beds by name."""
    family, _, changes = (part.strip() for part in name.partition(":"))
    if is_simulated(family):
        return _with_settings(_kind(PUBLISHED_NAMES.get(family, family)), changes)
    if family not in (beds := logged()):
        raise UnknownBed(f"There is no bed {family!r:.60}. The beds are: {', '.join([*BEDS, *_plugged_in(), *beds])}.")
    if missing := beds[family].missing():
        raise UnknownBed(missing)
    return _with_settings(type(beds[family]), changes)


def is_simulated(family: str) -> bool:
    return family in BEDS or family in PUBLISHED_NAMES or family in _plugged_in()


def simulated_beds() -> list[Bed]:
    """Return the simulated beds that can be used on this machine, with their default settings."""
    beds = [kind() for kind in BEDS.values() if not kind.missing()]
    for family in _plugged_in():
        try:
            beds.append(find_bed(family))
        except UnknownBed as error:
            logger.warning("%s", error)
    return beds


@cache
def _plugged_in() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=ENTRY_POINTS) if point.name not in BEDS}


def _kind(family: str) -> type[Bed]:
    kind = BEDS.get(family) or _load(_plugged_in()[family])
    if missing := kind.missing():
        raise UnknownBed(missing)
    return kind


def _load(point: EntryPoint) -> type[Bed]:
    failure = f"The bed {point.name}, from {point.value}, cannot be used"
    try:
        kind = point.load()
    except Exception as error:
        raise UnknownBed(f"{failure}: importing it raised {error!r:.200}.") from None
    if not (isinstance(kind, type) and issubclass(kind, Bed)):
        raise UnknownBed(f"{failure}: it is not a subclass of beds.bed.Bed.")
    lacking = [name for name in Bed.__class_vars__ if not hasattr(kind, name)]
    if lacking or inspect.isabstract(kind):
        raise UnknownBed(f"{failure}: it does not define {', '.join(sorted([*lacking, *kind.__abstractmethods__]))}.")
    if kind.family != point.name:
        raise UnknownBed(f"{failure}: its family is {kind.family!r}, and must be the entry point's name.")
    return kind


def _with_settings(kind: type[Bed], changes: str) -> Bed:
    settings: dict[str, str] = {}
    for change in changes.split(",") if changes else ():
        key, equals, value = (part.strip() for part in change.partition("="))
        if not equals or key not in kind.model_fields or key in settings:
            raise UnknownBed(
                f"Cannot read {change!r:.60}. Give each setting of {kind.family} at most once, as name=value. "
                f"Its settings are: {', '.join(kind.model_fields) or 'none'}."
            )
        settings[key] = value
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        problems = "; ".join(
            ": ".join([*map(str, each["loc"]), each["msg"].removeprefix("Value error, ")]) for each in error.errors()
        )
        raise UnknownBed(f"Wrong settings for {kind.family}. {problems}.") from None
