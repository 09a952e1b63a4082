"""The beds that this server offers."""

from beds.bed import Bed
from beds.registry import BEDS, UnknownBed, find_bed
from service.settings import Settings, SetupError


class Catalogue:
    def __init__(self, settings: Settings) -> None:
        try:
            self.beds = {bed.name: bed for bed in map(find_bed, settings.beds or BEDS)}
        except UnknownBed as error:
            raise SetupError(f"DAEDALUS_BEDS is not right. {error}") from None

    @property
    def first(self) -> Bed:
        return next(iter(self.beds.values()))

    def find(self, name: str) -> Bed:
        """Raises `UnknownBed`. Any other settings of a bed would let a user spend minutes on preparing it."""
        bed = find_bed(name)
        if bed.name not in self.beds:
            raise UnknownBed(f"This server does not offer the bed {bed.name!r}. It offers: {', '.join(self.beds)}.")
        return bed
