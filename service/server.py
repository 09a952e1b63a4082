"""The server: the API and its pages, with an embedded worker unless there is a broker."""

import gc
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress

import structlog
import uvicorn

from resolvent.errors import SetupError
from service import broker
from service.catalogue import Catalogue
from service.logging_setup import configure_logging
from service.settings import Settings
from service.store import queue, results, tokens
from service.store.database import Database
from service.web.access import reachable_only_from_here
from service.web.app import create_app
from service.web.context import Context

GIL_SECONDS = 0.0005  # a request needs the GIL dozens of times, and by default a busy thread keeps it for 5 ms

log = structlog.get_logger()


def serve(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM. Raises `SetupError`, or with an embedded worker, `SandboxError`."""
    configure_logging()
    # uvicorn raises a signal again once it has stopped, which for SIGTERM would skip the handing back of a job.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        listener = stack.enter_context(_listen(settings))
        database = stack.enter_context(Database(settings))
        catalogue = Catalogue(settings, database)
        _end_jobs_on_removed_beds(database, catalogue)
        context = Context(settings, database, catalogue, wake_workers=lambda: None)
        context.wake_workers = _start_workers(context, stack)
        _announce(context, listener)
        server = _Server(context)
        gc.freeze()  # or each full collection walks all that was imported, while requests wait
        sys.setswitchinterval(GIL_SECONDS)
        server.run([listener])


class _Server(uvicorn.Server):
    def __init__(self, context: Context) -> None:
        options = uvicorn.Config(
            create_app(context),
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=30,
            timeout_graceful_shutdown=5,
        )
        super().__init__(options)
        self._context = context

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._context.long_polls.release_all()
        await super().shutdown(sockets)


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise SetupError(
            f"Cannot listen on {settings.host}, port {settings.port}: {cause}. Choose another with --host or --port."
        ) from None


def _end_jobs_on_removed_beds(database: Database, catalogue: Catalogue) -> None:
    """No worker would take them. `bed remove` ends them itself, but a bed's file or package can go in other ways."""
    with database.writing() as session:
        for bed in filter(catalogue.is_gone, queue.beds_in_demand(session)):
            results.end_jobs_on(session, bed)


def _start_workers(context: Context, stack: ExitStack) -> Callable[[], None]:
    """Start the embedded worker, or connect to the broker. Return the function that tells workers of a new job."""
    if (url := context.settings.broker_url) is not None:
        return stack.enter_context(broker.notifier(broker.connect(url)))
    from service.worker import Worker  # with a broker, this process loads nothing that can open a sandbox

    worker = Worker(context.settings, context.database, on_end=context.long_polls.look_now)
    stack.enter_context(worker.running())
    worker.require_sandbox()
    return worker.wake


def _announce(context: Context, listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    with context.database.reading() as session:
        has_tokens = tokens.any_made(session)
    is_open = reachable_only_from_here(context.settings) and not has_tokens
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    log.info("listening", url=url, access="open to this machine" if is_open else "by token")
    if not is_open and not has_tokens:
        log.warning("nobody can use this server until you run `daedalus token create OWNER`")
