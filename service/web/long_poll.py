"""Holding a request until its job ends. All waiting requests share one query a tick, and use no thread."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from anyio import CapacityLimiter, to_thread

from service.schemas import Progress
from service.store import queue
from service.store.database import OUTAGES, Database

TICK_SECONDS = 0.05
LONGEST_WAIT_SECONDS = 600

Job = TypeVar("Job", bound=Progress)


class LongPolls:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[asyncio.Event, str] = {}
        self._watching: asyncio.Task[None] | None = None
        self._released = False
        self._news = asyncio.Event()
        self._one_by_one = CapacityLimiter(1)  # a crowd that wakes together must not hold up other requests

    async def wait(self, look: Callable[[], Job], seconds: float) -> Job:
        """Return the job that `look` reads, once it is finished or `seconds` have passed."""
        job = await to_thread.run_sync(look)
        if job.finished or not seconds or self._released:
            return job
        ended = asyncio.Event()
        self._waiting[ended] = job.id
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), min(seconds, LONGEST_WAIT_SECONDS))
        finally:
            del self._waiting[ended]
        return await to_thread.run_sync(look, limiter=self._one_by_one)

    def look_now(self) -> None:
        """Look for finished jobs without waiting for the next tick. Any thread may call this."""
        if self._watching is not None:
            with suppress(RuntimeError):  # the server has stopped
                self._watching.get_loop().call_soon_threadsafe(self._news.set)

    def release_all(self) -> None:
        """Answer every waiting request now, because the server is stopping."""
        self._released = True
        for ended in self._waiting:
            ended.set()

    async def _watch(self) -> None:
        while self._waiting:
            with suppress(TimeoutError):  # a longer query is made less often
                await asyncio.wait_for(self._news.wait(), TICK_SECONDS + min(len(self._waiting) / 1000, 1))
            self._news.clear()
            try:
                finished = await to_thread.run_sync(self._finished_among, set(self._waiting.values()))
            except OUTAGES:
                await asyncio.sleep(1)
                continue
            for ended, id in self._waiting.items():
                if id in finished:
                    ended.set()

    def _finished_among(self, ids: set[str]) -> set[str]:
        with self._database.reading() as session:
            return queue.finished_among(session, ids)
