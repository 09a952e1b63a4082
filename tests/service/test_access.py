import pytest

from resolvent.errors import TokenError
from service import admin
from service.client import Client, Refusal
from tests.service.samples import archive, end, enter, take

ELSEWHERE = "192.0.2.1"  # only a setting: the test's server listens on loopback


def refused(call, *arguments, **options):
    with pytest.raises(Refusal) as raised:
        call(*arguments, **options)
    return raised.value


@pytest.mark.parametrize(
    ("settings", "status"),
    [({}, 200), ({"host": ELSEWHERE}, 401), ({"host": ELSEWHERE, "published_on_loopback": True}, 200)],
)
def test_with_no_tokens_the_service_is_open_only_on_loopback(make_site, settings, status):
    assert make_site(**settings).http.get("/beds").status_code == status


def test_an_open_service_refuses_foreign_hosts_proxies_and_other_sites(site):
    for headers, code in [
        ({"Host": "lab.example"}, "foreign_host"),
        ({"Host": "localhost.lab.example:8000"}, "foreign_host"),
        ({"Host": "[::"}, "foreign_host"),
        ({"X-Forwarded-For": ELSEWHERE}, "foreign_host"),
        ({"Origin": "http://lab.example"}, "cross_site"),
        ({"Origin": "http://127.0.0.1:1"}, "cross_site"),
        ({"Origin": "null"}, "cross_site"),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, "cross_site"),
        ({"Sec-Fetch-Site": "same-site"}, "cross_site"),
    ]:
        answer = site.http.post("/submit", content=archive(), headers=headers)
        assert (answer.status_code, answer.json()["code"]) == (403, code), headers
    assert list(site.client.submissions()) == []


def test_an_open_service_answers_its_own_names_its_own_pages_and_links(site):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    for headers in ({"Host": "LOCALHOST:1"}, {"Host": "[::1]:8000"}, {"Origin": site.url}, link):
        assert site.http.get("/beds", headers=headers).status_code == 200, headers


def test_from_the_first_token_on_every_route_but_health_needs_one(site):
    site.user("ada")
    open_routes = set()
    for path, operations in site.http.get("/openapi.json").json()["paths"].items():
        for method in operations:
            for accept in ("*/*", "text/html"):
                url = path.format(id="0" * 20, bed="shift")
                if site.http.request(method, url, headers={"Accept": accept}).status_code != 401:
                    open_routes.add(path)
    assert open_routes == {"/healthz"}


def test_a_token_is_not_stored_and_revoking_the_last_does_not_open_the_service(site):
    secret = admin.create_token(site.settings, "ada")
    assert Client(site.url, secret + "\r\n").beds()
    assert not any(secret[-32:].encode() in file.read_bytes() for file in site.settings.data.glob("daedalus.db*"))
    admin.revoke_token(site.settings, admin.list_tokens(site.settings)[0].id)
    assert refused(Client(site.url, secret).beds).code == "bad_token"
    assert refused(site.client.beds).code == "no_token"


def test_wrong_names_for_tokens_and_owners_are_refused(site):
    for owner in ("", "two words", "ada\n", "<b>", "a" * 65):
        with pytest.raises(TokenError, match="cannot name an owner"):
            admin.create_token(site.settings, owner)
    with pytest.raises(TokenError, match="No live token"):
        admin.revoke_token(site.settings, "nobody")


def test_code_logs_and_weights_are_for_their_owner_and_the_operator(site):
    owner, other, operator = site.user("ada"), site.user("bo"), site.user("root", operator=True)
    id = enter(site, owner, "ranked")
    for allowed in (owner, operator):
        assert allowed.verdict(id).log == "a secret"
        assert allowed.weights(id) == b"weights"
        assert allowed.source(id).startswith(b"PK")
    seen = other.verdict(id)
    assert (seen.log, seen.has_weights, seen.score.closure) == ("", False, 0.9)
    assert {refused(call, id).status for call in (other.weights, other.source, other.cancel)} == {404}
    assert refused(other.compare, id, id).status == 404
    assert list(other.submissions()) == []
    assert refused(list, other.submissions(owner="ada")).status == 403
    assert [each.id for each in operator.submissions(owner="ada")] == [id]


def test_others_see_nothing_of_a_submission_that_earned_no_place(site):
    owner, other = site.user("ada"), site.user("bo")
    id = owner.submit(archive()).id
    assert refused(other.verdict, id).status == 404
    end(site, take(site), outcome="rejected")
    assert refused(other.verdict, id).status == 404
    assert other.submit(archive()).id != id


@pytest.mark.parametrize(
    ("limit", "code", "longest"),
    [("rate_limit", "rate_limited", 60), ("daily_quota", "over_quota", 86400), ("owner_queue", "too_many_waiting", 10)],
)
def test_an_owner_over_a_limit_gets_429_and_others_do_not(make_site, limit, code, longest):
    site = make_site(**{limit: 2})
    greedy, other = site.user("greedy"), site.user("other")
    for number in range(2):
        greedy.submit(archive(f"ranker {number}"))
    refusal = refused(greedy.submit, archive("one too many"))
    assert (refusal.status, refusal.code) == (429, code)
    assert longest - 9 <= refusal.retry_after <= longest
    assert other.submit(archive())


def test_a_full_queue_gives_503_until_there_is_room(make_site):
    site = make_site(queue_limit=1, daily_quota=1)
    first, second = site.user("first"), site.user("second")
    id = first.submit(archive()).id
    refusal = refused(second.submit, archive())
    assert (refusal.status, refusal.code, refusal.retry_after) == (503, "queue_full", 10)
    assert first.submit(archive()).id == id
    first.cancel(id)
    assert first.submit(archive("cancelling a queued job gave back its quota"))
