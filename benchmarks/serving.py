"""A real service to measure."""

import multiprocessing
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from service.client import Client, Unreachable
from service.server import serve
from service.settings import Settings
from service.worker import work

SPAWN = multiprocessing.get_context("spawn")


@contextmanager
def running_service(
    database_url: str | None = None, broker_url: str | None = None
) -> Iterator[tuple[Settings, str, list[int]]]:
    """Its settings, URL and process ids. It has a data folder of its own, and shares the usual cache."""
    with ExitStack() as stack:
        data = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        Settings().cache.mkdir(parents=True, exist_ok=True)
        (data / "cache").symlink_to(Settings().cache.absolute())
        with socket.create_server(("127.0.0.1", 0)) as listener:
            host, port = listener.getsockname()
        settings = Settings(data=data, database_url=database_url, broker_url=broker_url, host=host, port=port)
        processes = []
        for role in (serve, work) if broker_url else (serve,):
            process = SPAWN.Process(target=role, args=(settings,))
            process.start()
            stack.callback(process.join)
            stack.callback(process.terminate)
            processes.append(process)
        url = f"http://{host}:{port}"
        while not _has_worker(url):
            if not all(process.is_alive() for process in processes):
                raise SystemExit("The service did not start.")
            time.sleep(0.5)
        yield settings, url, [process.pid for process in processes]


def _has_worker(url: str) -> bool:
    with suppress(Unreachable):
        return Client(url).health().workers > 0
    return False
