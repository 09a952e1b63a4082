"""The fault drill: break each part of the service while it works, and check that every verdict is still right.

It takes minutes, so its name keeps it out of a plain `pytest`. Run it with `make drill`.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest
from docker.errors import APIError

from graders.intake.archive import pack
from service.client import Client
from tests.service.rigs import free_port
from tests.stack.deployment import EXAMPLES, events, eventually, live_workers, running_stack

pytestmark = pytest.mark.stack

SUBMISSIONS = int(os.environ.get("DRILL_SUBMISSIONS", 60))
VERDICTS_BETWEEN_FAULTS = max(1, SUBMISSIONS // 15)
RESUME_SECONDS = 60
PAUSE_SECONDS = 40  # longer than a lease, and than the time limit on sealing
SPINNERS = 4 * os.cpu_count()
SPIN = ["timeout", "1200", "sh", "-c", "while :; do :; done"]
BACKLOG = 4  # unfinished submissions; it spreads the uploads over the drill, and keeps the workers busy

DEEPSETS = (EXAMPLES / "deepsets" / "candidate.py").read_text()
POINTWISE = (EXAMPLES / "pointwise" / "candidate.py").read_text()
# It needs 12 of the 30 CPU seconds that sealing may take. Under the drill's load, those last far more than 30 s.
SLOW = f"{DEEPSETS}\nimport time\nuntil = time.process_time() + 12\nwhile time.process_time() < until: pass\n"
CRASHING = "import os\nos._exit(7)\n"
# A source and the stages that it may rightly stop at. One that dies by itself must not pass for a killed sandbox.
ROUND = [(DEEPSETS, ("pool", None)), (POINTWISE, ("floor",)), (DEEPSETS, ("pool", None)), (CRASHING, ("isolation",))]


class Traffic:
    """Uploads from a thread, as a user's script does, through whatever happens to the service."""

    def __init__(self, url, folder):
        self.client = Client(url)
        self.client.health()
        self.right_stages, self.first_verdicts = {}, {}
        self._wants_slow, self._slow_id = False, None
        self._folder, self._began, self._abandoned = folder, time.monotonic(), False

    def __enter__(self):
        self._sending = ThreadPoolExecutor(1).submit(self._send)
        return self

    def __exit__(self, *raised):
        self._abandoned = True

    def _send(self):
        for number in range(SUBMISSIONS):
            is_slow = self._wants_slow and self._slow_id is None
            source, stages = (SLOW, ("pool", None)) if is_slow else ROUND[number % len(ROUND)]
            (self._folder / "candidate.py").write_text(source)
            (self._folder / "manifest.json").write_text(json.dumps({"name": f"drill-{number}"}))
            id = self.client.submit(pack(self._folder)).id
            self.right_stages[id] = stages
            if is_slow:
                self._slow_id = id
            self._wait_until_unfinished(BACKLOG - 1)
        self._wait_until_unfinished(0)

    def _wait_until_unfinished(self, count):
        def few_are_left():
            assert not self._abandoned
            for id in self.right_stages.keys() - self.first_verdicts.keys():
                if (verdict := self.client.verdict(id)).finished:
                    self.first_verdicts[id] = verdict
            return len(self.right_stages) - len(self.first_verdicts) <= count

        eventually("a verdict", few_are_left, seconds=600)

    def say(self, news):
        print(f"{time.monotonic() - self._began:5.0f} s, {len(self.first_verdicts):3} done: {news}")

    def fault(self, name):
        """Waits for more verdicts first, so that each fault strikes a service that is at work."""
        due = len(self.first_verdicts) + VERDICTS_BETWEEN_FAULTS
        eventually("verdicts", lambda: len(self.first_verdicts) >= due or self._sending.done(), seconds=1200)
        if self._sending.done():
            self._sending.result()
            pytest.fail(f"The submissions ran out before the fault: {name}")
        self.say(name)

    def training(self, ids=None):
        """A submission that is in the middle of being graded."""
        for id in (self.right_stages.keys() - self.first_verdicts.keys()) & set(
            self.right_stages if ids is None else ids
        ):
            verdict = self.client.verdict(id)
            if verdict.state == "running" and verdict.activity in ("blank", "learning"):
                return verdict
        return None

    def send_slow_ranker(self):
        """Make the next submission a slow one, and return its id as soon as it is being sealed."""
        self._wants_slow = True
        id = eventually("the slow ranker to be sent", lambda: self._slow_id, seconds=600)
        eventually("its sealing", lambda: self.client.verdict(id).activity == "isolation", seconds=600)
        return id

    def expect_resumed(self, killed, since):
        def resumed():
            verdict = self.client.verdict(killed.id)
            assert verdict.attempts > killed.attempts or not verdict.finished, "The kill came too late"
            return verdict.attempts > killed.attempts

        eventually("the killed job to run again", resumed, seconds=since + RESUME_SECONDS - time.monotonic())
        self.say(f"the killed job is running again, after {time.monotonic() - since:.0f} s")

    def expect_one_right_verdict_each(self, read_log):
        self._sending.result()
        assert len(self.right_stages) == SUBMISSIONS
        assert sorted(each.id for each in self.client.submissions()) == sorted(self.right_stages)
        for id, stages in self.right_stages.items():
            verdict = self.client.verdict(id)
            assert verdict == self.first_verdicts[id]
            assert verdict.state == "done"
            assert verdict.outcome != "error", verdict.reason
            assert verdict.stopped_at in stages, verdict.reason
        stored = Counter(each["job"] for each in events(read_log()) if each["event"] == "job done")
        assert max(stored.values()) == 1
        outcomes = Counter(each.outcome for each in self.first_verdicts.values())
        retried = sum(each.attempts > 1 for each in self.first_verdicts.values())
        self.say(f"every verdict is right: {dict(outcomes)}; {retried} took more than one try")


