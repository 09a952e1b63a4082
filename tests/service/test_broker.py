import subprocess
import sys

import pytest
from kombu.exceptions import OperationalError

from resolvent.errors import SetupError
from service import broker
from tests.service.rigs import Redis, eventually, free_port

LISTEN = "import sys; from service.broker import *; listen(connect(sys.argv[1]), lambda: print('woken', flush=True))"


def test_a_message_wakes_every_worker_and_still_does_after_redis_restarts(tmp_path):
    redis, outputs = Redis(), [tmp_path / "first", tmp_path / "second"]
    listeners = [subprocess.Popen([sys.executable, "-c", LISTEN, redis.url], stdout=path.open("w")) for path in outputs]
    try:
        with broker.notifier(broker.connect(redis.url)) as notify:
            for rings in (1, 2):
                eventually(lambda: redis.listeners() == 2)
                notify()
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


def test_another_applications_celery_settings_are_ignored(monkeypatch):
    for name in ("CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL"):
        monkeypatch.setenv(name, "redis://127.0.0.1:2/0")
    celery = broker.connect("redis://127.0.0.1:1/0")
    assert (celery.connection_for_read().port, celery.connection_for_write().port) == (1, 1)


def test_over_tls_the_certificate_must_be_trusted_and_name_the_host(tmp_path):
    key, certificate, port = tmp_path / "key", tmp_path / "certificate", free_port()
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=localhost -addext"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *request.split(), "subjectAltName=DNS:localhost", *files], check=True)
    tls = f"--tls-port {port} --tls-auth-clients no".split()
    redis = Redis(*tls, "--tls-key-file", key, "--tls-cert-file", certificate)

    def ping(address):
        with broker.connect(f"rediss://{address}").connection_for_write() as connection:
            return connection.ensure_connection(max_retries=0).default_channel.client.ping()

    try:
        assert ping(f"localhost:{port}/0?ssl_ca_certs={certificate}")
        for address in (f"localhost:{port}/0", f"127.0.0.1:{port}/0?ssl_ca_certs={certificate}"):
            with pytest.raises(OperationalError, match="certificate verify failed"):
                ping(address)
    finally:
        redis.stop()
