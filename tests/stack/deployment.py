"""The compose stack of this checkout, under a name, port and sandbox image of its own."""

import json
import os
import secrets
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import docker
from docker.errors import DockerException

from sandbox.backends.docker import LABEL
from service.client import Client, Unreachable
from tests.service.rigs import free_port, missing

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"


def eventually(what, look, seconds=120):
    """The first true result of `look`."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"Waited {seconds} s for {what}"
        time.sleep(0.25)
    return found


def live_workers(url):
    with suppress(Unreachable), Client(url) as client:
        return client.health().workers


def events(log):
    """The structured lines of a server's or worker's log."""
    return [json.loads(line) for line in log.splitlines() if line.startswith("{") and line.endswith("}")]


class Stack:
    def __init__(self, engine):
        self.engine = engine
        self.name = f"daedalus-test-{secrets.token_hex(3)}"
        self.port = free_port()
        self.url = f"http://localhost:{self.port}"
        self.sandbox_image = f"{self.name}-sandbox"
        has_plugin = subprocess.run(["docker", "compose", "version"], capture_output=True).returncode == 0
        self._program = ["docker", "compose"] if has_plugin else ["docker-compose"]

    def compose(self, *arguments):
        settings = {"DAEDALUS_PORT": str(self.port), "DAEDALUS_SANDBOX_IMAGE": self.sandbox_image}
        done = subprocess.run(
            [*self._program, "--project-name", self.name, *arguments],
            cwd=ROOT,
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout

    def containers(self, service=None):
        labels = [f"com.docker.compose.project={self.name}", "com.docker.compose.oneoff=False"]
        labels += [f"com.docker.compose.service={service}"] if service else []
        return self.engine.containers.list(all=True, filters={"label": labels})

    def container(self, service):
        [only] = self.containers(service)
        return only

    def sandboxes(self):
        """The containers that sandboxes run in, idle ones too. Other stacks may run the image under another name."""
        every = self.engine.containers.list(all=True, filters={"label": LABEL}, ignore_removed=True)
        return [each for each in every if each.attrs["Config"]["Image"] == self.sandbox_image]

    def remove(self):
        self.compose("down", "--volumes")
        for image in self.engine.images.list(filters={"reference": f"{self.name}*"}):
            for tag in (tag for tag in image.tags if tag.startswith(self.name)):
                with suppress(DockerException):
                    self.engine.images.remove(tag, noprune=True)  # its layers make the next build quick


@contextmanager
def running_stack(workers):
    try:
        stack = Stack(docker.from_env())
    except DockerException as error:
        missing(f"Docker cannot be reached: {error}")
    try:
        stack.compose("up", "--detach", "--scale", f"worker={workers}")
        eventually("the workers to start", lambda: live_workers(stack.url) == workers)
        yield stack
    finally:
        print(stack.compose("logs", "--no-color", "--tail", "40"))
        stack.remove()
