import json
import os
import sys
from dataclasses import dataclass

import pytest
from structlog.testing import capture_logs

from service.cli import main


@dataclass
class Ended:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session")
def prepared_data(new_data_folder):
    """One data folder for the tests that grade, so that the bed is prepared once."""
    return new_data_folder()


@pytest.fixture
def daedalus(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, in an empty folder and with no settings but an empty data folder."""
    for name in [name for name in os.environ if name.startswith("DAEDALUS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DAEDALUS_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["daedalus", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ended(ended.value.code, *capsys.readouterr())

    with capture_logs():  # or a server in this process would log to the same stdout
        yield run


@pytest.fixture
def candidate(tmp_path):
    def write(source="def build(spec): ...\n", **manifest):
        folder = tmp_path / "candidate"
        folder.mkdir(exist_ok=True)
        (folder / "candidate.py").write_text(source)
        (folder / "manifest.json").write_text(json.dumps({"name": "trial"} | manifest))
        return folder

    return write
