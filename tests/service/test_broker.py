import subprocess
import sys

import pytest

from resolvent.errors import SetupError
from service import broker
from tests.service.rigs import Redis, eventually

LISTEN = "import sys; from service.broker import *; listen(connect(sys.argv[1]), lambda: print('woken', flush=True))"


def test_a_message_wakes_every_worker_and_still_does_after_redis_restarts(tmp_path):
    redis, outputs = Redis(), [tmp_path / "first", tmp_path / "second"]
    listeners = [subprocess.Popen([sys.executable, "-c", LISTEN, redis.url], stdout=path.open("w")) for path in outputs]
    try:
        with broker.ringing(broker.connect(redis.url)) as ring:
            for rings in (1, 2):
                eventually(lambda: redis.listeners() == 2)
                ring()
                eventually(lambda rings=rings: all(path.read_text().count("woken") == rings for path in outputs), 30)
                redis.stop()
                redis.start()
    finally:
        for listener in listeners:
            listener.kill()
        redis.stop()


def test_a_broker_that_is_not_redis_is_refused():
    with pytest.raises(SetupError, match="DAEDALUS_BROKER_URL"):
        broker.connect("127.0.0.1:6379")
