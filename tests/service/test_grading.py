"""Real servers and workers, in processes of their own, with real sandboxes. Few tests, as a verdict takes seconds."""

import runpy
import shutil
import signal
import socket
import time
from itertools import count
from pathlib import Path

import docker
import httpx
import psutil
import pytest
import safetensors.torch

from cheats.void_beds import sound
from service import added_beds, admin
from service.client import Client, Refusal
from service.settings import Settings
from service.store.database import Database
from tests.graders.closed_loop_beds import detour
from tests.service.rigs import Daemon, Redis, eventually, free_port, missing
from tests.service.samples import archive

DEEPSETS = Path(__file__).parents[2] / "examples" / "deepsets"
OPEN_STARTER = Path(__file__).parents[2] / "service" / "cli" / "template" / "open_candidate.py"
NO_IMAGE = {"sandbox": "docker", "sandbox_image": "daedalus-no-such-image"}


def slow(seconds):
    """A submission that keeps a worker busy, and then is rejected without any training."""
    return archive("slow", f"import time\ndef build(spec):\n    time.sleep({seconds})\n    raise ValueError('awake')\n")


def building(client, id, attempt=1):
    return eventually(lambda: (seen := client.verdict(id)).attempts == attempt and seen.activity == "isolation")


@pytest.fixture(scope="module")
def data(new_data_folder):
    return new_data_folder()


@pytest.fixture
def start(data, tmp_path):
    started, numbers = [], count()

    def start(function, **settings):
        defaults = {"data": data, "database_url": f"sqlite:///{tmp_path}/db", "port": 0, "beds": "shift"}
        module, log = {"serve": "server", "work": "worker"}[function], tmp_path / f"{next(numbers)}.log"
        started.append(Daemon(module, function, log, **defaults | settings))
        return started[-1]

    yield start
    for daemon in started:
        daemon.kill()


@pytest.fixture
def redis():
    server = Redis()
    yield server
    server.stop()


@pytest.fixture
def _docker():
    try:
        docker.from_env().ping()
    except docker.errors.DockerException:
        missing("Docker is not running")


def test_a_logged_bed_reaches_a_running_worker_through_the_database_and_is_guarded(start, data, tmp_path):
    client = start("serve", beds="").client()
    elsewhere = Settings(data=tmp_path / "elsewhere", database_url=f"sqlite:///{tmp_path}/db")
    added_beds.add_bed(elsewhere, "mine", sound(episodes=1000, objective="success"))
    seen, ranker = [], (DEEPSETS / "candidate.py").read_text()
    first, second = (client.submit(archive(name, ranker), "mine").id for name in ("first", "second"))
    climbed, held = (client.wait(id, on_progress=seen.append) for id in (first, second))

    assert (climbed.ladder.climbed, climbed.has_weights) == (True, True), climbed.reason
    assert climbed.score.floor + climbed.ladder.step < climbed.score.value < climbed.score.hindsight_best
    assert (held.code, held.score, held.pool, held.has_weights) == ("below_ladder", climbed.score, None, False)
    assert not any(so_far.score or len(so_far.stages) > 7 for so_far in seen if not so_far.finished)
    assert [(entry.rank, entry.score) for entry in client.leaderboard("mine").entries] == [(1, climbed.score)]
    with pytest.raises(Refusal, match="fixed test set"):
        client.compare(first, second)
    eventually(lambda: client.leaderboard("mine").reference)
    for path in (f"/verdict/{first}", f"/verdict/{second}", "/leaderboard/mine", "/beds"):
        assert "hindsight best" in httpx.get(client.url + path, headers={"accept": "text/html"}).text

    trees = client.wait(client.submit(archive("trees", OPEN_STARTER.read_text(), kind="open"), "mine").id)
    assert trees.ladder.before == pytest.approx(climbed.score.floor), trees.reason  # its board has its own Ladder
    assert [(entry.id, entry.parameters) for entry in client.leaderboard("mine").open] == [(trees.id, None)]
    for path, words in ((f"/verdict/{trees.id}", "an open submission"), ("/leaderboard/mine", "Open submissions")):
        assert words in httpx.get(client.url + path, headers={"accept": "text/html"}).text

    assert list(data.glob("cache/mine-episodes-*"))
    added_beds.remove_bed(elsewhere, "mine")
    eventually(lambda: not list(data.glob("cache/mine-*")))
    assert "mine" not in [bed.name for bed in client.beds()]
    assert client.verdict(first) == climbed


