"""What release 0.1.0 stored opens whole. released/write.py recorded the stores, and that release's answers."""

import gzip
import hashlib
import json
import subprocess
from pathlib import Path

import httpx
import numpy as np
import pytest
import safetensors.numpy

from beds.cache import Cache
from graders.intake.source import read_source
from graders.statistics import ladder
from graders.summary import reference_baselines
from service.catalogue import Catalogue
from service.client import Client, Refusal
from service.settings import Settings
from service.store import ladders, storage
from tests.service.rigs import open_site, program
from tests.service.samples import take

RELEASED = Path(__file__).parent / "released"


def recorded(name):
    return gzip.decompress((RELEASED / f"{name}.gz").read_bytes())


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def upgraded(request, tmp_path_factory):
    """Today's server on the release's store, and what the release answered."""
    data, url = tmp_path_factory.mktemp("released"), None
    if request.param == "sqlite":
        (data / "beds").mkdir()
        (data / "beds" / "mine.safetensors").write_bytes(recorded("mine.safetensors"))
        (data / "daedalus.db").write_bytes(recorded("daedalus.db"))
    else:
        url = request.getfixturevalue("postgres").new_whole_database()
        lines = recorded("postgresql.sql").splitlines(keepends=True)
        dump = b"".join(line for line in lines if not line.startswith((b"\\restrict", b"\\unrestrict")))  # newer psql's
        subprocess.run([program("psql"), "-q", "-v", "ON_ERROR_STOP=1", url], input=dump, check=True)
    with open_site(Settings(data=data, database_url=url)) as site:
        yield site, json.loads(recorded(f"{request.param}.json"))


def get(upgraded, owner, path, accept="*/*"):
    site, old = upgraded
    return httpx.get(site.url + path, headers={"authorization": f"Bearer {old['tokens'][owner]}", "accept": accept})


def known_part(new, old):
    """`new` without the fields that were added since `old`."""
    if isinstance(old, dict):
        return {key: known_part(new[key], old[key]) for key in old}
    if isinstance(old, list):
        return [known_part(*pair) for pair in zip(new, old, strict=True)]
    return new


def test_verdicts_sources_and_weights_are_as_they_were(upgraded):
    _, old = upgraded
    for verdict in old["verdicts"].values():
        path = f"/verdict/{verdict['id']}"
        assert known_part(get(upgraded, "admin", path).json(), verdict) == verdict
        assert verdict["name"] in get(upgraded, verdict["owner"], path, "text/html").raise_for_status().text
        assert (
            read_source(get(upgraded, "admin", f"{path}/source").content).digest == verdict["provenance"]["candidate"]
        )
    assert {path: hashlib.sha256(get(upgraded, "admin", path).content).hexdigest() for path in old["files"]} == old[
        "files"
    ]


def test_each_board_is_still_there_under_its_digest(upgraded):
    for bed, board in upgraded[1]["boards"].items():
        path = f"/leaderboard/{bed}?version={board['digest']}"
        assert known_part(get(upgraded, "bob", path).json(), board) == board
        assert board["entries"][0]["name"] in get(upgraded, "bob", path, "text/html").raise_for_status().text


def test_tokens_work_and_a_revoked_one_still_does_not(upgraded):
    listed = get(upgraded, "ada", "/submissions").json()["submissions"]
    assert [each["name"] for each in listed] == ["follower", "climber", "leader"]
    assert get(upgraded, "gone", "/submissions").status_code == 401


def test_the_logged_bed_keeps_its_digest_its_episodes_and_each_owners_place_on_its_ladder(upgraded):
    site, old = upgraded
    bed, cache = Catalogue(site.settings, site.database).find("mine"), Cache(site.settings.cache)
    assert bed.digest == old["boards"]["mine"]["digest"]
    baselines, stored = reference_baselines(bed, cache), safetensors.numpy.load(recorded("mine.safetensors"))
    np.testing.assert_array_equal(bed.training_set(cache).features, stored["training.features"])
    np.testing.assert_array_equal(baselines.exam.expected, stored["exam.expected"])

    climber = Client(site.url, old["tokens"]["ada"]).verdict(old["verdicts"]["climber"]["id"])
    start = ladder.Scale.of(baselines).floor
    on_new_version = climber.model_copy(update={"provenance": climber.provenance.model_copy(update={"bed": "new"})})
    with site.database.reading() as session:
        for verdict in (climber, on_new_version):
            assert ladders.best_score(session, "ada", verdict, start).value == climber.score.value
        assert ladders.best_score(session, "bob", climber, start) is None
        assert [ladders.misses(session, owner, "mine") for owner in ("ada", "bob")] == [1, 0]


def test_weights_on_the_logged_bed_are_now_the_operators_alone(upgraded):
    site, old = upgraded
    ada, verdicts = Client(site.url, old["tokens"]["ada"]), old["verdicts"]
    with pytest.raises(Refusal, match="are private"):
        ada.weights(verdicts["climber"]["id"])
    assert ada.verdict(verdicts["climber"]["id"]).curve == []
    with site.database.reading() as session:
        assert storage.bytes_of(session, "ada") > len(ada.weights(verdicts["leader"]["id"])) + 3 * storage.ROW_BYTES


def test_a_waiting_job_is_taken_up_and_an_old_rejection_is_graded_anew(upgraded):
    site, old = upgraded
    bob = Client(site.url, old["tokens"]["bob"])
    again = bob.submit(bob.source(old["verdicts"]["broken"]["id"]))
    assert not again.repeated
    assert [take(site).id for _ in range(2)] == [old["waiting"], again.id]
