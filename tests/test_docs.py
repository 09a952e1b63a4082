"""The docs' commands and code samples are run, page by page, beside a real server. Their links are followed,
and their generated tables must be current.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command

from docs.generate import TABLES, regenerated
from service.cli import app
from tests.service.rigs import Daemon, program

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# A block that cannot run here follows a comment which says why. Its commands are still parsed, and its code compiled.
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def blocks(page, run):
    found = BLOCK.findall(page.read_text("utf-8"))
    return [(language, text) for excuse, language, text in found if bool(excuse) != run]


@pytest.fixture(scope="module")
def server(new_data_folder):
    """Its address, and the id of a finished submission."""
    data = new_data_folder()
    daemon = Daemon("server", "serve", data / "log", data=data, port=0)
    try:
        with daemon.client() as client:
            yield client.url, client.wait(client.submit(ROOT / "examples" / "deepsets").id).id
    finally:
        daemon.stop()


@pytest.fixture
def desk(tmp_path, settings):
    """The files that the docs suppose a reader has."""
    for name in ("examples", "studies", "benchmarks"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "cache").symlink_to(settings.cache)
    rng = np.random.default_rng(0)
    predicted, shift = rng.normal(size=(600, 8, 2)), rng.normal(1, 0.5, size=(600, 1, 2))
    np.savez(tmp_path / "episodes.npz", predicted=predicted, realised=predicted - shift, goal=np.zeros((600, 2)))
    return tmp_path


@each_page([page for page in PAGES if blocks(page, run=True)])
def test_its_samples_run(page, server, desk):
    url, id = server
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DAEDALUS_")}
    environment |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}
    environment |= {"DAEDALUS_DATA": str(desk / "data"), "DAEDALUS_URL": url, "ID": id}
    for language, text in blocks(page, run=True):
        for name in re.findall(r"^(curl|sqlite3) ", text, re.MULTILINE):
            program(name)
        text = text.replace("localhost:8000", url.removeprefix("http://")).replace("curl ", "curl --fail ")
        script = desk / ("sample.sh" if language == "sh" else "sample.py")  # a graded function must be in a file
        script.write_text(text, "utf-8")
        shell = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
        ended = subprocess.run([*shell, script], cwd=desk, env=environment, capture_output=True, text=True)
        assert ended.returncode == 0, f"{text}\n{ended.stdout}\n{ended.stderr}"


@each_page([page for page in PAGES if blocks(page, run=False)])
def test_its_other_samples_are_well_formed(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for language, text in blocks(page, run=False):
        if language == "python":
            compile(text, page.name, "exec")
            continue
        assert set(re.findall(r"^make ([\w-]+)", text, re.MULTILINE)) <= set(targets)
        for call in re.findall(r"(?<!-U )(?<!-d )\bdaedalus ([^&#\n]+)", text):
            command, words = get_command(app), shlex.split(call)
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            assert {word for word in words if word.startswith("--")} <= {
                o for each in command.params for o in each.opts
            }


@each_page(PAGES)
def test_its_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], path


@each_page(PAGES)
def test_its_generated_tables_are_current(page):
    text = page.read_text("utf-8")
    assert text == regenerated(text), "Run `make docs`."


def test_every_generated_table_is_on_one_page():
    marked = [name for page in PAGES for name in re.findall(r"<!-- generated: (\S+) -->", page.read_text("utf-8"))]
    assert sorted(marked) == sorted(TABLES)


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text("utf-8")))
    assert linked == {page.name for page in (ROOT / "docs").glob("*.md")}
