"""A worker, which takes jobs from the database, grades them and stores the results."""

from resolvent.errors import SetupError
from service import broker
from service.logging_setup import configure_logging
from service.settings import Settings
from service.store.database import Database
from service.worker.loop import Worker

__all__ = ["Worker", "work"]


def work(settings: Settings) -> None:
    """Grade jobs as a Celery worker, until SIGINT or SIGTERM. Raises `SetupError`."""
    if settings.broker_url is None:
        raise SetupError(
            "A worker needs DAEDALUS_BROKER_URL and DAEDALUS_DATABASE_URL, as the server has them. "
            "On one machine, `daedalus serve` needs no worker."
        )
    configure_logging()
    celery = broker.connect(settings.broker_url)
    with Database(settings) as database:
        worker = Worker(settings, database)
        with worker.running():
            broker.listen(celery, worker.wake)
