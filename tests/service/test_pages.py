"""The pages, in a real browser."""

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from graders.verdict import Comparison, Interval, PairedEpisode, Playback
from service import admin
from service.store import queue, results
from service.store.results import Result
from tests.service.rigs import eventually, program
from tests.service.samples import HOSTILE, archive, end, enter, score, take

PHONE, DESKTOP = 360, 1280


@pytest.fixture(scope="module")
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for argument in ("--headless=new", "--no-sandbox", "--disable-dev-shm-usage", "--disable-background-networking"):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def browser(chromium, site):
    yield chromium
    chromium.delete_all_cookies()
    chromium.get("about:blank")
    chromium.get_log("browser")


def text(browser, selector="main"):
    return browser.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)


def shows(browser, words, selector="main"):
    return eventually(lambda: words in text(browser, selector), 30)


def click(browser, selector):
    browser.execute_script("document.querySelector(arguments[0]).click()", selector)


def test_an_upload_leads_to_a_verdict_that_updates_by_itself(browser, site, tmp_path):
    (tmp_path / "ranker.tar.gz").write_bytes(archive("uploaded"))
    browser.get(f"{site.url}/submit")
    browser.find_element(By.NAME, "file").send_keys(str(tmp_path / "ranker.tar.gz"))
    browser.find_element(By.NAME, "bed").send_keys("shift-wide")
    click(browser, "main button")
    shows(browser, "Number 1 in the queue")
    browser.execute_script("window.unreloaded = true")
    taken = take(site)
    shows(browser, "isolation", "li.running + li")
    assert browser.execute_script("return window.unreloaded")
    end(site, taken, 0.875)
    shows(browser, "87.5%")
    assert "shift-wide" in text(browser, ".byline")
    assert "+0.0525" in text(browser, ".figures")
    assert text(browser, ".log") == "a secret"
    assert len(browser.find_elements(By.CSS_SELECTOR, "li.passed")) == 11
    assert browser.find_element(By.CSS_SELECTOR, ".curve polyline").rect["width"] > 100
    assert not browser.find_elements(By.CSS_SELECTOR, "[data-live]")


def test_paired_episodes_play_in_a_page_that_was_opened_before_the_verdict(browser, site):
    playback = Playback(outcome=1, frames=[[[(x, 0), (9, 0), (0, 9)]] for x in (0, 50)])
    browser.get(site.client.submit(archive(), bed="pusht").url)
    end(site, take(site), paired_episodes=[PairedEpisode(plain=playback, ranked=playback)])
    shows(browser, "The first episodes")
    corner = "return document.querySelector('.episodes polygon').animatedPoints[0].x"
    first = browser.execute_script(corner)
    eventually(lambda: abs(browser.execute_script(corner) - first) > 10, 20)


def test_a_bad_upload_shows_its_cause_and_a_queued_one_can_be_cancelled(browser, site, tmp_path):
    (tmp_path / "ranker.tar.gz").write_bytes(archive(lerned=True))
    browser.get(f"{site.url}/submit")
    browser.find_element(By.NAME, "file").send_keys(str(tmp_path / "ranker.tar.gz"))
    click(browser, "main button")
    shows(browser, "did you mean 'learned'")
    browser.get(site.client.submit(archive()).url)
    click(browser, "main button")
    shows(browser, "cancelled", "h1")


def test_the_plot_puts_each_entry_at_its_share_of_the_way_from_floor_to_ceiling(browser, site):
    enter(site, site.client, "high", 0.8)
    enter(site, site.client, "low", 0.25)
    browser.get(site.url)
    shares = []
    for strip in browser.find_elements(By.CLASS_NAME, "strip"):
        marks = [mark.rect for mark in strip.find_elements(By.CSS_SELECTOR, ".end, circle")]
        floor, ceiling, dot = (mark["x"] + mark["width"] / 2 for mark in marks)
        shares.append((dot - floor) / (ceiling - floor))
    assert shares == pytest.approx([0.8, 0.25], abs=0.01)


def test_the_home_page_shows_the_first_leaderboard_that_has_an_entry(site):
    assert "<title>shift " in site.http.get("/").text
    for bed in ("chain", "shift"):
        enter(site, site.client, f"on {bed}", manifest={"bed": bed})
        assert f"<bdi>on {bed}</bdi>" in site.http.get("/").text


def test_two_ticked_submissions_are_compared(browser, site):
    for name in ("older", "newer"):
        enter(site, site.client, name)
    browser.get(f"{site.url}/submissions")
    for box in browser.find_elements(By.NAME, "chosen"):
        box.click()
    click(browser, "main button")
    shows(browser, "newer against older")
    gain = Interval(value=0.006, low=0.005, high=0.007)
    found = Comparison(bed="shift", seed="1", first=score(0.9), second=score(0.8), gain=gain)
    taken = take(site)
    with site.database.writing() as session:
        job = queue.still_held(session, taken)
        results.finish(
            session, job, Result(results.blank_report(session, job).model_copy(update={"comparison": found}))
        )
    shows(browser, "The first is better")


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_every_page_fits_loads_only_our_files_and_keeps_hostile_text_as_text(browser, site, width):
    long = "W" * 4000
    id = enter(site, site.client, HOSTILE, description=HOSTILE + long, log=HOSTILE + long, reason=HOSTILE + long)
    enter(site, site.client, long[:100], 0.5)
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    for path in ("/beds", "/submit", "/", "/submissions", f"/verdict/{id}"):
        browser.get(site.url + path)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width, path
        loaded = browser.execute_script("return performance.getEntriesByType('resource').map(each => each.name)")
        assert all(url.startswith(site.url) for url in loaded)
        assert browser.get_log("browser") == []
        assert not browser.find_elements(By.CSS_SELECTOR, "main script, main img")
        if path not in ("/beds", "/submit"):
            assert r"""<img src=x>"'&{{7*7}}\u0000\u001b[2J\u009b\u202e😀""" in text(browser)


def test_signing_in_leads_back_to_the_page_and_shows_no_other_owners_log(browser, site):
    id = enter(site, site.user("ada"), "of ada")
    browser.get(f"{site.url}/verdict/{id}")
    for token, words in (("wrong", "unknown here"), (admin.create_token(site.settings, "bo"), "of ada")):
        browser.find_element(By.NAME, "token").send_keys(token + "\n")
        shows(browser, words)
    assert "a secret" not in browser.page_source
    assert browser.execute_script("return document.cookie") == ""
    click(browser, "footer button")
    shows(browser, "Sign in", "h1")


def test_signing_in_never_leads_to_another_site(site):
    token = admin.create_token(site.settings, "ada")
    for then in ("//lab.example", "/\\lab.example", "https://lab.example", "/\t/lab.example"):
        answer = site.http.post("/sign-in", data={"token": token, "then": then}, headers={"Accept": "text/html"})
        assert answer.headers["Location"][0] == "/"
        assert answer.headers["Location"][1] not in "/\\\t"


def test_a_form_on_another_site_cannot_use_the_browsers_access(browser, site, make_site):
    id = site.client.submit(archive()).id
    browser.get(make_site().url + "/healthz")
    browser.execute_cdp_cmd("Page.setBypassCSP", {"enabled": True})  # the other site would not have our policy
    browser.refresh()
    form = f"<form method=post action='{site.url}/verdict/{id}/cancel'></form>"
    browser.execute_script("document.body.innerHTML = arguments[0]; document.forms[0].submit()", form)
    shows(browser, "another site")
    browser.execute_cdp_cmd("Page.setBypassCSP", {"enabled": False})
    assert site.client.verdict(id).state == "queued"
