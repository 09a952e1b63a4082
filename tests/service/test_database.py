import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text
from sqlmodel import SQLModel

from resolvent.errors import SetupError
from service import admin
from service.catalogue import Catalogue
from service.settings import Settings
from service.store.database import Database
from tests.service.rigs import free_port, open_site
from tests.service.samples import HOSTILE, archive, enter


@pytest.fixture
def settings(tmp_path, each_database_url):
    return Settings(data=tmp_path, database_url=each_database_url)


def test_the_migrations_build_exactly_the_tables_that_the_code_uses(settings):
    with Database(settings) as database, database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_postgresql_in_any_encoding_keeps_any_text(tmp_path, postgres, encoding):
    url = postgres.new_whole_database(f"ENCODING {encoding}")
    with open_site(Settings(data=tmp_path, database_url=url)) as site:
        assert site.client.verdict(enter(site, site.client, HOSTILE, log=HOSTILE)).log == HOSTILE
        assert site.client.leaderboard().entries[0].name == HOSTILE


def test_many_may_start_at_once_where_transactions_are_serializable_by_default(tmp_path, postgres):
    url = f"{postgres.new_database()}%20-cdefault_transaction_isolation%3Dserializable"
    test_many_may_start_at_once_on_an_empty_database(Settings(data=tmp_path, database_url=url))


def test_a_simulated_beds_fixed_test_set_is_each_databases_own_secret(settings, tmp_path):
    def exam_seed(settings):
        with Database(settings) as database:
            return Catalogue(settings, database).find("push").exam_seed

    assert exam_seed(settings) == exam_seed(settings) != exam_seed(Settings(data=tmp_path / "other"))
    assert exam_seed(settings) > 2**64


def test_many_may_start_at_once_on_an_empty_database(settings):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: admin.create_token(settings, f"owner{number}"), range(4)))
    assert len(admin.list_tokens(settings)) == 4


def test_a_database_from_a_newer_version_is_refused(settings):
    with Database(settings) as database, database.writing() as session:
        session.connection().execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SetupError, match="newer daedalus"):
        Database(settings)


def test_the_database_file_is_private_wherever_the_data_folder_is(tmp_path):
    data = tmp_path / "a folder? 100%"
    admin.create_token(Settings(data=data), "ada")
    assert stat.S_IMODE((data / "daedalus.db").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "url", ["hunter2", "mysql://me:hunter2@127.0.0.1/x", "sqlite://", "postgres://me:hunter2@{}/x"]
)
def test_a_wrong_address_names_the_setting_and_not_the_password(url):
    with pytest.raises(SetupError, match="DAEDALUS_DATABASE_URL") as raised:
        Database(Settings(database_url=url.format(f"127.0.0.1:{free_port()}")))
    assert "hunter2" not in str(raised.value)


def test_while_the_database_is_down_the_api_says_so_and_then_recovers(tmp_path, postgres):
    with open_site(Settings(data=tmp_path, database_url=postgres.new_database())) as site:
        id = site.client.submit(archive()).id
        postgres.stop()
        try:
            answers = [site.http.get("/healthz"), site.http.post("/submit", content=archive("other"))]
        finally:
            postgres.start()
        assert [(each.status_code, each.json()["code"]) for each in answers] == [(503, "database_down")] * 2
        assert "Retry-After" in answers[1].headers
        assert [each.id for each in site.client.submissions()] == [id]