def kill_sandboxes_until_a_job_is_hit(traffic, kill_one, read_log):
    """A sandbox, or the container that is kept for the next one, may be only waiting. Then its death harms no job."""

    def failures():
        return [each["job"] for each in events(read_log()) if each["event"] == "job failed"]

    traffic.fault("killing a sandbox from outside")
    before = len(failures())
    while len(failures()) == before:
        eventually("a job in training", traffic.training)
        kill_one()
        time.sleep(1)


def overload_and_pause(traffic, spinner, paused_worker_of):
    """Both strike while an honest but slow ranker is being sealed. The load lasts until it has its verdict."""
    traffic.fault(f"starting {SPINNERS} busy loops, and pausing a worker for {PAUSE_SECONDS} s")
    slow = traffic.send_slow_ranker()
    with ExitStack() as load:
        with paused_worker_of(slow):
            for _ in range(SPINNERS):
                load.enter_context(spinner())
            time.sleep(PAUSE_SECONDS)
        verdict = eventually("the slow ranker's verdict", lambda: traffic.first_verdicts.get(slow), seconds=1000)
    assert verdict.outcome in ("accepted", "admissible"), verdict.reason
    traffic.say(f"the slow ranker is {verdict.outcome}, on try {verdict.attempts}")


def test_compose_with_two_workers_loses_nothing(tmp_path):
    with running_stack(workers=2) as stack, Traffic(stack.url, tmp_path) as traffic:
        workers = stack.containers("worker")

        def log_of(*containers):
            return "".join(each.logs().decode() for each in containers)

        def kill_a_sandbox():
            with suppress(APIError, IndexError):  # it ended by itself just now
                random.choice([each for each in stack.sandboxes() if each.status == "running"]).kill()

        def jobs_started_by(worker):
            return [each["job"] for each in events(log_of(worker)) if each["event"] == "job started"]

        def job_of_first_worker():
            return traffic.training(jobs_started_by(workers[0])[-1:])

        @contextmanager
        def paused_worker_of(job):
            worker = next(each for each in workers if job in jobs_started_by(each))
            worker.pause()
            try:
                yield
            finally:
                worker.unpause()

        @contextmanager
        def spinner():
            """A container, since the kernel shares the cores among containers apart from other processes."""
            container = stack.engine.containers.run(stack.sandbox_image, SPIN, detach=True, network_mode="none")
            try:
                yield
            finally:
                container.remove(force=True)

        overload_and_pause(traffic, spinner, paused_worker_of)

        traffic.fault("killing a worker in the middle of a job")
        killed = eventually("a job in training", job_of_first_worker)
        workers[0].kill()
        traffic.expect_resumed(killed, since=time.monotonic())
        workers[0].start()

        kill_sandboxes_until_a_job_is_hit(traffic, kill_a_sandbox, lambda: log_of(*workers))

        traffic.fault("flushing and restarting Redis")
        assert stack.container("redis").exec_run(["redis-cli", "flushall"]).output == b"OK\n"
        stack.container("redis").restart()
        for service in ("postgres", "api"):
            traffic.fault(f"restarting {service}")
            stack.container(service).restart()

        traffic.expect_one_right_verdict_each(lambda: log_of(*workers))
        assert live_workers(stack.url) == 2
        stack.compose("stop", "worker")
        eventually("every sandbox to be gone", lambda: not stack.sandboxes(), seconds=30)


class Server:
    """`daedalus serve`, with default settings."""

    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self.url = f"http://localhost:{self._port}"

    def start(self):
        command = [sys.executable, "-m", "service.cli", "serve", "--port", str(self._port), "--data", self._folder]
        with (self._folder / "log").open("a") as log:
            self.process = psutil.Popen(command, stdin=subprocess.DEVNULL, stderr=log)
        eventually("the server to start", lambda: live_workers(self.url))

    def log(self):
        return (self._folder / "log").read_text()

    def kill_a_sandbox(self):
        with suppress(psutil.NoSuchProcess):  # it ended by itself just now
            random.choice([each for each in self.process.children(recursive=True) if not each.children()]).kill()

    @contextmanager
    def paused(self):
        """Its sandboxes run on, as they do after Ctrl-Z."""
        self.process.suspend()
        try:
            yield
        finally:
            self.process.resume()

    def kill(self):
        """SIGKILL, after which no process of its may be left."""
        family = self.process.children(recursive=True)
        self.process.kill()
        self.process.wait()
        eventually("its sandboxes to be gone", lambda: not any(map(_is_running, family)), seconds=30)


def _is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def spinning_process():
    with subprocess.Popen(SPIN) as process:
        try:
            yield
        finally:
            process.terminate()  # `timeout` passes this on to the loop


@pytest.fixture
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("data"))
    try:
        server.start()
        yield server
    finally:
        if server.process.poll() is None:
            server.kill()


def test_serve_loses_nothing(server, tmp_path):
    with Traffic(server.url, tmp_path) as traffic:
        overload_and_pause(traffic, spinning_process, lambda job: server.paused())
        for _ in range(2):
            traffic.fault("killing the server in the middle of a job")
            killed = eventually("a job in training", traffic.training)
            since = time.monotonic()
            server.kill()
            server.start()
            traffic.expect_resumed(killed, since)
        kill_sandboxes_until_a_job_is_hit(traffic, server.kill_a_sandbox, server.log)
        traffic.expect_one_right_verdict_each(server.log)
