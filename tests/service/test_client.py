import subprocess
import sys
import threading

import pytest

from service import client
from service.client import Client, Refusal, Unreachable
from service.store import admission
from tests.service.rigs import free_port
from tests.service.samples import SOURCE, archive, end, take


def test_the_client_imports_nothing_heavy():
    code = "import sys, service.client; print(*{'torch', 'numpy', 'fastapi', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_folder_is_packed_and_sent(site, tmp_path):
    (folder := tmp_path / "ranker").mkdir()
    (folder / "manifest.json").write_text('{"name": "ranker"}')
    (folder / "candidate.py").write_text(SOURCE)
    assert site.client.submit(folder).id == site.client.submit(archive()).id


def test_params_are_added_to_the_manifests(site):
    id = site.client.submit(archive(params={"width": 8, "depth": 2}), params={"width": 64}).id
    assert site.client.verdict(id).params == {"width": 64, "depth": 2}


def test_submissions_are_listed_across_pages(site, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    ids = [site.client.submit(archive(f"ranker {number}")).id for number in range(5)]
    assert [each.id for each in site.client.submissions()] == ids[::-1]


def test_a_patient_client_waits_for_room_in_the_queue(make_site, monkeypatch):
    monkeypatch.setattr(admission, "QUEUE_RETRY_SECONDS", 1)
    site = make_site(owner_queue=1)
    site.client.submit(archive("first"))
    threading.Timer(0.3, lambda: end(site, take(site))).start()
    assert not Client(site.url).submit(archive("second")).repeated


def test_waiting_reports_progress_and_respects_its_timeout(site):
    id, seen = site.client.submit(archive()).id, []
    with pytest.raises(TimeoutError, match="still queued"):
        site.client.wait(id, timeout=0.3, on_progress=seen.append)
    assert {each.position for each in seen} == {1}


def test_a_wrong_address_or_token_fails_at_once_and_says_so(site):
    with pytest.raises(Unreachable, match="Nothing answers"):
        Client(f"127.0.0.1:{free_port()}", patience=3600).beds()
    with pytest.raises(Unreachable, match="not as daedalus does"):
        Client(f"{site.url}/static/style.css?").beds()
    with pytest.raises(Refusal, match="Copy it again"):
        Client(site.url, "“dae_0”")
