"""The curators' console. Pages are rendered here; its script changes things only through the REST API."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from ratoon_gateway.console import pages, sign_in


def install(app: FastAPI) -> None:
    # No project's name starts with an underscore.
    app.mount("/console/_static", StaticFiles(directory=Path(__file__).parent / "static"))
    for router in (sign_in.front_router, sign_in.router, pages.router):
        app.include_router(router, include_in_schema=False)
