"""Serves the console's files."""

from importlib.resources import files
from pathlib import PurePath

from fastapi import FastAPI, Response
from fastapi.responses import RedirectResponse

from turnledger.domain.errors import NotFound

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    # Trusted Types make the browser itself refuse any string that is used as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "no-referrer",
}


def add_routes(app: FastAPI) -> None:
    folder = files("turnledger.gateway") / "console"
    pages = {
        file.name: file.read_bytes() for file in folder.iterdir() if PurePath(file.name).suffix in _TYPES
    }

    # Relative, like every link in the console, so that it works under any prefix.
    @app.get("/", include_in_schema=False)
    @app.get("/console", include_in_schema=False)
    async def to_console() -> Response:
        return RedirectResponse("console/")

    @app.get("/console/{name:path}", include_in_schema=False)
    async def page(name: str) -> Response:
        name = name or "index.html"
        if name not in pages:
            raise NotFound("There is no such page.")
        return Response(pages[name], headers=_HEADERS, media_type=_TYPES[PurePath(name).suffix])
