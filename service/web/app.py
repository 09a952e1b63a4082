"""The application, put together."""

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.staticfiles import StaticFiles

from service.web import api, errors, metrics, pages
from service.web.access import refuse_other_sites
from service.web.context import Context
from service.web.middleware import RequestMiddleware
from service.web.text import SafeJSON


def create_app(context: Context) -> FastAPI:
    app = FastAPI(
        title="daedalus",
        summary="Grades rankers for world-model planners",
        version=version("daedalus"),
        docs_url=None,  # both viewers load their scripts from elsewhere
        redoc_url=None,
        default_response_class=SafeJSON,
        generate_unique_id_function=lambda route: route.name,
        dependencies=[Depends(refuse_other_sites)],
    )
    app.state.context, app.state.metrics = context, metrics.Metrics(context.database)
    app.add_middleware(RequestMiddleware, metrics=app.state.metrics)
    errors.install(app)
    for router in (pages.router, api.router, metrics.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("service.web", "static")]), name="static")
    return app
