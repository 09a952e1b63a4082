"""The beds that this server offers."""

from functools import lru_cache
from pathlib import Path

from beds.bed import Bed
from beds.cache import Cache
from beds.logs.bed import Card, logged_bed
from beds.logs.file_store import stored_beds
from beds.registry import choose_bed, simulated_beds
from resolvent.errors import SetupError, UnknownBed
from service.settings import Settings
from service.store import logged
from service.store.database import Database
from service.store.tables import Secret


class Catalogue:
    """Logged beds are looked up afresh, so that one can be added while the server runs."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        with database.reading() as session:
            self._exam_seed = int(session.get_one(Secret, "exam_seed").value, 16)
        self._simulated = {bed.name: bed for bed in simulated_beds()}
        try:
            self._chosen = [self.offered_or_not(name) for name in settings.beds]
        except UnknownBed as error:
            raise SetupError(f"DAEDALUS_BEDS is not right. {error}") from None

    @property
    def first(self) -> Bed:
        """Workers keep it warm. A logged bed is passed over if it can be, as it may be removed at any time."""
        simulated = (bed for bed in self._chosen or self._simulated.values() if not bed.hindsight)
        return next(simulated, None) or next(iter(self.beds.values()))

    @property
    def beds(self) -> dict[str, Bed]:
        if not self._chosen:
            return self._simulated | self._logged()
        present = self._logged()
        return {bed.name: present.get(bed.name, bed) for bed in self._chosen}

    def find(self, name: str) -> Bed:
        """Raises `UnknownBed`. Any other settings of a bed would let a user spend minutes on preparing it."""
        bed = self.offered_or_not(name)
        is_plain = not self._chosen and bed.name == bed.family
        if not is_plain and bed.name not in [each.name for each in self._chosen]:
            raise UnknownBed(f"This server does not offer the bed {bed.name!r}. It offers: {', '.join(self.beds)}.")
        return bed

    def offered_or_not(self, name: str) -> Bed:
        """Raises `UnknownBed`."""
        bed = choose_bed(name, self._logged)
        return bed.with_exam_seed(self._exam_seed) if bed.fixed_exam and not bed.hindsight else bed

    def _logged(self) -> dict[str, Bed]:
        if self._settings.database_url is None:
            return stored_beds(self._settings.data)
        with self._database.reading() as session:
            return {card.name: _fetched_when_needed(card, self._database) for card in logged.cards(session)}


@lru_cache(maxsize=256)
def _fetched_when_needed(card: Card, database: Database) -> Bed:
    def fetch() -> bytes:
        with database.reading() as session:
            return logged.content(session, card)

    def locate(cache: Cache) -> Path:
        return cache.file(f"{card.name} episodes", card.digest, fetch)

    return logged_bed(card, locate)
