"""`serve`, `worker`, `regrade`, `prune` and `token`: the commands for whoever runs a server."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from service.cli.exits import CommandError, ExitStatus
from service.cli.options import AsJson, DataFolder, SandboxKind, read_settings

if TYPE_CHECKING:
    from service.settings import Settings
    from service.store.tokens import TokenInfo

token = Typer(name="token", help="Manage the tokens that let others use your server.", no_args_is_help=True)


def serve(
    port: Annotated[int | None, Option(help="The port to listen on; 0 takes any free one. Default: 8000.")] = None,
    host: Annotated[
        str | None, Option(help="The address to listen on. Default: 127.0.0.1. On any other, users need tokens.")
    ] = None,
    data: DataFolder = None,
    sandbox: SandboxKind = None,
) -> None:
    """Run the server: the HTTP API and its pages. Unless DAEDALUS_BROKER_URL is set, it also grades the jobs."""
    with operating(port=port, host=host, data=data, sandbox=sandbox) as settings:
        from service import server

        server.serve(settings)


def worker(
    data: DataFolder = None,
    sandbox: SandboxKind = None,
    health: Annotated[
        bool, Option("--health", help="Start nothing, and exit with 0 if a worker on this host can grade.")
    ] = False,
) -> None:
    """Run a worker for a server. It needs that server's DAEDALUS_DATABASE_URL and DAEDALUS_BROKER_URL."""
    with operating(data=data, sandbox=sandbox) as settings:
        if health:
            from service.admin import worker_is_healthy

            if not worker_is_healthy(settings):
                raise CommandError(ExitStatus.ERROR, "No worker on this host is alive and able to grade. See its log.")
        else:
            from service.worker import work

            work(settings)


def regrade(bed: Annotated[str, Argument(help="The bed's name, such as shift.")], data: DataFolder = None) -> None:
    """Have a bed's leaderboard entries graded again, on its present version."""
    from service import admin
    from service.cli.terminal import line, show

    with operating(data=data) as settings:
        show(line(f"Entries of {bed} queued to be graded again: {admin.regrade(settings, bed)}"))


def prune(
    older_than: Annotated[
        float | None,
        Option(min=0, metavar="DAYS", help="Also delete submissions that ended longer ago, unless a board shows them."),
    ] = None,
    data: DataFolder = None,
) -> None:
    """Free disk space: delete stale caches, and compact the database."""
    from service import admin
    from service.cli.terminal import line, show

    with operating(data=data) as settings:
        pruned = admin.prune(settings, older_than)
    show(line(f"Deleted {pruned.cache_bytes / 2**20:,.1f} MiB of caches, and {pruned.submissions:,} submissions."))


@token.command()
def create(
    owner: Annotated[str, Argument(help="The name on their entries. An owner may have several tokens.")],
    operator: Annotated[
        bool,
        Option(
            "--operator", help="Let it read, cancel and delete everyone's submissions, and see what private beds hide."
        ),
    ] = False,
    data: DataFolder = None,
) -> None:
    """Make a token and print it. Once a token exists, every request needs one."""
    from service import admin
    from service.cli.terminal import note, write

    with operating(data=data) as settings:
        write(admin.create_token(settings, owner, operator))
    where = "DAEDALUS_DATABASE_URL" if settings.database_url else f"the data folder {settings.data}"
    note(f"It opens the server that uses {where}, and is shown only this once. {owner} sets DAEDALUS_TOKEN to it.")


@token.command("list")
def list_all(data: DataFolder = None, as_json: AsJson = False) -> None:
    """List the tokens, without their secrets."""
    from service import admin

    with operating(data=data) as settings:
        _show_tokens(admin.list_tokens(settings), as_json)


@token.command()
def revoke(
    which: Annotated[str, Argument(help="A token's id or secret, or an owner for all of theirs.")],
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """Revoke a token, or all of an owner's, at once."""
    from service import admin

    with operating(data=data) as settings:
        _show_tokens(admin.revoke_token(settings, which.strip()), as_json)


@contextmanager
def operating(**options: Any) -> Iterator["Settings"]:
    """Yield the service's settings. A wrong setting, or a database that fails, ends the command with its cause."""
    from service.settings import Settings
    from service.store.database import OUTAGES, describe_outage

    try:
        yield read_settings(Settings, **options)
    except OUTAGES as error:
        raise CommandError(ExitStatus.ERROR, describe_outage(error)) from None


def _show_tokens(tokens: list["TokenInfo"], as_json: bool) -> None:
    from service.cli.terminal import columns, line, show, show_json

    if as_json:
        return show_json([each.model_dump(mode="json") for each in tokens])
    rows = [
        (
            each.id,
            each.owner,
            "operator" if each.operator else "user",
            f"{each.created_at:%Y-%m-%d %H:%M}",
            f"{each.revoked_at:%Y-%m-%d %H:%M}" if each.revoked_at else "",
        )
        for each in tokens
    ]
    headings = ("id", "owner", "role", "created (UTC)", "revoked")
    return show(columns(*rows, headings=headings) if rows else line("There are no tokens."))
