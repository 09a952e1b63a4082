"""Record what a release stores, for test_upgrade.py. Run it with that release's Python, from that release's checkout.

    python /path/to/write.py

It starts the release's own server on SQLite and on PostgreSQL, has it grade a few submissions, and saves each store
beside this file, with the answers that the server gave.
"""

import gzip
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path.cwd()))

import httpx

from cheats.void_beds import sound
from service import admin, shelving
from service.client import Client
from service.settings import Settings
from tests.service.rigs import Daemon, Postgres, eventually, open_site, program
from tests.service.samples import archive

HERE = Path(__file__).parent
SMALL_DEEPSETS = Path("examples/deepsets/candidate.py").read_text().replace("width: int = 32", "width: int = 16")
LINEAR = Path("beds/references/linear/candidate.py").read_text()
SUBMISSIONS = {  # name: owner, bed, source
    "leader": ("ada", "shift", SMALL_DEEPSETS),
    "broken": ("bob", "shift", "print('naïve 😀')\nraise ValueError('not a ranker')"),
    "climber": ("ada", "mine", LINEAR),
    "follower": ("ada", "mine", LINEAR),
}


def record(settings: Settings) -> dict:
    tokens = {owner: admin.create_token(settings, owner, owner == "admin") for owner in ("ada", "bob", "admin", "gone")}
    admin.revoke_token(settings, "gone")
    log = sound(episodes=400, candidates=4)
    log["cost"] = log["cost"] + log["features"][..., 0] + log["features"][..., 1]
    shelving.add_bed(settings, "mine", log | {"features": log["features"][..., :2]})
    chosen = {"data": settings.data, "database_url": settings.database_url or "", "port": 0}
    server = Daemon("server", "serve", settings.data / "log", **chosen)
    try:
        url, ids = server.await_event("listening")["url"], {}
        for name, (owner, bed, source) in SUBMISSIONS.items():
            client = Client(url, tokens[owner])
            ids[name] = client.wait(client.submit(archive(name, source), bed).id).id
        eventually(lambda: client.leaderboard("shift").entries[0].rank and client.leaderboard("mine").reference)
    finally:
        server.stop()
    with open_site(settings) as site:
        waiting = Client(site.url, tokens["bob"]).submit(archive("waiting")).id
        http = httpx.Client(base_url=site.url, headers={"Authorization": f"Bearer {tokens['admin']}"})
        verdicts = {name: http.get(f"/verdict/{id}").json() for name, id in ids.items()}
        files = [f"/verdict/{id}/source" for id in ids.values()]
        files += [f"/verdict/{verdict['id']}/weights" for verdict in verdicts.values() if verdict["has_weights"]]
        return {
            "tokens": tokens,
            "verdicts": verdicts,
            "waiting": waiting,
            "files": {path: hashlib.sha256(http.get(path).content).hexdigest() for path in files},
            "boards": {bed: http.get(f"/leaderboard/{bed}").json() for bed in ("shift", "mine")},
        }


def save(name: str, content: bytes) -> None:
    (HERE / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))


with tempfile.TemporaryDirectory() as folder:
    data = Path(folder)
    save("sqlite.json", json.dumps(record(Settings(data=data))).encode())
    assert not (data / "daedalus.db-wal").exists()
    save("daedalus.db", (data / "daedalus.db").read_bytes())
    save("mine.safetensors", (data / "beds" / "mine.safetensors").read_bytes())
    shutil.rmtree(data / "beds")
    postgres = Postgres()
    try:
        save("postgresql.json", json.dumps(record(Settings(data=data, database_url=postgres._url))).encode())
        save("postgresql.sql", subprocess.check_output([program("pg_dump"), "--no-owner", postgres._url]))
    finally:
        postgres.remove()
