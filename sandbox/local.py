"""The `local` backend: each sandbox is a fork of a warm parent that has never held any data."""

import os
import selectors
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import msgspec

from resolvent.errors import SandboxError
from sandbox.environment import ENVIRONMENT, OPEN_ENVIRONMENT
from sandbox.open_parent import Files, ParentOptions
from sandbox.submitted_folder import SubmittedFolder


class LocalBackend:
    name = "local"

    def __init__(self) -> None:
        _require_kernel_support()
        self._zygote = _Zygote(["sandbox.inside.zygote"], ENVIRONMENT)

    def start(self) -> "LocalLink":
        return self._zygote.fork(b"+")

    def open_parent(self, options: ParentOptions) -> "LocalParent":
        return LocalParent(options)

    def sweep(self) -> None:
        """Nothing to do: a sandbox dies when its worker's end of the channel closes."""

    def close(self) -> None:
        self._zygote.close()


class LocalParent:
    """The parent of open submissions' sandboxes. The docker backend runs one inside each container."""

    def __init__(self, options: ParentOptions) -> None:
        self._folder, self._lock = SubmittedFolder(), threading.Lock()
        arguments = [msgspec.json.encode(options).decode(), str(self._folder.root)]
        self._zygote = _Zygote(["sandbox.inside.open_zygote", *arguments], OPEN_ENVIRONMENT)

    def start(self, files: Files) -> "LocalLink":
        with self._lock:
            return self._zygote.fork(bytes(self._folder.holding(files)))

    def close(self) -> None:
        self._zygote.close()
        self._folder.close()


class _Zygote:
    """A process that runs `module`, with its arguments, and forks on request. It is started again if it has died."""

    def __init__(self, module: list[str], environment: dict[str, str]) -> None:
        self._module, self._environment = module, environment
        self._lock = threading.Lock()
        self._start_process()

    def fork(self, message: bytes) -> "LocalLink":
        with self._lock, ExitStack() as on_failure:
            channel, their_channel, log, their_log = (
                on_failure.enter_context(end) for _ in range(2) for end in socket.socketpair()
            )
            if self._process.poll() is not None:
                self._control.close()
                self._start_process()
            try:
                socket.send_fds(self._control, [message], [their_channel.fileno(), their_log.fileno()])
            except OSError as error:
                raise SandboxError(f"The local sandbox's parent process has gone ({error}).") from None
            on_failure.pop_all()
        their_channel.close()
        their_log.close()
        return LocalLink(channel, log)

    def close(self) -> None:
        self._control.close()
        self._process.kill()
        self._process.wait()

    def _start_process(self) -> None:
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        path = [str(Path(__file__).parent.parent), *(os.path.abspath(folder) for folder in sys.path if folder)]
        libraries = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-s", "-m", *self._module],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={**self._environment, **libraries, "PATH": os.defpath, "PYTHONPATH": os.pathsep.join(path)},
                cwd="/",
                process_group=0,  # Ctrl-C reaches the host alone, which then closes its sandboxes
            )


class LocalLink:
    def __init__(self, channel: socket.socket, log: socket.socket) -> None:
        self._channel, self._log = channel, log
        self._open = selectors.PollSelector()
        for stream in (channel, log):
            self._open.register(stream, selectors.EVENT_READ)

    def send(self, data: memoryview, seconds: float) -> int:
        self._channel.settimeout(seconds)
        return self._channel.send(data)

    def receive(self, seconds: float) -> tuple[bytes, bytes] | None:
        if not self._open.get_map():
            return None
        ready = {key.fileobj for key, _ in self._open.select(seconds)}
        replies, log = (self._read(stream) if stream in ready else b"" for stream in (self._channel, self._log))
        return replies, log

    def hang_up(self) -> None:
        self._channel.shutdown(socket.SHUT_WR)

    def release(self) -> None:
        self._channel.close()
        self._log.close()

    def _read(self, stream: socket.socket) -> bytes:
        try:
            data = stream.recv(1 << 18)
        except ConnectionResetError:  # it ended with a request unread
            data = b""
        if not data:
            self._open.unregister(stream)
        return data


def _require_kernel_support() -> None:
    if sys.platform != "linux":
        raise SandboxError("The local sandbox needs Linux.")
    import py_landlock

    try:
        py_landlock.get_abi_version()
    except py_landlock.LandlockError as error:
        raise SandboxError(f"The local sandbox needs Linux 5.13 or later, with Landlock on ({error}).") from None
    try:
        import pyseccomp  # noqa: F401
    except (RuntimeError, OSError) as error:
        raise SandboxError(f"The local sandbox needs libseccomp ({error}). Install the package libseccomp2.") from None
