"""Real programs for the service's tests to run against, each on a loopback port of its own."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from glob import glob
from pathlib import Path
from uuid import uuid4

import httpx
import psycopg
import pytest
import redis
import uvicorn

from service import admin
from service.catalogue import Catalogue
from service.client import Client
from service.store.database import Database
from service.web.app import create_app
from service.web.context import Context


def program(name):
    found = shutil.which(name, path=os.pathsep.join([*glob("/usr/lib/postgresql/*/bin"), os.environ["PATH"]]))
    if found is None:
        missing(f"{name} is not installed: run .ci/install-service-tests")
    return found


def missing(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(look, seconds=120):
    """What `look` returns, once that is true."""
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < deadline, f"it did not happen in {seconds} s"
        time.sleep(0.05)
    return seen


class Postgres:
    def __init__(self):
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL will not run as root
        self._folder, self._port = tempfile.mkdtemp(prefix="daedalus-postgres-"), free_port()
        self._url = f"postgresql://daedalus@127.0.0.1:{self._port}/postgres"
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--auth=trust", "--username=daedalus", "--encoding=UTF8", "--locale=C", "--no-sync")
        self.start()

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder} -c fsync=off"
        self._run("pg_ctl", "start", "--wait", f"--log={self._folder}/log", f"--options={options}")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)

    def new_database(self):
        """An empty schema, which is far quicker to make."""
        name = f"test_{uuid4().hex}"
        with psycopg.connect(self._url) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self._url}?options=-csearch_path%3D{name}"

    def new_whole_database(self, options=""):
        name = f"test_{uuid4().hex}"
        with psycopg.connect(self._url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE template0 {options}")
        return f"{self._url.rpartition('/')[0]}/{name}"

    def _run(self, name, *arguments):
        command = [program(name), *arguments, "-D", self._folder]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)


class Redis:
    def __init__(self, *options):
        self._port, self._options = free_port(), options
        self.url = f"redis://127.0.0.1:{self._port}/0"
        self.start()

    def start(self):
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self._port), "--save", ""]
        self._process = subprocess.Popen([*command, *self._options], stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def listeners(self):
        with redis.Redis.from_url(self.url) as connection:
            return sum(int(client["psub"]) for client in connection.client_list())

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


class Daemon:
    """`serve` or `work`, in a process of its own."""

    def __init__(self, module, function, log: Path, **settings):
        code = f"from service.{module} import {function}, Settings; {function}(Settings())"
        environment = os.environ | {f"DAEDALUS_{name.upper()}": str(value) for name, value in settings.items()}
        self.log, self.database_url = log, settings.get("database_url")
        with log.open("w") as file:
            self.process = subprocess.Popen([sys.executable, "-c", code], env=environment, stderr=file)

    def events(self, name):
        lines = [json.loads(line) for line in self.log.read_text().splitlines(keepends=True) if line.endswith("}\n")]
        return [line for line in lines if line["event"] == name]

    def await_event(self, name):
        eventually(lambda: self.events(name) or self.process.poll() is not None)
        assert self.events(name), self.log.read_text()
        return self.events(name)[-1]

    def client(self):
        return Client(self.await_event("listening")["url"])

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)


class Site:
    """The API over real HTTP, with no worker: a test ends each job as it needs."""

    def __init__(self, settings, database, url):
        self.settings, self.database, self.url = settings, database, url
        self.http = httpx.Client(base_url=url, timeout=30)
        self.client = Client(url, patience=0)

    def user(self, owner, operator=False):
        return Client(self.url, admin.create_token(self.settings, owner, operator), patience=0)


@contextmanager
def open_site(settings):
    with Database(settings) as database, socket.create_server(("127.0.0.1", 0)) as listener:
        context = Context(settings, database, Catalogue(settings, database), wake_workers=lambda: None)
        server = uvicorn.Server(uvicorn.Config(create_app(context), log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield Site(settings, database, f"http://127.0.0.1:{listener.getsockname()[1]}")
        finally:
            server.should_exit = True
            thread.join()
