"""From a request's body to a queued submission."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from anyio import to_thread
from fastapi import Request
from starlette.datastructures import FormData, UploadFile

from graders.intake.manifest import check_terms
from graders.intake.source import read_source
from resolvent.errors import Refusal
from service.store import admission
from service.store.tokens import Caller
from service.web.context import Context

SPOOL_BYTES = 1 << 20


async def receive(request: Request, context: Context, caller: Caller, bed: str | None) -> tuple[str, bool]:
    """Queue an upload. Return its id, and whether it is a repeat. Raises `Refusal`, `Rejection` or `UnknownBed`."""
    context.rate_limit.spend(caller.owner)
    async with _upload(request) as (file, chosen), context.unpacking_by_owner[caller.owner]:
        arguments = (context, caller.owner, file, bed or chosen)
        return await to_thread.run_sync(_submit, *arguments, limiter=context.unpacking)


@asynccontextmanager
async def _upload(request: Request) -> AsyncIterator[tuple[IO[bytes], str | None]]:
    """Yield the archive, and the bed if a form names one. Uploads wait their turn on disk, not in memory."""
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        async with request.form(max_files=4, max_fields=4) as form:
            yield _form_fields(form)
        return
    with SpooledTemporaryFile(SPOOL_BYTES) as file:
        async for chunk in request.stream():
            file.write(chunk)
        file.seek(0)
        yield file, None


def _form_fields(form: FormData) -> tuple[IO[bytes], str | None]:
    names, file, bed = sorted(name for name, _ in form.multi_items()), form.get("file"), form.get("bed", "")
    if names not in (["file"], ["bed", "file"]) or not isinstance(file, UploadFile) or not isinstance(bed, str):
        raise Refusal(
            400,
            "bad_form",
            f"The form must hold one file named `file`, and may name a `bed`; it has {names!r:.200}. "
            "With curl: -F file=@ranker.tar.gz",
        )
    return file.file, bed


def _submit(context: Context, owner: str, file: IO[bytes], bed_name: str | None) -> tuple[str, bool]:
    upload = file.read()
    if not upload:
        raise Refusal(400, "no_archive", "Send an archive as the form field `file`, or as the body. This one is empty.")
    source = read_source(upload)
    bed = context.catalogue.find(bed_name or source.manifest.bed)
    check_terms(source.manifest, bed)
    if earlier := context.read(admission.earlier_submission, owner, source, bed):  # which spares the writers' lock
        return earlier.id, True
    archive = admission.repack(source)
    with context.database.writing() as session:
        bed = context.catalogue.find(bed.name)  # again, or a job could be left behind by `bed remove`
        if earlier := admission.earlier_submission(session, owner, source, bed):
            return earlier.id, True
        job = admission.submit(session, context.settings, owner, source, archive, bed)
    context.wake_workers()
    return job.id, False
