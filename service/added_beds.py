"""Adding and removing the beds of logs and tasks: in the data folder, and in a shared database if there is one."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from beds.bed import Bed
from beds.cache import Cache
from beds.logs import file_store
from beds.logs.log import Outcome
from beds.logs.reading.columns import Columns
from beds.logs.reading.sources import Source
from beds.registry import is_simulated
from beds.task_bed import Files, TaskCard, task_bed
from resolvent.errors import BadLog, TaskError, UnknownBed
from service import task_copies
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
    from beds.logs.build import make_bed  # here, since it is slow to import and removing needs none of it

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
    include: Iterable[Path] = (),
    prepare: Callable[[Bed], object] = lambda bed: None,
) -> tuple[Bed, list[str]]:
    """Store a closed-loop bed of the task `FILE.py[:FUNCTION]`, and return it with notes for the operator.

    A shared database gets a copy of the task, of the files that it imports or names, and of those in `include`. Nothing
    is stored unless `prepare` succeeds. Raises `UsageError`.
    """
    from graders.closed_loop.task import split_reference  # here, since these import torch
    from graders.closed_loop_beds.from_task import describe_task
    from graders.closed_loop_beds.task_files import task_files

    _check_free(settings, name, replace)
    file, function = split_reference(task)
    folder, files = file.resolve().parent, task_files(file.resolve(), include)
    with _as_workers_see(folder, files) if settings.database_url else nullcontext(folder) as tried:
        card = describe_task(name, tried, files, function, episodes, objective, budget, public_training)
        prepare(task_bed(card))
        content = task_copies.pack(tried, card.files) if settings.database_url else b""
    names = ", ".join(path for path, _ in card.files[:8]) + (f" and {len(card.files) - 8} more" * (len(card.files) > 8))
    notes = [f"{file} is trusted code: the grader runs it outside any sandbox."]
    if settings.database_url:
        with Database(settings) as database:
            logged.put(database, card, content)
        card = card.model_copy(update={"folder": task_copies.local_copy(settings.data, card, lambda: content)})
        notes.append(f"Each worker gets a copy of {names}. One that lacks anything else leaves these jobs to others.")
    else:
        notes.append(f"The bed reads {names} in place, so do not move or edit that.")
    file_store.store_bed(settings.data, name, card.model_dump_json().encode(), file_store.TASK_SUFFIX)
    return task_bed(card), notes


def remove_bed(settings: Settings, name: str) -> None:
    """Delete a bed's episodes or its copy of a task, and all that is cached of them, and end its unfinished jobs.

    Workers on other machines delete their own copies. Raises `UnknownBed` or `SetupError`.
    """
    names = _names(settings)
    if name not in names and not file_store.files_of(settings.data, name):
        raise UnknownBed(f"No bed {name!r:.60} was added here. These were: {', '.join(sorted(names)) or 'none'}.")
    file_store.delete_bed(settings.data, name)
    task_copies.delete_copies(settings.data, name)
    Cache(settings.cache).drop_bed(name, others=names)
    if has_database(settings):
        with Database(settings) as database:
            with database.writing() as session:
                logged.remove(session, name)
                results.end_jobs_on(session, name)
            if settings.database_url:
                database.compact("bedpart")


@contextmanager
def _as_workers_see(folder: Path, files: Files) -> Iterator[Path]:
    """Yield a folder that holds only `files`, so that the operator hears at once of any other that the task needs."""
    with TemporaryDirectory(prefix="daedalus-task-") as copy:
        task_copies.unpack(task_copies.pack(folder, files), Path(copy))
        try:
            yield Path(copy).resolve()
        except TaskError as error:
            error.add_note(
                "This was a copy of the task, as a worker would get it, with the files beside it that it imports or "
                "names in a string. If it needs another, add --include PATH."
            )
            raise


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
                return None if isinstance(cards[0], TaskCard) else logged.content(session, cards[0])
    return file_store.stored_content(settings.data, name)


def _names(settings: Settings) -> set[str]:
    names = set(file_store.stored_beds(settings.data))
    if settings.database_url:
        with Database(settings) as database, database.reading() as session:
            names |= {card.name for card in logged.cards(session)}
    return names
