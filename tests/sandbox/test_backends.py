"""Starting and closing a backend and its pool, and what is said when that fails."""

import resource
import subprocess
import sys
from textwrap import dedent
from types import SimpleNamespace

import pytest

from resolvent.errors import HostBusy, SandboxError
from sandbox.backends.docker import DockerBackend
from sandbox.box import Sandbox
from sandbox.messages import Sealed
from sandbox.pool import WarmPool, open_backend
from tests.sandbox.rigs import container_of
from tests.stack.deployment import eventually


def test_running_out_of_file_descriptors_is_the_hosts_fault(backend, settings):
    pool = WarmPool(open_backend(backend.name, settings.sandbox_image, settings.sandbox_runtime))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        with pytest.raises(HostBusy, match="Too many open files"):
            pool.take()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        pool.close()


def test_docker_can_be_reached_through_a_stream_that_cannot_be_selected(
    open_sandbox, settings, seal_request, monkeypatch
):
    """As on Windows, where the stream is a named pipe."""
    open_sandbox("docker")
    backend = DockerBackend(settings.sandbox_image, settings.sandbox_runtime)
    attach = backend._api.attach_socket

    def attach_pipe(*arguments):
        streams = attach(*arguments)
        methods = {name: getattr(streams._sock, name) for name in ("recv_into", "sendall", "settimeout", "shutdown")}
        return SimpleNamespace(_response=streams._response, **methods)

    monkeypatch.setattr(backend._api, "attach_socket", attach_pipe)
    source = "\ndef build(spec): return nn.Sequential(nn.Linear(3, 1), nn.Flatten())"
    with Sandbox(backend.start()) as box:
        assert isinstance(box.ask(seal_request(source, files={"keys.py": "\x10\x11" * 500_000}), Sealed, 60), Sealed)
    backend.close()


def test_a_pool_can_be_closed_while_python_exits(open_sandbox):
    open_sandbox("local")
    script = """
        import atexit
        from sandbox.pool import WarmPool, open_backend
        pool = WarmPool(open_backend("local", "", None))
        pool.stock(2)
        atexit.register(lambda: (pool.close(), print("closed")))
    """
    ended = subprocess.run([sys.executable, "-c", dedent(script)], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("closed\n", "")


def test_a_missing_image_is_named(open_sandbox):
    open_sandbox("docker")
    with pytest.raises(SandboxError, match="'daedalus-no-such-image' is missing"):
        DockerBackend("daedalus-no-such-image", None).start()


def test_grading_is_refused_where_no_sandbox_can_start(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/nothing")
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(SandboxError, match=r"needs Linux.*Docker cannot be reached.*Nothing is graded"):
        open_backend(None, "daedalus-sandbox", None)


def test_one_job_after_another_launches_no_more_containers(open_sandbox, settings):
    """The next job's sandboxes are asked for while those of the last are still ending."""
    open_sandbox("docker")
    pool, used = WarmPool(DockerBackend(settings.sandbox_image, settings.sandbox_runtime)), set()
    api = pool.backend._api
    for _ in range(5):
        pool.stock(2)
        pool.wait_until_warm()
        boxes = [pool.take(), pool.take()]
        used |= {container_of(box)._container for box in boxes}
        pool.discard(boxes)
    pool.close()
    assert len(used) == 2
    eventually("them to be removed", lambda: not used & {each["Id"] for each in api.containers(all=True)}, seconds=30)
