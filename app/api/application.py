"""Puts the application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from app.api import problems
from app.api.fast_lane import FastLane
from app.api.offload import Offloader
from app.api.openapi import DESCRIPTION, complete_document
from app.api.routes import (
    access,
    audit,
    calibration,
    datasets,
    decisions,
    evidence,
    export,
    health,
    models,
    predictions,
    quarter,
)
from app.errors import CalibrantError
from app.services.context import Context
from app.services.serving import Serving
from app.settings import Settings

ROUTERS = (
    calibration.router,
    predictions.router,
    quarter.router,
    evidence.router,
    datasets.router,
    models.router,
    export.router,
    decisions.router,
    audit.router,
    access.router,
    health.router,
)


def create_app(settings: Settings | None = None) -> FastAPI:
    """The application, for a database that `Context.prepared` has migrated."""
    settings = settings or Settings()
    context = Context.of(settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        await app.state.offloader.warm_up()
        yield
        context.database.close()

    handled = (CalibrantError, RequestValidationError, HTTPException, Exception)
    app = FastAPIOffline(
        title="Calibrant",
        version=version("calibrant"),
        description=DESCRIPTION,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
        lifespan=lifespan,
        exception_handlers=dict.fromkeys(handled, problems.handle),
        redirect_slashes=False,
    )
    app.state.context = context
    app.state.serving = Serving(context)
    app.state.offloader = Offloader(app, create_app, settings)
    for router in ROUTERS:
        app.include_router(router)
    app.add_middleware(FastLane, serving=app.state.serving, settings=settings)
    complete_document(app)
    return app
