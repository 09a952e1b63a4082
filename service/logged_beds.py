"""Adding and removing logged beds: in the data folder and, where there is a shared database, in that too."""

from beds.bed import Bed
from beds.cache import Cache
from beds.logs import file_store
from beds.logs.build import make_bed
from beds.logs.columns import Columns
from beds.logs.log import Outcome
from beds.logs.sources import Source
from beds.registry import is_simulated
from resolvent.errors import BadLog, UnknownBed
from service.settings import Settings
from service.store import logged, results
from service.store.database import Database, has_database


def add_bed(
    settings: Settings,
    name: str,
    source: Source,
    objective: Outcome | None = None,
    budget: int | None = None,
    replace: bool = False,
    public_training: bool = False,
    columns: Columns | None = None,
) -> tuple[Bed, list[str]]:
    """Store a bed that `make_bed` makes, and return it with notes for the operator. Raises `BadLog` or `SetupError`."""
    _check_free(settings, name, replace)
    stored = _stored_content(settings, name) if replace else None
    made = make_bed(name, source, objective, budget, public_training=public_training, replaces=stored, columns=columns)
    if settings.database_url:
        with Database(settings) as database:
            logged.put(database, made.card, made.content)
    file_store.store_bed(settings.data, name, made.content)
    return file_store.stored_beds(settings.data)[name], made.notes


def add_task_bed(
    settings: Settings,
    name: str,
    task: str,
    episodes: int,
    objective: Outcome | None = None,
    budget: int | None = None,
    replace: bool = False,
    public_training: bool = False,
) -> Bed:
    """Store a closed-loop bed of the task `FILE.py[:FUNCTION]`. Raises `UsageError` or `SetupError`."""
    from graders.closed_loop_beds.from_task import describe_task

    _check_free(settings, name, replace)
    if settings.database_url:
        raise BadLog(
            "A task is code, which a shared database does not carry to the workers. Subclass ClosedLoopBed in a "
            "package, and install that on the server and on the workers that should grade on it."
        )
    card = describe_task(name, task, episodes, objective, budget, public_training)
    file_store.store_bed(settings.data, name, card.model_dump_json().encode(), file_store.TASK_SUFFIX)
    return file_store.stored_beds(settings.data)[name]


def remove_bed(settings: Settings, name: str) -> None:
    """Delete a bed's episodes and all that is cached of them, and end its unfinished jobs.

    Workers on other machines delete their own copies. Raises `UnknownBed` or `SetupError`.
    """
    names = _names(settings)
    if name not in names and not file_store.files_of(settings.data, name):
        raise UnknownBed(f"There is no logged bed {name!r:.60}. There are: {', '.join(sorted(names)) or 'none'}.")
    file_store.delete_bed(settings.data, name)
    Cache(settings.cache).drop_bed(name, others=names)
    if has_database(settings):
        with Database(settings) as database:
            with database.writing() as session:
                logged.remove(session, name)
                results.end_jobs_on(session, name)
            if settings.database_url:
                database.compact("bedpart")


def _check_free(settings: Settings, name: str, replace: bool) -> None:
    if is_simulated(name):
        raise BadLog(f"{name} is the name of a simulated bed. Choose another.")
    if not replace and name in _names(settings):
        raise BadLog(f"There is already a bed {name}. Choose another name, or pass --replace.")


def _stored_content(settings: Settings, name: str) -> bytes | None:
    """Return the file of the bed of that name, if there is one. A shared database has the one that is being served."""
    if settings.database_url:
        with Database(settings) as database, database.reading() as session:
            if cards := [card for card in logged.cards(session) if card.name == name]:
                return logged.content(session, cards[0])
    return file_store.stored_content(settings.data, name)


def _names(settings: Settings) -> set[str]:
    names = set(file_store.stored_beds(settings.data))
    if settings.database_url:
        with Database(settings) as database, database.reading() as session:
            names |= {card.name for card in logged.cards(session)}
    return names
