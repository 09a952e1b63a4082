from contextlib import ExitStack

import pytest

from service.settings import Settings
from tests.service.rigs import Postgres, open_site


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture
def database_url():
    return None


@pytest.fixture
def make_site(tmp_path, database_url):
    with ExitStack() as stack:

        def make(**changes):
            return stack.enter_context(
                open_site(Settings(**{"data": tmp_path, "database_url": database_url} | changes))
            )

        yield make


@pytest.fixture
def site(make_site):
    return make_site()


@pytest.fixture(params=["sqlite", "postgresql"])
def each_database_url(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
