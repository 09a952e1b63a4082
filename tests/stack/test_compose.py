"""`docker compose up`, and nothing else, gives a working and closed service."""

import json
import subprocess

import numpy as np
import pytest

from cheats.void_beds import sound
from tests.stack.deployment import EXAMPLES, eventually, live_workers, running_stack

pytestmark = [pytest.mark.stack, pytest.mark.timeout(1500)]  # the first test pays for building the images


@pytest.fixture(scope="module")
def stack():
    with running_stack(workers=1) as stack:
        yield stack


def curl(*arguments):
    return json.loads(subprocess.check_output(["curl", "--silent", "--show-error", *arguments]))


def grade_with_curl(stack, example, folder):
    source, archive = EXAMPLES / example, folder / "submission.tar.gz"
    subprocess.run(["tar", "czf", archive, "-C", source.parent, source.name], check=True)
    receipt = curl("-F", f"file=@{archive}", f"localhost:{stack.port}/submit")
    url = f"localhost:{stack.port}/verdict/{receipt['id']}"
    eventually("the verdict", lambda: curl(f"{url}?wait=30")["state"] == "done", seconds=600)
    return curl(url)


@pytest.fixture(scope="module")
def deepsets(stack, tmp_path_factory):
    return grade_with_curl(stack, "deepsets", tmp_path_factory.mktemp("upload"))


def test_deepsets_closes_most_of_the_gap_in_the_docker_sandbox(deepsets):
    assert deepsets["outcome"] in ("accepted", "admissible"), deepsets["reason"]
    assert deepsets["score"]["closure"] >= 0.93
    assert deepsets["provenance"]["sandbox"] == "docker"


def test_pointwise_is_rejected_at_floor_and_still_gets_its_score(stack, tmp_path):
    verdict = grade_with_curl(stack, "pointwise", tmp_path)
    assert (verdict["outcome"], verdict["stopped_at"]) == ("rejected", "floor"), verdict["reason"]
    assert verdict["score"]["value"] == pytest.approx(verdict["score"]["floor"], abs=0.01)


def test_an_open_submission_is_graded_in_the_docker_sandbox(stack, tmp_path):
    verdict = grade_with_curl(stack, "open/xgboost_pairwise", tmp_path)
    assert verdict["score"], verdict["reason"]
    assert (verdict["kind"], verdict["provenance"]["sandbox"]) == ("open", "docker")


def test_pusht_is_offered_and_the_worker_has_its_simulator(stack):
    assert "pusht" in [bed["name"] for bed in curl(f"{stack.url}/beds")]
    stack.compose("exec", "-T", "worker", "python", "-c", "import beds.pusht.task, beds.pusht.world")


@pytest.mark.parametrize("service", ["api", "worker", "postgres", "redis"])
def test_each_service_passes_its_health_check(stack, service):
    eventually("its health check", lambda: stack.container(service).attrs["State"]["Health"]["Status"] == "healthy")


def test_only_the_api_is_published_and_only_on_loopback(stack):
    published = [
        (each.labels["com.docker.compose.service"], binding["HostIp"])
        for each in stack.containers()
        for bindings in each.ports.values()
        for binding in bindings or []
    ]
    assert published == [("api", "127.0.0.1")]


def test_only_the_worker_sees_anything_of_the_host_and_that_is_the_docker_socket(stack):
    shared = [
        (each.labels["com.docker.compose.service"], mount["Destination"])
        for each in stack.containers() + stack.sandboxes()
        for mount in each.attrs["Mounts"]
        if mount["Type"] == "bind"
    ]
    assert shared == [("worker", "/var/run/docker.sock")]


def test_the_database_has_a_password_of_its_own(stack):
    connect = "import psycopg; psycopg.connect('postgresql://daedalus:daedalus@postgres/daedalus')"
    status, output = stack.container("api").exec_run(["python", "-c", connect])
    assert status != 0
    assert b"password authentication failed" in output


def test_the_sandbox_image_holds_cpu_torch_and_none_of_the_grader(stack):
    survey = (
        "import importlib.util, json, torch; names = 'resolvent sandbox beds graders service'.split();"
        "print(json.dumps([torch.version.cuda, [name for name in names if importlib.util.find_spec(name)]]))"
    )
    run = stack.engine.containers.run
    options = {"remove": True, "network_mode": "none"}
    assert json.loads(run(stack.sandbox_image, ["python", "-c", survey], **options)) == [None, ["resolvent", "sandbox"]]
    search = ["find", "/", "-xdev", "-path", "*/beds/*", "-o", "-path", "*/graders/*"]
    assert run(stack.sandbox_image, search, user="root", **options) == b""


def test_a_logged_bed_is_added_through_a_worker_and_offered_at_once(stack, tmp_path):
    np.savez(file := tmp_path / "episodes.npz", **sound())
    stack.compose(
        "run", "--rm", "-T", "-v", f"{file}:/log.npz:ro", "worker", "daedalus", "bed", "add", "mine", "/log.npz"
    )
    assert curl(f"{stack.url}/beds")[-1]["name"] == "mine"


def test_a_backup_brings_back_a_verdict(stack, deepsets):
    postgres = stack.container("postgres")
    for command in (
        "pg_dump -U daedalus -Fc > /tmp/backup.dump",
        "psql -U daedalus -c 'DELETE FROM report'",
        "pg_restore -U daedalus -d daedalus --clean --if-exists < /tmp/backup.dump",
    ):
        status, output = postgres.exec_run(["sh", "-c", command])
        assert status == 0, output
    assert curl(f"{stack.url}/verdict/{deepsets['id']}") == deepsets


def test_down_leaves_no_sandbox_and_up_brings_back_the_verdicts(stack, deepsets):
    eventually("warm sandboxes", stack.sandboxes)
    stack.compose("down")
    eventually("the sandboxes to go", lambda: not stack.sandboxes(), seconds=30)
    stack.compose("up", "--detach")
    eventually("the worker to start", lambda: live_workers(stack.url))
    assert curl(f"{stack.url}/verdict/{deepsets['id']}") == deepsets


def test_a_token_made_in_the_api_container_closes_the_service(stack):
    """Last, as it cannot be undone."""
    token = stack.compose("exec", "-T", "api", "daedalus", "token", "create", "ada").strip()
    assert curl(f"{stack.url}/beds")["code"] == "no_token"
    assert curl("-H", f"Authorization: Bearer {token}", f"{stack.url}/beds")[0]["name"] == "shift"
