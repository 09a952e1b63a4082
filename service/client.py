"""A typed client of the HTTP API."""

import math
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter, ValidationError

from graders.intake.archive import pack
from graders.intake.source import read_source
from resolvent.errors import Refusal, Unreachable
from service.schemas import (
    BedInfo,
    ComparisonJob,
    Health,
    Leaderboard,
    Problem,
    Progress,
    Receipt,
    Regrade,
    Submission,
    SubmissionPage,
    SubmissionSummary,
)

__all__ = ["Client", "Refusal", "Unreachable"]

HOLD_SECONDS = 30
PAGE_SIZE = 200
PASSING_STATUSES = (429, 502, 503, 504)

Answer = TypeVar("Answer")
Job = TypeVar("Job", bound=Progress)


class Client:
    """A client of the server at `url`, which sends `token` with each request.

    Every call raises `Refusal` if the server says no, and `Unreachable` if none answers. Calls first wait out a rate
    limit, a full queue or a restart of the server, for up to `patience` seconds.
    """

    def __init__(self, url: str = "http://localhost:8000", token: str | None = None, patience: float = 120) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._patience = patience
        self._has_answered = False
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise Refusal(401, "bad_token", "The token holds a character that no token has. Copy it again.")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            self._http = httpx.Client(base_url=self.url, headers=headers, timeout=httpx.Timeout(90, connect=5))
        except httpx.InvalidURL as error:
            raise Unreachable(f"{url!r} is not a URL ({error}).") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections, as the end of a `with` block does."""
        self._http.close()

    def submit(
        self, candidate: str | PathLike[str] | bytes, bed: str | None = None, params: Mapping[str, Any] | None = None
    ) -> Receipt:
        """Send a submission's folder, archive or archive's bytes, and return a receipt with its `id`.

        `bed` replaces the manifest's, and `params` are added to its own. Raises `Rejection` if it cannot be packed.
        """
        archive = candidate if isinstance(candidate, bytes) else pack(Path(candidate))
        if params:
            archive = read_source(archive).with_manifest(params).archive()
        return self._ask(Receipt, "POST", "/submit", params={"bed": bed}, content=archive)

    def verdict(self, id: str, wait: float = 0) -> Submission:
        """Return the verdict so far, after waiting up to `wait` seconds for it to be final."""
        return self._ask(Submission, "GET", f"/verdict/{_segment(id)}", **_held(wait))

    def wait(
        self, id: str, timeout: float | None = None, on_progress: Callable[[Submission], None] | None = None
    ) -> Submission:
        """Return the submission once it is done or cancelled. Raises `TimeoutError` after `timeout` seconds."""
        return _until_finished(lambda hold: self.verdict(id, hold), timeout, on_progress)

    def cancel(self, id: str) -> Submission:
        """Cancel a submission that is queued or running, and return it."""
        return self._ask(Submission, "POST", f"/verdict/{_segment(id)}/cancel")

    def delete(self, id: str) -> None:
        """Delete a submission for good, with its weights, leaderboard entries and comparisons."""
        self._send("DELETE", f"/verdict/{_segment(id)}")

    def weights(self, id: str) -> bytes:
        """Return the trained weights, as safetensors, or an open submission's pickled model."""
        return self._send("GET", f"/verdict/{_segment(id)}/weights").content

    def source(self, id: str) -> bytes:
        """Return the manifest and source that were graded, as a zip archive."""
        return self._send("GET", f"/verdict/{_segment(id)}/source").content

    def submissions(self, bed: str | None = None, owner: str | None = None) -> Iterator[SubmissionSummary]:
        """Yield all of your submissions, newest first. The operator may name another `owner`."""
        query = {"bed": bed, "owner": owner, "limit": PAGE_SIZE}
        while True:
            page = self._ask(SubmissionPage, "GET", "/submissions", params=query)
            yield from page.submissions
            if page.next is None:
                return
            query["before"] = page.next

    def compare(self, first: str, second: str, timeout: float | None = None) -> ComparisonJob:
        """Train two submissions afresh, score them on the same fresh episodes, and wait for the result."""
        headers = {"Idempotency-Key": secrets.token_hex(16)}
        receipt = self._ask(Receipt, "POST", "/compare", json={"first": first, "second": second}, headers=headers)
        return _until_finished(lambda hold: self.comparison(receipt.id, hold), timeout, None)

    def comparison(self, id: str, wait: float = 0) -> ComparisonJob:
        """Return a comparison so far, after waiting up to `wait` seconds for it to end."""
        return self._ask(ComparisonJob, "GET", f"/comparison/{_segment(id)}", **_held(wait))

    def beds(self) -> list[BedInfo]:
        """Return the beds that the server offers."""
        return self._ask(list[BedInfo], "GET", "/beds")

    def leaderboard(self, bed: str = "shift", version: str | None = None) -> Leaderboard:
        """Return a bed's leaderboard. `version` is the digest of an earlier version of the bed."""
        return self._ask(Leaderboard, "GET", f"/leaderboard/{_segment(bed)}", params={"version": version})

    def regrade(self, bed: str) -> Regrade:
        """Have a bed's entries graded again, on its present version. Only the operator may."""
        return self._ask(Regrade, "POST", f"/leaderboard/{_segment(bed)}/regrade")

    def health(self) -> Health:
        """Return the numbers of workers and of unfinished jobs."""
        return self._ask(Health, "GET", "/healthz")

    def _ask(self, kind: type[Answer], method: str, path: str, **options: Any) -> Answer:
        response = self._send(method, path, **options)
        try:
            return TypeAdapter(kind).validate_json(response.content)
        except ValidationError:
            raise self._not_daedalus(response) from None

    def _send(self, method: str, path: str, params: dict[str, Any] | None = None, **options: Any) -> httpx.Response:
        """Sending again is safe, since the server knows a submission by its content and a comparison by its key."""
        query = {key: value for key, value in (params or {}).items() if value is not None}
        deadline = time.monotonic() + self._patience
        for tries in count():
            pause = min(0.25 * 2 ** min(tries, 5), 5)
            try:
                response = self._http.request(method, path, params=query, **options)
            except httpx.RequestError as error:
                # An address that has never answered is more likely wrong than restarting.
                if not self._has_answered or time.monotonic() + pause > deadline:
                    raise Unreachable(
                        f"Nothing answers at {self.url} ({error}). Check the URL, or start `daedalus serve`."
                    ) from None
            else:
                self._has_answered = True
                if response.is_success:
                    break
                pause = _retry_after(response) or pause
                if response.status_code not in PASSING_STATUSES or time.monotonic() + pause > deadline:
                    raise self._refusal(response)
            time.sleep(pause)
        return response

    def _refusal(self, response: httpx.Response) -> Exception:
        try:
            problem = Problem.model_validate_json(response.content)
        except ValidationError:
            return self._not_daedalus(response)
        return Refusal(response.status_code, problem.code, problem.reason, _retry_after(response))

    def _not_daedalus(self, response: httpx.Response) -> Unreachable:
        return Unreachable(f"{self.url} answered {response.status_code}, and not as daedalus does. Check the URL.")


def _until_finished(
    look: Callable[[float], Job], timeout: float | None, on_progress: Callable[[Job], None] | None
) -> Job:
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    hold = 0.0 if on_progress else HOLD_SECONDS
    while True:
        job = look(max(0, min(hold, deadline - time.monotonic())))
        if on_progress:
            on_progress(job)
            hold = job.look_again_seconds
        if job.finished:
            return job
        if time.monotonic() >= deadline:
            raise TimeoutError(f"{job.id} is still {job.state} after {timeout:g} seconds.")


def _held(wait: float) -> dict[str, Any]:
    return {"params": {"wait": wait}, "timeout": httpx.Timeout(wait + 90, connect=5)}


def _retry_after(response: httpx.Response) -> int | None:
    seconds = response.headers.get("Retry-After", "")
    return int(seconds) if seconds.isdecimal() else None


def _segment(text: str) -> str:
    return quote(text.strip(), safe="")