def test_a_real_ranker_gets_its_verdict_its_weights_its_place_and_a_comparison(start):
    client, seen = start("serve").client(), []
    verdict = client.wait(client.submit(DEEPSETS).id, on_progress=seen.append)
    assert verdict.outcome in ("admissible", "accepted")
    assert verdict.score.closure > 0.9
    assert any(each.state == "running" and each.stages for each in seen)
    assert all(each.outcome is None for each in seen[:-1])

    module = runpy.run_path(str(DEEPSETS / "candidate.py"))["build"]({"F": 2})
    module.load_state_dict(safetensors.torch.load(client.weights(verdict.id)), strict=True)

    (entry,) = eventually(lambda: [entry for entry in client.leaderboard().entries if entry.rank])
    assert (entry.id, entry.confirmed) == (verdict.id, True)
    assert entry.seed != verdict.provenance.seed
    reference = client.beds()[0].reference
    assert reference.floor < next(iter(reference.pool.values())).value < reference.ceiling

    nearest = (
        "import torch\nclass Nearest(torch.nn.Module):\n    def forward(self, x):\n        return -x.norm(dim=-1)\n"
    )
    rule = client.submit(archive("nearest", nearest + "def build(spec):\n    return Nearest()\n", learned=False)).id
    client.cancel(rule)  # a comparison needs only the source
    comparison = client.compare(verdict.id, rule).comparison
    assert comparison.gain.low > 0.04
    assert comparison.first.floor == comparison.second.floor == pytest.approx(comparison.second.value)

    broken = client.submit(archive()).id
    assert client.wait(broken).outcome == "rejected"
    assert "not a ranker" in client.compare(verdict.id, broken).reason


def test_a_job_outlives_its_server_whether_that_is_stopped_or_killed(start):
    settings = {"port": free_port(), "lease_seconds": 3}
    server = start("serve", **settings)
    client = server.client()

    endless = client.submit(slow(600)).id
    building(client, endless)
    client.cancel(endless)
    assert server.await_event("job dropped")["job"] == endless

    id = client.submit(slow(3)).id
    building(client, id)
    assert server.stop() == 0
    assert server.await_event("job handed back")["job"] == id

    server = start("serve", **settings)
    server.await_event("job started")
    building(client, id)
    children = psutil.Process(server.process.pid).children(recursive=True)
    server.kill()
    start("serve", **settings)
    verdict = client.wait(id)
    assert (verdict.outcome, verdict.attempts, "awake" in verdict.reason) == ("rejected", 2, True)
    assert not [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]


def test_a_try_that_runs_too_long_ends_and_the_worker_goes_on(start):
    client = start("serve", job_seconds=4, attempts=1).client()
    assert client.wait(client.submit(slow(600)).id).code == "grader_stuck"
    assert eventually(lambda: client.health().workers) == 1


