import html
import shutil

import pytest

from beds.cache import Cache
from graders.closed_loop.record import probe
from graders.closed_loop.task import load_task
from graders.verdict import Interval, PairedEpisode, Playback
from resolvent.errors import Refusal, TaskError
from service import added_beds
from service.catalogue import Catalogue
from service.cli.report import describe
from service.cli.terminal import show
from service.local.results import GradedRanker
from service.worker.beds import WorkerBeds
from service.worker.heartbeat import Heartbeat
from tests.graders.closed_loop_beds import detour
from tests.service.samples import archive, end, score, take

TASK = {
    "task.py": f"from {detour.__name__} import episodes as play\nfrom model import prices\n"
    "def episodes(seeds, reranker):\n    return {'cost': 0 * play(seeds, reranker)['cost'] + prices.PRICE}\n",
    "model/__init__.py": "",
    "model/prices.py": 'from .places import HERE\nPRICE = float((HERE / "weights" / "price.txt").read_text())\n',
    "model/places.py": "from pathlib import Path\nHERE = Path(__file__).parent.parent\n",
}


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
    assert "egret" not in site.http.get("/leaderboard/pusht", headers={"Accept": "text/html"}).text


@pytest.fixture
def shared(make_site, each_database_url, tmp_path):
    return make_site(database_url=each_database_url or f"sqlite:///{tmp_path}/shared.db")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / "task.py"


def add(site, name, task, **options):
    """As the operator does, on a machine that shares only the database."""
    settings = site.settings.model_copy(update={"data": task.parent.parent / "operator"})
    return added_beds.add_task_bed(settings, name, str(task), 100, **options)[0]


def worker_beds(site):
    catalogue = Catalogue(site.settings, site.database)
    return WorkerBeds(catalogue, site.database, Cache(site.settings.cache), Heartbeat(site.settings, site.database))


def cost_on(site, name):
    bed = worker_beds(site).usable([name])[name]
    return probe(load_task(bed.task(None)))[1][0].outcome["cost"]


def test_a_task_reaches_a_worker_with_its_neighbours_and_its_files_and_no_others(shared, tmp_path):
    for name, price in (("mine", "1"), ("yours", "2")):
        task = write(tmp_path / name, TASK | {"weights/price.txt": price, "notes.txt": "not named"})
        added = add(shared, name, task)
        shutil.rmtree(task.parent)
    assert {bed.name: bed.digest for bed in shared.client.beds()}["yours"] == added.digest
    assert [cost_on(shared, name) for name in ("mine", "yours", "mine")] == [1, 2, 1]
    (copy,) = (shared.settings.data / "tasks").glob("mine.*")
    assert {file.relative_to(copy).as_posix() for file in copy.rglob("*.txt")} == {"weights/price.txt"}

    add(shared, "mine", write(tmp_path / "mine", TASK | {"weights/price.txt": "3"}), replace=True)
    assert cost_on(shared, "mine") == 3
    added_beds.remove_bed(shared.settings.model_copy(update={"data": tmp_path / "operator"}), "yours")
    Catalogue(shared.settings, shared.database).delete_copies_of_removed_beds()
    assert [file.read_text() for file in (shared.settings.data / "tasks").rglob("price.txt")] == ["3"]


def test_a_file_that_a_worker_would_lack_is_missed_when_the_bed_is_added(shared, tmp_path):
    unnamed = TASK["model/prices.py"].replace('"price.txt"', '"price.TXT".lower()')
    task = write(tmp_path / "mine", TASK | {"model/prices.py": unnamed, "weights/price.txt": "4"})
    with pytest.raises(TaskError, match=r"(?s)price\.txt.*--include"):
        add(shared, "mine", task)
    assert "mine" not in [bed.name for bed in shared.client.beds()]
    add(shared, "mine", task, include=[task.parent / "weights"])
    assert cost_on(shared, "mine") == 4


@pytest.mark.parametrize("lacking", ["my_simulator.py", "terrain.txt"])
def test_a_worker_that_lacks_a_tasks_package_or_file_leaves_its_jobs_to_others(shared, tmp_path, monkeypatch, lacking):
    write(tmp_path / "installed", {"my_simulator.py": "", "terrain.txt": ""})
    monkeypatch.syspath_prepend(tmp_path / "installed")
    source = f"from {detour.__name__} import episodes\nopen({str(tmp_path / 'installed/terrain.txt')!r}).close()\n"
    add(shared, "mine", write(tmp_path / "mine", {"task.py": source + "def later():\n    import my_simulator\n"}))
    (tmp_path / "installed" / lacking).unlink()
    beds = worker_beds(shared)
    assert shared.client.verdict(shared.client.submit(archive(), "mine").id).state == "queued"
    assert list(beds.usable(["mine", "shift"])) == ["shift"]
    (tmp_path / "installed" / lacking).touch()
    beds.try_tasks_again()
    assert list(beds.usable(["mine"])) == ["mine"]


def test_a_bed_that_cannot_be_prepared_does_not_replace_the_one_that_is_there(shared, tmp_path):
    def fail(bed):
        raise TaskError("Seed 77 failed.")

    add(shared, "mine", write(tmp_path / "mine", TASK | {"weights/price.txt": "1"}))
    with pytest.raises(TaskError, match="Seed 77"):
        add(shared, "mine", write(tmp_path / "mine", {"weights/price.txt": "2"}), replace=True, prepare=fail)
    assert cost_on(shared, "mine") == 1


def test_with_no_shared_database_a_bed_stops_when_a_file_is_edited_but_not_when_the_task_writes_one(site, tmp_path):
    logging = TASK["task.py"] + "with open(__file__.replace('task.py', 'log.txt'), 'a') as log:\n    log.write('ran')\n"
    task = write(tmp_path / "mine", TASK | {"task.py": logging, "weights/price.txt": "1", "log.txt": ""})
    added_beds.add_task_bed(site.settings, "mine", str(task), 100)
    assert [cost_on(site, "mine") for _ in range(2)] == [1, 1]
    write(task.parent, {"weights/price.txt": "2"})
    with pytest.raises(Refusal, match=r"weights/price\.txt, is gone or edited"):
        site.client.submit(archive(), "mine")


@pytest.mark.parametrize(("top", "is_warned"), [("hindsight_best", True), ("true_simulator", False)])
def test_only_a_verdict_on_a_log_says_what_it_does_not_tell_a_planner_that_replans(site, capsys, top, is_warned):
    id = site.client.submit(archive()).id
    end(site, take(site), score=score(0.5).model_copy(update={"ceiling": None, top: 0.9}))
    verdict = site.client.verdict(id)
    show(*describe(verdict))
    page = site.http.get(f"/verdict/{id}", headers={"Accept": "text/html"}).text
    in_python = GradedRanker.model_construct(**dict(verdict)).sentences()
    for text in (capsys.readouterr().out, html.unescape(page), " ".join(in_python)):
        words = " ".join(text.split())
        assert ["a planner that replans" in words, "`daedalus trial` measures that" in words] == [is_warned] * 2
