"""Prometheus metrics. Those on jobs come from the database, so they cover every worker and outlive a restart."""

from collections.abc import Iterator

from fastapi import APIRouter, Request, Response
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector
from sqlmodel import Session, col, func, select

from service.store import queue, workers
from service.store.database import Database, Now
from service.store.tables import Job
from service.web.access import Who
from service.web.api import refusals

router = APIRouter()


class Metrics(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self.requests = Histogram(
            "daedalus_request_seconds", "Time to answer", ["route", "status"], registry=self.registry
        )

    def collect(self) -> Iterator[Metric]:
        with self._database.reading() as session:
            yield from _present(session)
            yield from _totals(session)


def _present(session: Session) -> Iterator[Metric]:
    unfinished = GaugeMetricFamily("daedalus_jobs", "Unfinished jobs", labels=["state"])
    for state, count in queue.count_unfinished(session).items():
        unfinished.add_metric([state], count)
    yield unfinished
    oldest = session.exec(select(Now() - func.min(Job.submitted_at)).where(queue.IS_UNFINISHED)).one()
    yield GaugeMetricFamily("daedalus_oldest_job_seconds", "Age of the oldest unfinished job", oldest or 0)
    yield GaugeMetricFamily("daedalus_workers", "Workers that are alive and can grade", len(workers.healthy(session)))


def _totals(session: Session) -> Iterator[Metric]:
    labels = ["kind", "bed", "outcome"]
    families = [
        CounterMetricFamily("daedalus_jobs_finished", "Jobs that have ended", labels=labels),
        CounterMetricFamily("daedalus_job_attempts", "Tries that those jobs took", labels=labels),
        CounterMetricFamily("daedalus_job_seconds", "Their time, from first try to end", labels=labels),
    ]
    keys = (col(Job.kind), col(Job.bed), func.coalesce(Job.outcome, Job.state))
    sums = (func.count(), func.sum(Job.attempts), func.sum(col(Job.finished_at) - col(Job.started_at)))
    totals = select(*keys).add_columns(*sums).where(col(Job.finished_at).is_not(None)).group_by(*keys)
    for kind, bed, outcome, *figures in session.connection().execute(totals):
        for family, figure in zip(families, figures, strict=True):
            family.add_metric([kind, bed, outcome], figure or 0)
    yield from families


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}, **refusals(401, 403, 503)},
)
def metrics(request: Request, caller: Who) -> Response:
    """Get the metrics, in Prometheus's text format."""
    return Response(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
