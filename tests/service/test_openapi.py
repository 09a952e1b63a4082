import subprocess
import sys

from service import admin
from tests.service.samples import archive, enter

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_no_5xx_and_no_answer_that_is_not_described(make_site, tmp_path, postgres):
    site = make_site(database_url=postgres.new_database())  # the stricter of the two about text
    done, queued = enter(site, site.client, "done"), site.client.submit(archive("queued")).id
    token = admin.create_token(site.settings, "local", operator=True)
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        [dictionaries.ids]
        values = ["{done}", "{queued}"]
        [parameters]
        "path.id" = {{ dictionary = "ids", probability = 0.7 }}
        "query.wait" = 0
        """
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{site.url}/openapi.json", f"--checks={CHECKS}"]
    options = ["--seed=1", "--max-examples=25", "--phases=examples,coverage,fuzzing", "--no-color"]
    run = subprocess.run(
        [*command, *options, f"--header=Authorization: Bearer {token}"], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr


def test_every_operation_is_described_with_its_refusals(site):
    paths = site.http.get("/openapi.json").json()["paths"]
    for operation in (operation for methods in paths.values() for operation in methods.values()):
        assert operation["description"]
        for status, answer in operation["responses"].items():
            if int(status) >= 400:
                assert answer["content"]["application/json"]["schema"]["$ref"].endswith("/Problem")
