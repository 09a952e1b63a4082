"""The server counts each owner's tries at a fixed test set, and raises the bar with them."""

import httpx
import numpy as np
import pytest

from beds.intervals import Estimate
from benchmarks.log_error_rates import bed_of
from benchmarks.log_kinds import KINDS
from graders.statistics import ladder
from graders.verdict import Pool, PoolMember
from service.store import queue, results
from tests.service.samples import archive, end, take, verdict

MISS = '"code":"below_ladder"'


@pytest.fixture
def database_url(each_database_url):
    return each_database_url


def test_misses_raise_the_bar_and_other_rejections_do_not(site):
    scale = ladder.Scale.of(bed_of(KINDS["rare success"].draw(np.random.default_rng(0))))
    pool = Pool(members=[PoolMember(name="linear", score=scale.floor.value, gain=scale.floor.gain)], room=0)

    def submit(name, errors):
        id, taken = site.client.submit(archive(name)).id, take(site)
        entry = ladder.Entry(scale, Estimate(errors * scale.step, scale.step, 1000))
        with site.database.writing() as session:
            job = queue.still_held(session, taken)
            graded = verdict(results.blank_report(session, job), job.bed_digest, pool=pool)
            results.finish(session, job, results.Result(graded, entry=entry))
        return site.client.verdict(id)

    site.client.submit(archive("crashed"))
    end(site, take(site), outcome="rejected", reason=MISS, log=MISS)
    tries = [submit(f"try {number}", errors) for number, errors in enumerate([1.5, 2.3, 2.3, 4.2])]
    assert [(each.ladder.misses, each.ladder.climbed) for each in tries] == [
        (0, False),
        (1, False),
        (2, False),
        (3, True),
    ]
    assert [entry.score.gain.value for entry in site.client.leaderboard().entries] == [pytest.approx(4 * scale.step)]
    for path in (f"/verdict/{tries[-1].id}", "/leaderboard/shift"):
        page = httpx.get(site.client.url + path, headers={"accept": "text/html"})
        assert f"{4 * scale.step:+.4f}" in page.text
