"""Each owner's rate limit, checked before a body is read."""

import math
import time
from collections import defaultdict, deque

from resolvent.errors import Refusal

WINDOW_SECONDS = 60


class RateLimit:
    """A sliding window, in this process's memory. Only the event loop's thread uses it."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._recent: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=limit))

    def spend(self, owner: str) -> None:
        recent, moment = self._recent[owner], time.monotonic()
        if len(recent) == self._limit and (seconds := math.ceil(recent[0] + WINDOW_SECONDS - moment)) > 0:
            reason = f"You are over the limit of {self._limit:,} requests for work a minute. Wait {seconds} s."
            raise Refusal(429, "rate_limited", reason, seconds)
        recent.append(moment)
