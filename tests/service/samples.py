"""Submissions to send, and made-up results with which a test ends a job in a worker's place."""

import io
import json
import tarfile
from typing import get_args

from beds.intervals import Estimate
from graders.statistics.ladder import Entry, Scale
from graders.verdict import (
    Counts,
    CurvePoint,
    Interval,
    Pool,
    PoolMember,
    Provenance,
    Score,
    StageName,
    StageResult,
    Verdict,
)
from service.store import queue, results
from service.store.results import FailedTry, Result

SOURCE = "def build(spec):\n    raise ValueError('not a ranker')\n"
HOSTILE = "<script>document.title='taken'</script><img src=x>\"'&{{7*7}}\x00\x1b[2J\x9b\u202e😀"


def archive(name="ranker", source=SOURCE, **manifest):
    return tar({"manifest.json": json.dumps({"name": name, **manifest}).encode(), "candidate.py": source.encode()})


def tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as opened:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            opened.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def score(closure, floor=0.32, ceiling=0.38, objective="hit"):
    value = floor + closure * (ceiling - floor)
    return Score(
        objective=objective,
        value=value,
        low=value - 0.001,
        high=value + 0.001,
        gain=Interval(value=value - floor, low=value - floor - 0.001, high=value - floor + 0.001),
        seeds=[value] * 4,
        floor=floor,
        ceiling=ceiling,
        closure=closure,
        ns=0.9,
        regret=0.7,
        floor_regret=0.59,
        episodes=8192,
    )


def verdict(blank: Verdict, bed_digest, closure=0.9, outcome="admissible", **changes):
    stages = [StageResult(name=name, passed=name != "pool", reason="Why.", seconds=0.1) for name in get_args(StageName)]
    graded = {
        "outcome": outcome,
        "stopped_at": "floor" if outcome == "rejected" else "pool",
        "code": "made_up",
        "reason": "A made-up reason.",
        "score": score(closure),
        "counts": Counts(parameters=3265, constants=0, flops=25600, operations=20),
        "curve": [CurvePoint(step=step, loss=1 + 10 / step) for step in range(20, 601, 20)],
        "stages": stages,
        "log": "a secret",
        "provenance": Provenance(seed="1", candidate="c", bed=bed_digest, grader="g", limits="l", sandbox="local"),
    }
    return blank.model_copy(update=graded | changes)


def take(site, beds=None):
    with site.database.writing() as session:
        return results.take(session, site.settings, beds and {bed.name: bed for bed in beds})


def end(site, taken, closure=0.9, bed_digest=None, weights=b"weights", **changes):
    """Says whether the result was stored."""
    with site.database.writing() as session:
        if job := queue.still_held(session, taken):
            graded = verdict(results.blank_report(session, job), bed_digest or job.bed_digest, closure, **changes)
            results.finish(session, job, Result(graded, weights))
        return job is not None


def climb(site, steps, bed_digest=None, floor=0.32):
    """End the next job as on a fixed test set, with a sure gain of so many steps."""
    scale = Scale(score(0, floor).model_copy(update={"resolution": 0.006}), step=0.006, margin=0.006, blind=0.25)
    pool = Pool(members=[PoolMember(name="linear", score=0.35, gain=Interval(value=0, low=-1, high=1))], room=0.03)
    job = take(site)
    with site.database.writing() as session:
        graded = verdict(results.blank_report(session, job), bed_digest or job.bed_digest, pool=pool)
        entry = Entry(scale, Estimate(steps * scale.step, scale.step / 100, 1000))
        results.finish(session, queue.still_held(session, job), Result(graded, b"weights", entry))


def fail(site, taken, code="sandbox_failed"):
    with site.database.writing() as session:
        results.fail(session, site.settings, queue.still_held(session, taken), FailedTry(code, "It broke."))


def lapse(site, taken):
    """As if the job's lease, or the pause before its next try, had run out."""
    with site.database.writing() as session:
        session.get(type(taken), taken.number).due_at = 0


def enter(site, client, name, closure=0.9, manifest=None, **changes):
    """Submit and grade a candidate, and let any second draw give the same figure."""
    id = client.submit(archive(name, **manifest or {})).id
    while job := take(site):
        end(site, job, closure, **{"learned": (manifest or {}).get("learned", True), "name": name} | changes)
    return id
