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
from sandbox.backends.submitted_folder import SubmittedFolder
from sandbox.environment import ENVIRONMENT
from sandbox.parent import Files, ParentOptions


class LocalBackend:
    name = "local"

    def __init__(self) -> None:
        _require_kernel_support()
        self._sealed = self.new_parent(ParentOptions("sealed"))

    def start(self) -> "LocalLink":
        return self._sealed.start()

    def new_parent(self, options: ParentOptions) -> "LocalParent":
        return LocalParent(options)

    def sweep(self) -> None:
        """Nothing to do: a sandbox dies when its worker's end of the channel closes."""

    def close(self) -> None:
        self._sealed.close()


class LocalParent:
    """Runs `sandbox.inside.process.zygote`, and starts it again if it has died. Each docker container holds one too."""

    def __init__(self, options: ParentOptions) -> None:
        self._options, self._lock = options, threading.Lock()
        self._folder = SubmittedFolder() if options.kind == "open" else None
        self._start_process()

    def start(self, files: Files | None = None) -> "LocalLink":
        with self._lock, ExitStack() as on_failure:
            working_folder = self._folder.holding(files or {}) if self._folder else Path("/")
            channel, their_channel, log, their_log = (
                on_failure.enter_context(end) for _ in range(2) for end in socket.socketpair()
            )
            if self._process.poll() is not None:
                self._control.close()
                self._start_process()
            try:
                socket.send_fds(self._control, [bytes(working_folder)], [their_channel.fileno(), their_log.fileno()])
            except OSError as error:
                raise SandboxError(f"The sandbox's parent process has gone ({error}).") from None
            on_failure.pop_all()
        their_channel.close()
        their_log.close()
        return LocalLink(channel, log)

    def close(self) -> None:
        self._control.close()
        self._process.kill()
        self._process.wait()
        if self._folder:
            self._folder.close()

    def _start_process(self) -> None:
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        arguments = [msgspec.json.encode(self._options).decode(), *([str(self._folder.root)] if self._folder else [])]
        path = [str(Path(__file__).parents[2]), *(os.path.abspath(folder) for folder in sys.path if folder)]
        libraries = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-s", "-m", "sandbox.inside.process.zygote", *arguments],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={**ENVIRONMENT, **libraries, "PATH": os.defpath, "PYTHONPATH": os.pathsep.join(path)},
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
