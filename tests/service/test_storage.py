"""What is stored is bounded, can be deleted, and goes when its bed does."""

import random

import pytest
from sqlalchemy import event
from sqlmodel import func, select, update

from beds.cache import Cache
from beds.logs.build import make_bed
from cheats.void_beds import sound
from service import added_beds, admin
from service.catalogue import Catalogue
from service.client import Refusal
from service.store import logged, storage
from service.store.database import OUTAGES, describe_outage
from service.store.tables import Archive, BedPart, Job, Report, Standing, Weights
from tests.service.samples import archive, end, enter, take


@pytest.fixture
def database_url(each_database_url):
    return each_database_url


def large(name, kib):
    """An upload that stays about this large when it is compressed."""
    return archive(name, f"# {random.Random(name).randbytes(kib * 900).hex()}")


def rows(site, *tables):
    with site.database.reading() as session:
        return [session.exec(select(func.count()).select_from(table)).one() for table in tables]


def refusal(call, *arguments):
    with pytest.raises(Refusal) as raised:
        call(*arguments)
    return raised.value.code


def test_a_deleted_submission_leaves_nothing_and_the_next_entry_is_confirmed_to_lead(site):
    ada, bob = site.user("ada"), site.user("bob")
    leader, second = enter(site, ada, "leader", 0.9), enter(site, ada, "second", 0.8)
    site.http.post("/compare", json={"first": second, "second": leader}, headers=ada._http.headers).raise_for_status()
    assert refusal(bob.delete, leader) == "not_found"
    for _ in range(2):
        ada.delete(leader)
    assert [refusal(call, leader) for call in (ada.verdict, ada.weights, ada.source, ada.cancel)] == ["not_found"] * 4
    assert rows(site, Archive, Report, Weights, Standing) == [1, 1, 1, 1]
    end(site, take(site), 0.7)
    assert [(entry.rank, entry.id) for entry in bob.leaderboard().entries] == [(1, second)]
    assert take(site) is None
    assert admin.regrade(site.settings, "shift") == 1
    assert not ada.submit(archive("leader")).repeated


def test_deleting_stops_the_work_but_keeps_the_quota_and_anothers_copy_of_the_source(make_site):
    site = make_site(daily_quota=1)
    ada, bob = site.user("ada"), site.user("bob")
    hers, his = ada.submit(archive()).id, bob.submit(archive()).id
    running, source = take(site), bob.source(his)
    ada.delete(hers)
    assert not end(site, running)
    assert bob.source(his) == source
    assert refusal(ada.submit, archive("another")) == "over_quota"


def test_the_verdicts_page_can_delete_it(site):
    id, html = enter(site, site.client, "ranker"), {"accept": "text/html"}
    assert f'action="/verdict/{id}/delete"' in site.http.get(f"/verdict/{id}", headers=html).text
    assert site.http.post(f"/verdict/{id}/delete", headers=html).headers["location"] == "/submissions"
    assert refusal(site.client.verdict, id) == "not_found"


def test_submissions_can_be_deleted_while_they_are_listed(site, monkeypatch):
    monkeypatch.setattr("service.client.PAGE_SIZE", 2)
    for number in range(5):
        site.client.submit(archive(f"ranker {number}"))
    for each in site.client.submissions():
        site.client.delete(each.id)
    assert rows(site, Archive, Report) == [0, 0]


def test_sources_logs_and_weights_count_against_their_owners_limit_until_they_are_deleted(make_site):
    site = make_site(owner_storage_mib=1)
    ada, bob = site.user("ada"), site.user("bob")
    id = ada.submit(large("first", 300)).id
    end(site, take(site), weights=bytes(300 << 10), log="x" * (300 << 10))
    assert refusal(ada.submit, large("second", 200)) == "storage_quota"
    assert ada.submit(large("first", 300)).repeated
    bob.submit(large("second", 200))
    ada.delete(id)
    ada.submit(large("third", 900))


def test_only_the_latest_cancelled_uploads_are_kept(site, monkeypatch):
    monkeypatch.setattr(storage, "CANCELLED_SOURCE_BYTES", 250 << 10)
    ids = [site.client.cancel(site.client.submit(large(f"upload {number}", 100)).id).id for number in range(5)]
    assert rows(site, Archive) == [2]
    assert len(site.client.source(ids[-1])) > 90 << 10
    assert refusal(site.client.source, ids[0]) == refusal(site.client.compare, ids[-1], ids[0]) == "no_source"


