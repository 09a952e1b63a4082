"""Owners with mixed habits share the queue. Each owner's next job waits for at most one job of each other owner."""

import os
import random
from collections import Counter, defaultdict

import pytest

from service.settings import Settings
from service.store import queue, results
from service.store.database import Database
from service.store.results import FailedTry
from service.store.tables import Job

SEEDS = int(os.environ.get("FAIRNESS_SEEDS", 3))
STEPS = 150

# How many jobs an owner sends at this step, from how many of theirs are unfinished.
HABITS = {
    "submits and waits": lambda rng, unfinished: int(unfinished == 0),
    "keeps three in flight": lambda rng, unfinished: max(3 - unfinished, 0),
    "floods": lambda rng, unfinished: 15 * (unfinished < 2),
    "sends bursts": lambda rng, unfinished: rng.randint(2, 6) * (rng.random() < 0.05),
    "drops by": lambda rng, unfinished: int(rng.random() < 0.08),
    "cancels": lambda rng, unfinished: int(rng.random() < 0.4),
}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_job_waits_longer_than_one_round_of_the_other_owners(tmp_path, seed):
    rng, settings = random.Random(seed), Settings(data=tmp_path, database_url=None)
    habits = [*HABITS, "submits and waits", "submits and waits", *rng.choices(list(HABITS), k=rng.randint(0, 3))]
    owners = {f"{habit} {number}": habit for number, habit in enumerate(habits)}
    waiting, running, workers = defaultdict(list), [], rng.randint(1, 3)
    overtaken_by, longest_wait = defaultdict(Counter), 0  # since each owner's next job became the next

    with Database(settings) as database, database.writing() as session:
        for _ in range(STEPS):
            for owner in rng.sample(list(owners), len(owners)):
                unfinished = len(waiting[owner]) + sum(job.owner == owner for job in running)
                for _ in range(HABITS[owners[owner]](rng, unfinished)):
                    job = Job(id=queue.new_id(), kind="grade", owner=owner, bed="b", bed_digest="", candidate="")
                    job.submitted_at = 0
                    waiting[owner].append(queue.add(session, job))
                if owners[owner] == "cancels" and waiting[owner] and rng.random() < 0.3:
                    results.cancel(session, waiting[owner].pop(rng.randrange(len(waiting[owner]))))
                if not waiting[owner]:
                    overtaken_by[owner].clear()

            places = queue.positions(session)
            sample = rng.choice([job for jobs in waiting.values() for job in jobs])
            assert queue.position(session, sample) == places[sample.id]
            taken = results.take(session, settings)
            assert (taken.id, places[taken.id]) == (waiting[taken.owner].pop(0).id, 1)
            longest_wait = max(longest_wait, overtaken_by.pop(taken.owner, Counter()).total())
            for owner in owners:
                if waiting[owner] and owner != taken.owner:
                    overtaken_by[owner][taken.owner] += 1
                    assert overtaken_by[owner][taken.owner] == 1, f"{owner} waited twice for {taken.owner}"

            running.append(taken)
            if len(running) == workers:
                ended = running.pop(rng.randrange(workers))
                if rng.random() < 0.1:
                    results.fail(session, settings, ended, FailedTry("host_busy", "No time."))
                    ended.due_at = 0
                    waiting[ended.owner] = sorted([ended, *waiting[ended.owner]], key=lambda job: job.number)
                else:
                    queue.close(session, ended, "done", "rejected")
    assert longest_wait >= 5, "The owners hardly competed"
