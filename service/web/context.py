"""What every request may use."""

from collections.abc import Callable
from typing import Annotated, Concatenate, ParamSpec, TypeVar

from anyio import CapacityLimiter
from fastapi import Depends, Request
from sqlmodel import Session

from service.catalogue import Catalogue
from service.settings import Settings
from service.store.database import Database
from service.web.long_poll import Watcher
from service.web.rates import RateLimit

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


class Context:
    def __init__(
        self, settings: Settings, database: Database, catalogue: Catalogue, wake_workers: Callable[[], None]
    ) -> None:
        self.settings, self.database, self.catalogue, self.wake_workers = settings, database, catalogue, wake_workers
        self.watcher = Watcher(database)
        self.rate_limit = RateLimit(settings.rate_limit)
        self.unpacking = CapacityLimiter(2)  # an archive may unpack to 64 MiB

    def read(
        self,
        query: Callable[Concatenate[Session, Arguments], Answer],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Answer:
        with self.database.reading() as session:
            return query(session, *arguments, **options)


async def _context(request: Request) -> Context:
    return request.app.state.context


Service = Annotated[Context, Depends(_context)]
