"""The `docker` backend: a sandbox has a container to itself while it runs, reached only by attached streams."""

import selectors
import socket
import struct
import threading
import time
from contextlib import suppress
from typing import Any

import docker
import msgspec
from docker.errors import DockerException, ImageNotFound
from docker.types import LogConfig, Ulimit
from requests import Timeout

from resolvent.errors import HostBusy, SandboxError
from sandbox.backends.containers import ContainerParent, RelayedLink
from sandbox.environment import MEMORY_BYTES, OPEN_MEMORY_BYTES
from sandbox.parent import ParentOptions

LABEL = "daedalus.sandbox"
STREAM_HEADER = struct.Struct(">BxxxI")
STDOUT = 1
# A container also holds the parent, the relay and a request on its way. With this much room above a sandbox's limit on
# address space, a greedy program gets an error that we can name, and not the OOM killer.
SPARE_MEMORY_BYTES = 2 << 30
# The relay writes an open submission's files here. A sandbox cannot, since it may not open any file for writing.
OPEN_TMPFS = {"/tmp": "size=128m,noatime"}
UNSTARTED_SECONDS = 60
# Unless it is told that there are no detach keys, Podman ends the stream when our data holds Ctrl-P Ctrl-Q.
ATTACH = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1, "detachKeys": ""}


class DockerBackend:
    name = "docker"

    def __init__(self, image: str, runtime: str | None) -> None:
        self._image, self._runtime = image, runtime
        try:
            self._api = docker.from_env().api
        except DockerException as error:
            raise SandboxError(f"Docker cannot be reached ({error}). Start it, or set DOCKER_HOST.") from None
        self._sealed = self.new_parent(ParentOptions("sealed"))

    def start(self) -> RelayedLink:
        return self._sealed.start()

    def new_parent(self, options: ParentOptions) -> ContainerParent:
        return ContainerParent(lambda: self._launch(options))

    def sweep(self) -> None:
        """Remove containers that were never started. One that was started removes itself when its worker goes."""
        with suppress(DockerException, OSError):
            for container in self._api.containers(all=True, filters={"label": LABEL}):
                if container["State"] != "running" and time.time() - container["Created"] > UNSTARTED_SECONDS:
                    _remove(self._api, container["Id"])

    def close(self) -> None:
        self._sealed.close()
        self._api.close()

    def _launch(self, options: ParentOptions) -> "DockerLink":
        container = None
        try:
            container = self._create(options)
            streams = self._api.attach_socket(container, ATTACH)
            self._api.start(container)
        except ImageNotFound:
            raise SandboxError(
                f"The sandbox image {self._image!r} is missing. Build it with `daedalus build-image`."
            ) from None
        except (DockerException, OSError) as error:
            if container is not None:
                _remove(self._api, container)
            fault = HostBusy if isinstance(error, Timeout) else SandboxError
            raise fault(f"Docker could not start a sandbox: {error}") from None
        return DockerLink(self._api, container, streams)

    def _create(self, options: ParentOptions) -> str:
        """Create a container and return its id. Unlike `docker run`, this never pulls an image."""
        is_open = options.kind == "open"
        memory_bytes = (OPEN_MEMORY_BYTES if is_open else MEMORY_BYTES) + SPARE_MEMORY_BYTES
        # There is no CPU quota. The program has one thread anyway, and rootless Docker often cannot set one.
        limits = self._api.create_host_config(
            network_mode="none",
            read_only=True,
            ipc_mode="none",  # no /dev/shm, which anyone could write to
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            tmpfs=OPEN_TMPFS if is_open else None,
            mem_limit=memory_bytes,
            memswap_limit=memory_bytes,
            pids_limit=32,
            ulimits=[Ulimit(name="core", soft=0, hard=0)],
            log_config=LogConfig(type="none"),  # the daemon would keep all output on disk
            runtime=self._runtime,
            auto_remove=True,
        )
        created = self._api.create_container(
            self._image,
            entrypoint=[
                "python",
                "-P",
                "-s",
                "-m",
                "sandbox.inside.process.relay",
                msgspec.json.encode(options).decode(),
            ],
            user="65534:65534",
            stdin_open=True,  # and closed when we detach or die, at which the relay ends the container
            labels={LABEL: ""},
            host_config=limits,
            use_config_proxy=False,  # or the client's proxy settings, with their passwords, would be passed in
        )
        return created["Id"]


class DockerLink:
    """The streams to a container's relay."""

    def __init__(self, api: docker.APIClient, container: str, streams: Any) -> None:
        self._api, self._container, self._streams = api, container, streams
        # Only a Windows named pipe has no file descriptor, and a selector cannot wait for it.
        self._socket = getattr(streams, "_sock", streams) if hasattr(streams, "fileno") else as_socket(streams)
        self._readable = selectors.DefaultSelector()
        self._readable.register(self._socket, selectors.EVENT_READ)
        self._buffer = bytearray()

    def send(self, data: memoryview, seconds: float) -> int:
        self._socket.settimeout(seconds)
        return self._socket.send(data)

    def receive(self, seconds: float) -> tuple[bytes, bytes] | None:
        if self._readable.select(seconds):
            if not (data := self._socket.recv(1 << 18)):
                return None
            self._buffer += data
        replies, log = bytearray(), bytearray()
        while len(self._buffer) >= STREAM_HEADER.size:
            stream, length = STREAM_HEADER.unpack_from(self._buffer)
            end = STREAM_HEADER.size + length
            if len(self._buffer) < end:
                break
            (replies if stream == STDOUT else log).extend(self._buffer[STREAM_HEADER.size : end])
            del self._buffer[:end]
        return bytes(replies), bytes(log)

    def hang_up(self) -> None:
        self._socket.shutdown(socket.SHUT_WR)

    def release(self) -> None:
        self._readable.close()
        # Through the response that owns the stream, or its finaliser would log an error on Python 3.13.
        getattr(self._streams, "_response", self._streams).close()
        self._socket.close()
        _remove(self._api, self._container)


def as_socket(pipe: Any) -> socket.socket:
    """Return a socket that two threads connect to `pipe`. When either direction ends, both do."""
    ours, relayed = socket.socketpair()

    def copy(source: Any, target: Any) -> None:
        buffer = bytearray(1 << 16)
        with suppress(Exception):  # pywin32's errors are not OSErrors
            while length := source.recv_into(buffer):
                target.sendall(buffer[:length])
        for end in (relayed, pipe):
            with suppress(Exception):
                end.shutdown(socket.SHUT_RDWR)
        relayed.close()

    pipe.settimeout(None)
    for direction in ((pipe, relayed), (relayed, pipe)):
        threading.Thread(target=copy, args=direction, daemon=True).start()
    return ours


def _remove(api: docker.APIClient, container: str) -> None:
    with suppress(DockerException, OSError):  # it is removing itself, or has
        api.remove_container(container, force=True)
    with suppress(DockerException, OSError):
        api.wait(container, timeout=10, condition="removed")