def test_prune_deletes_old_submissions_only_when_asked_and_never_what_a_board_shows(site):
    shown, old = enter(site, site.client, "shown"), enter(site, site.client, "old", outcome="rejected")
    with site.database.writing() as session:
        session.exec(update(Job).values(finished_at=Job.finished_at - 10 * storage.DAY))
    recent, queued = enter(site, site.client, "recent", outcome="rejected"), site.client.submit(archive("queued")).id
    assert [admin.prune(site.settings, days).submissions for days in (None, 11, 9)] == [0, 0, 1]
    assert [each.id for each in site.client.submissions()] == [queued, recent, shown]
    with site.database.reading() as session:
        assert session.exec(select(Job).where(Job.id == old)).first() is None


def test_removing_a_bed_ends_its_jobs_at_once_and_no_others(site):
    added_beds.add_bed(site.settings, "mine", sound())
    running, queued, other = (
        site.client.submit(archive(f"{n}"), bed).id for n, bed in enumerate(["mine", "mine", None])
    )
    taken = take(site)
    added_beds.remove_bed(site.settings, "mine")
    ended = [site.client.verdict(id) for id in (running, queued)]
    assert [(each.code, each.attempts) for each in ended] == [("unknown_bed", 1), ("unknown_bed", 0)]
    assert not end(site, taken)
    assert take(site).id == other


@pytest.mark.parametrize("database_url", [None])
def test_a_removed_bed_is_in_no_file_of_the_database_or_of_any_machine(make_site, tmp_path):
    site = make_site(database_url=f"sqlite:///{tmp_path}/shared.db", data=tmp_path / "operator")
    worker = site.settings.model_copy(update={"data": tmp_path / "worker"})
    catalogue, cache = Catalogue(worker, site.database), Cache(worker.cache)
    samples = {}
    for seed, name in enumerate(("mine", "mine-2")):
        added_beds.add_bed(worker, name, sound(seed))
        samples[name] = catalogue.load(name).training_set(cache).features[5, 0].tobytes()

    def holders(name):
        files = [file for file in tmp_path.rglob("*") if file.is_file() and samples[name] in file.read_bytes()]
        return {file.parent.name if file.parent != tmp_path else "database" for file in files}

    assert holders("mine") == {"database", "beds", "cache"}
    added_beds.remove_bed(site.settings, "mine")
    catalogue.delete_copies_of_removed_beds()
    assert (holders("mine"), holders("mine-2")) == (set(), {"database", "beds", "cache"})


@pytest.mark.parametrize("database_url", [None])
def test_a_damaged_bed_and_a_part_of_one_can_be_removed(site, tmp_path):
    (tmp_path / "beds").mkdir()
    for name in ("mine.safetensors", "mine.safetensors.partial", "mine-2.safetensors"):
        (tmp_path / "beds" / name).write_bytes(b"cut short")
    added_beds.remove_bed(site.settings, "mine")
    assert [file.name for file in (tmp_path / "beds").iterdir()] == ["mine-2.safetensors"]


@pytest.mark.parametrize("database_url", [None])
def test_a_full_database_is_reported_as_a_full_disk_and_keeps_no_part_of_the_upload(site, monkeypatch):
    added_beds.add_bed(site.settings, "mine", sound())
    card, content = make_bed("other", sound()).card, bytes(1 << 20)
    with site.database.engine.connect() as connection:
        pages = connection.exec_driver_sql("PRAGMA page_count").scalar_one()
    event.listen(site.database.engine, "checkout", lambda raw, *_: raw.execute(f"PRAGMA max_page_count = {pages + 40}"))

    answer = site.http.post("/submit", content=large("large", 500))
    assert (answer.status_code, answer.json()["code"]) == (507, "disk_full")
    monkeypatch.setattr(logged, "PART_BYTES", 50_000)
    with pytest.raises(OUTAGES) as raised:
        logged.put(site.database, card, content)
    assert "disk is full" in describe_outage(raised.value)
    assert rows(site, Job, Archive, BedPart) == [0, 0, 0]
    assert site.client.submit(archive()).id


@pytest.mark.parametrize("database_url", [None])
def test_an_upload_that_cannot_be_spooled_is_told_that_the_disk_is_full(site, monkeypatch):
    monkeypatch.setattr("service.web.uploads.SpooledTemporaryFile", lambda size: open("/dev/full", "r+b", 0))  # noqa: SIM115
    assert refusal(site.client.submit, archive()) == "disk_full"
