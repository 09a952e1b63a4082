"""Celery on Redis, which tells workers at once that there is a job.

A message carries nothing and goes to every worker; the database decides who gets which job. So a message that is lost,
late or delivered twice changes no verdict, and owners' turns hold however many messages are in flight.
"""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode, urlsplit

import structlog
from celery import Celery, signals
from kombu.common import Broadcast

from resolvent.errors import SetupError

TASK = "daedalus.look_for_work"
CHANNEL = "daedalus"

log = structlog.get_logger()


def connect(url: str) -> Celery:
    """Return a Celery application for the Redis at `url`, without connecting yet. Raises `SetupError`."""
    address = urlsplit(url)
    if address.scheme not in ("redis", "rediss", "redis+socket"):
        raise SetupError("DAEDALUS_BROKER_URL must be a Redis URL, such as redis://:PASSWORD@HOST:6379/0.")
    if address.scheme == "rediss":  # by default, Celery checks no certificate
        options = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"} | dict(parse_qsl(address.query))
        url = address._replace(query=urlencode(options)).geturl()
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]  # they are another application's, and Celery would let them override our settings
    celery = Celery("daedalus", broker=url, set_as_current=False)
    celery.conf.update(
        task_queues=[Broadcast(CHANNEL, routing_key=CHANNEL)],
        task_default_queue=CHANNEL,
        task_ignore_result=True,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={"socket_connect_timeout": 2, "socket_timeout": 5, "socket_keepalive": True},
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=True,  # there are none; unset, Celery warns of it
    )
    return celery


def listen(celery: Celery, wake: Callable[[], None]) -> None:
    """Call `wake` on each message, until SIGINT or SIGTERM."""

    @celery.task(name=TASK, shared=False)
    def look_for_work() -> None:
        wake()

    signals.setup_logging.connect(lambda **_: None, weak=False)  # any receiver keeps Celery off our logging
    celery.Worker(
        hostname=f"daedalus@{socket.gethostname()}",
        pool="solo",
        concurrency=1,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


@contextmanager
def notifier(celery: Celery) -> Iterator[Callable[[], None]]:
    """Yield a function that wakes the workers. It sends from a thread, so that no request ever waits for Redis."""
    wanted, closed = threading.Event(), threading.Event()
    exchange = celery.amqp.default_queue.exchange

    def send() -> None:
        while wanted.wait() and not closed.is_set():
            wanted.clear()
            try:
                # Undeclared, the exchange is taken for a direct one, and no worker hears the message.
                celery.send_task(TASK, declare=[exchange], retry_policy={"max_retries": 1, "interval_start": 0})
            except Exception as error:
                log.warning("cannot reach the broker; workers will find the job by themselves", cause=str(error))

    threading.Thread(target=send, name="broker", daemon=True).start()
    try:
        yield wanted.set
    finally:
        closed.set()
        wanted.set()
