"""Fixtures and options that tests/ and cheats/ share."""

import os
import shutil
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

ROOT = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption(
        "--sandbox", choices=("local", "docker"), help="the sandbox to grade in; default: local if it works"
    )


@pytest.fixture(scope="session")
def settings(request):
    """The data folder is kept between runs, so that references are trained once."""
    from graders.settings import GraderSettings

    return GraderSettings(data=ROOT / "build" / "test-data", sandbox=request.config.getoption("--sandbox"))


@pytest.fixture(scope="session")
def grader(settings):
    from graders.grader import Grader

    with Grader(settings) as opened:
        yield opened


@pytest.fixture(scope="session")
def new_data_folder(grader, settings, tmp_path_factory):
    """Makes a data folder that holds nothing but the cache of `shift`, so that its references are not trained again."""
    from beds.shift import Shift

    grader.warm(Shift())

    def make():
        data = tmp_path_factory.mktemp("data")
        (data / "cache").mkdir(mode=0o700)
        for file in settings.cache.glob("shift-*"):
            if file.suffix not in (".lock", ".partial"):
                shutil.copy(file, data / "cache")
        return data

    return make


@pytest.fixture(scope="session")
def quick_grader(settings):
    """Trains for the recipe's steps alone. Many tests grade a tiny head, which `grader` would train for far longer."""
    from graders.grader import Grader
    from graders.limits import Limits

    with Grader(settings, Limits(longer=())) as opened:
        yield opened


@pytest.fixture(scope="session")
def open_sandbox(settings):
    """Backends by name. One that cannot work here skips its tests on a user's machine, and fails them in CI."""
    from resolvent.errors import SandboxError
    from sandbox.box import Sandbox
    from sandbox.pool import open_backend

    backends = []

    @cache
    def attempt(name):
        try:
            backends.append(open_backend(name, settings.sandbox_image, settings.sandbox_runtime))
            with Sandbox(backends[-1].start()) as box:
                box.wait_until_ready()
        except SandboxError as error:
            return error
        return backends[-1]

    def opened(name):
        if isinstance(backend := attempt(name), SandboxError):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(backend))
        return backend

    yield opened
    for backend in backends:
        backend.close()
