import pytest

from graders.verdict import Interval, PairedEpisode, Playback
from resolvent.errors import UnknownBed
from service import logged_beds
from service.catalogue import Catalogue
from tests.graders.closed_loop_beds import detour
from tests.service.samples import archive, end, score, take


def test_the_page_plays_paired_episodes_and_names_the_top(site):
    frames = [[[(0, 0), (9, 0), (0, 9)]], [[(5, 5), (14, 5), (5, 14)]]]
    pair = PairedEpisode(plain=Playback(outcome=0, frames=frames[:1]), ranked=Playback(outcome=1, frames=frames))
    figures = {"ceiling": None, "true_simulator": 0.9, "offline_gain": Interval(value=0.625, low=0.5, high=0.75)}
    id = site.client.submit(archive(), bed="pusht").id
    end(site, take(site), score=score(0.5, objective="success").model_copy(update=figures), paired_episodes=[pair])
    page = site.http.get(f"/verdict/{id}", headers={"Accept": "text/html"}).text
    assert 'values="0,0 9,0 0,9;5,5 14,5 5,14;5,5 14,5 5,14"' in page
    for words in ("Plain: failure", "With this ranker: success", "true-simulator planner 0.9000", "+0.6250"):
        assert words in page


def test_a_worker_that_lacks_a_tasks_package_leaves_its_jobs_to_others(site, tmp_path, monkeypatch):
    (tmp_path / "packages").mkdir()
    (tmp_path / "packages" / "my_simulator.py").touch()
    task = tmp_path / "mine.py"
    task.write_text(f"from {detour.__name__} import episodes\n\ndef later():\n    import my_simulator\n")
    catalogue = Catalogue(site.settings, site.database)
    with monkeypatch.context() as installed:
        installed.syspath_prepend(tmp_path / "packages")
        logged_beds.add_task_bed(site.settings, "mine", str(task), 100)
        assert list(catalogue.loadable(["mine"])) == ["mine"]
    assert (catalogue.loadable(["mine"]), catalogue.is_gone("mine")) == ({}, False)
    with pytest.raises(UnknownBed, match="not installed here: my_simulator"):
        catalogue.load("mine")