@pytest.mark.usefixtures("_docker")
def test_under_celery_jobs_outlive_workers_redis_and_postgresql(start, postgres, redis, tmp_path):
    shared = {"database_url": postgres.new_database(), "broker_url": redis.url, "lease_seconds": 3}
    server = start("serve", **shared, **NO_IMAGE, data=tmp_path / "server")  # it needs no sandbox
    crippled = start("work", **shared, **NO_IMAGE, attempts=2)
    client = server.client()

    hopeless = client.wait(client.submit(archive("hopeless")).id)
    assert (hopeless.outcome, "daedalus-no-such-image" in hopeless.reason) == ("error", True)
    assert not admin.worker_is_healthy(Settings(**shared))

    workers = [start("work", **shared) for _ in range(2)]
    eventually(lambda: client.health().workers == 2 and redis.listeners() == 3)
    assert admin.worker_is_healthy(Settings(**shared))
    redis.stop()
    id = client.submit(slow(3)).id
    building(client, id)
    (holder,) = [worker for worker in workers if worker.events("job started")]
    holder.kill()
    redis.start()
    building(client, id, attempt=2)
    crippled.kill()
    postgres.stop()
    (survivor,) = set(workers) - {holder}
    survivor.await_event("missed a heartbeat")
    postgres.start()

    assert client.wait(id).outcome == "rejected"
    assert [event["job"] for event in survivor.events("job done")] == [id]
    assert {event["job"] for event in crippled.events("job started")} == {hopeless.id}
    assert not psutil.Process(server.process.pid).children()
    eventually(lambda: redis.listeners() == 1)
    survivor.process.send_signal(signal.SIGTERM)
    assert survivor.process.wait(30) == 0


def test_a_server_that_could_not_work_refuses_to_start_with_the_cause(start, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/nothing")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refusals = {
            "Cannot listen": start("serve", port=taken.getsockname()[1]),
            "Nothing is graded without a sandbox": start("serve", sandbox="docker"),
        }
        for cause, daemon in refusals.items():
            assert daemon.process.wait(120) != 0
            assert cause in daemon.log.read_text().splitlines()[-1]


def test_a_pause_of_the_worker_that_outlasts_its_lease_and_the_job_limit_costs_no_try(start):
    server = start("serve", lease_seconds=1, job_seconds=12, attempts=1)
    client = server.client()
    id = client.submit(slow(1)).id
    building(client, id)
    server.process.send_signal(signal.SIGSTOP)
    time.sleep(12)
    server.process.send_signal(signal.SIGCONT)
    verdict = client.wait(id)
    assert (verdict.attempts, "awake" in verdict.reason) == (1, True), verdict.reason


def test_a_job_whose_worker_is_paused_during_its_last_try_goes_to_another(start):
    paused = start("serve", lease_seconds=1, attempts=1)
    id = paused.client().submit(slow(2)).id
    building(paused.client(), id)
    with Database(Settings(database_url=paused.database_url)) as database, database.writing():
        paused.process.send_signal(signal.SIGSTOP)  # not within a write, as SQLite would then stop the other too
    verdict = start("serve", lease_seconds=1, attempts=1).client().wait(id)
    assert (verdict.attempts, "awake" in verdict.reason) == (1, True), verdict.reason


def test_a_task_reaches_a_running_worker_through_the_database_and_stays_private(start, tmp_path):
    server = start("serve", beds="")
    elsewhere = Settings(data=tmp_path / "elsewhere", database_url=server.database_url)
    task = shutil.copy(detour.__file__, tmp_path / "task.py")
    added_beds.add_task_bed(elsewhere, "mine", str(task), 100)
    task.unlink()
    client = Client(server.client().url, admin.create_token(elsewhere, "owner"))
    verdict = client.wait(client.submit(archive("mine", (DEEPSETS / "candidate.py").read_text()), "mine").id)
    assert (verdict.score.episodes, verdict.stopped_at in (None, "floor", "pool")) == (100, True), verdict.reason
    assert (verdict.has_weights, verdict.curve) == (False, [])


def test_a_worker_with_no_file_descriptor_left_spends_no_try(start):
    server = start("serve", attempts=1)
    client = server.client()
    client.wait(client.submit(archive("after the preparation")).id)
    blocker, id = client.submit(slow(2)).id, client.submit(DEEPSETS).id
    building(client, blocker)
    process = psutil.Process(server.process.pid)
    limits = process.rlimit(psutil.RLIMIT_NOFILE)
    process.rlimit(psutil.RLIMIT_NOFILE, (3, limits[1]))
    assert "Too many open files" in server.await_event("this worker cannot grade")["cause"]
    process.rlimit(psutil.RLIMIT_NOFILE, limits)
    assert {event["code"] for event in server.events("job failed")} == {"host_busy"}
    assert client.wait(id).outcome in ("admissible", "accepted")
    assert "awake" in client.wait(blocker).reason
