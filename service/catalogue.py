"""The beds that this server offers."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from beds.bed import Bed
from beds.cache import Cache
from beds.logs.bed import logged_bed
from beds.logs.file_store import delete_bed, stored_beds
from beds.registry import choose_bed, is_simulated, simulated_beds
from beds.task_bed import TaskCard, task_bed
from resolvent.errors import SetupError, UnknownBed
from service import task_copies
from service.settings import Settings
from service.store import logged
from service.store.database import Database
from service.store.tables import Secret


class Catalogue:
    """Finds beds by name. Those of logs and tasks are looked up each time, as they come and go while it runs."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        with database.reading() as session:
            self._exam_seed = int(session.get_one(Secret, "exam_seed").value, 16)
        self._simulated = {bed.name: bed for bed in simulated_beds()}
        try:
            self._chosen = [self.load(name) for name in settings.beds]
        except UnknownBed as error:
            raise SetupError(f"DAEDALUS_BEDS is not right. {error}") from None

    @property
    def first(self) -> Bed | None:
        """The bed that workers keep warm. It is a simulated one if possible, since an added one may be removed."""
        simulated = (bed for bed in self._chosen or self._simulated.values() if is_simulated(bed.family))
        return next(simulated, None) or next(iter(self.beds.values()), None)

    @property
    def beds(self) -> dict[str, Bed]:
        """The beds on offer, by name."""
        if not self._chosen:
            return self._simulated | self._added()
        return self.loadable(bed.name for bed in self._chosen)

    def find(self, name: str) -> Bed:
        """Return a bed that is on offer. Raises `UnknownBed`.

        Settings that the operator did not list are refused, since preparing a bed can take minutes.
        """
        bed = self.load(name)
        is_plain = not self._chosen and bed.name == bed.family
        if not is_plain and bed.name not in [each.name for each in self._chosen]:
            raise UnknownBed(f"This server does not offer the bed {bed.name!r}. It offers: {', '.join(self.beds)}.")
        return bed

    def load(self, name: str) -> Bed:
        """Return a bed, whether or not it is on offer. Raises `UnknownBed` if it is gone or not installed here."""
        bed = choose_bed(name, self._added)
        return bed.with_exam_seed(self._exam_seed) if bed.fixed_exam and not bed.hindsight else bed

    def loadable(self, names: Iterable[str]) -> dict[str, Bed]:
        """Return those of the named beds that `load` finds."""
        beds = {}
        for name in names:
            with suppress(UnknownBed):
                beds[name] = self.load(name)
        return beds

    def is_gone(self, name: str) -> bool:
        """Say whether no bed has this name any longer. One that only lacks a package here is not gone."""
        return not is_simulated(name.partition(":")[0]) and name not in self._added()

    def added_versions(self) -> dict[str, str]:
        """Return the digest of each bed of a log or a task, by its name."""
        return {name: bed.digest for name, bed in self._added().items()}

    def delete_copies_of_removed_beds(self) -> None:
        """Delete this machine's copies of the beds that the shared database no longer has."""
        if self._settings.database_url is None:
            return
        with self._database.reading() as session:
            cards, removed = logged.cards(session), logged.removed_versions(session)
        for name, bed in stored_beds(self._settings.data).items():
            if bed.digest in removed:
                delete_bed(self._settings.data, name)
        tasks = [card for card in cards if isinstance(card, TaskCard)]
        for name in task_copies.copied_beds(self._settings.data):
            task_copies.delete_copies(self._settings.data, name, but_for=tasks)
        cache = Cache(self._settings.cache)
        wanted = {cache.stem(f"{card.name} episodes", card.digest) for card in cards}
        for file in list(cache.folder.glob(f"*-episodes-{'?' * 24}*")):
            stem = file.name.partition(".")[0]
            name = stem.rsplit("-", 2)[0]
            if stem not in wanted and not is_simulated(name):
                cache.drop_bed(name, others=[card.name for card in cards])

    def _added(self) -> dict[str, Bed]:
        if self._settings.database_url is None:
            return stored_beds(self._settings.data)
        with self._database.reading() as session:
            cards = logged.cards(session)
        return {card.name: _fetched_when_needed(card, self._database, self._settings.data) for card in cards}


@lru_cache(maxsize=256)
def _fetched_when_needed(card: logged.AnyCard, database: Database, data: Path) -> Bed:
    def fetch() -> bytes:
        with database.reading() as session:
            return logged.content(session, card)

    if isinstance(card, TaskCard):
        return task_bed(card, partial(task_copies.local_copy, data, card, fetch))
    return logged_bed(card, lambda cache: cache.file(f"{card.name} episodes", card.digest, fetch))
