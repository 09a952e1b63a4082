"""Candidates to send, and made-up results with which a test ends a job in a worker's place."""

import io
import json
import tarfile
from typing import get_args

from graders.verdict import Counts, CurvePoint, Provenance, Score, StageName, StageResult, Verdict
from service.store import queue, results
from service.store.results import Fault, Result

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


def take(site):
    with site.database.writing() as session:
        return results.take(session, site.settings)


def end(site, taken, closure=0.9, bed_digest=None, weights=b"weights", **changes):
    """Says whether the result was stored."""
    with site.database.writing() as session:
        if job := queue.still_held(session, taken):
            graded = verdict(results.blank_report(session, job), bed_digest or job.bed_digest, closure, **changes)
            results.finish(session, job, Result(graded, weights))
        return job is not None


def fail(site, taken):
    with site.database.writing() as session:
        results.fail(session, site.settings, queue.still_held(session, taken), Fault("sandbox_failed", "It broke."))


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
