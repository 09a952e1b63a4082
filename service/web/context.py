"""The objects that all requests share."""

from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Concatenate, ParamSpec, TypeVar

from anyio import CapacityLimiter, Lock
from fastapi import Depends, Request
from sqlmodel import Session

from service.catalogue import Catalogue
from service.settings import Settings
from service.store.database import Database
from service.web.long_poll import LongPolls
from service.web.rates import RateLimit

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


class Context:
    """The server's shared objects, which every route receives."""

    def __init__(
        self, settings: Settings, database: Database, catalogue: Catalogue, wake_workers: Callable[[], None]
    ) -> None:
        self.settings, self.database, self.catalogue, self.wake_workers = settings, database, catalogue, wake_workers
        self.long_polls = LongPolls(database)
        self.rate_limit = RateLimit(settings.rate_limit)
        self.unpacking = CapacityLimiter(4)  # an archive may unpack to 64 MiB
        self.unpacking_by_owner: dict[str, Lock] = defaultdict(Lock)  # so that one owner cannot fill those places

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
