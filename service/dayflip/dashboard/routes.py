"""Serves the dashboard's files. They hold no data, so they need no key."""

import gzip
from functools import cache
from hashlib import sha256
from importlib.metadata import distribution
from pathlib import Path
from threading import Lock

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from dayflip.errors import NotFoundError

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
HEADERS = {
    # The hash is the empty string's: Plotly adds an empty <style>, then fills it through the CSSOM.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self';"
    " style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=';"
    " img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Kept by the browser and checked by ETag, so an upgrade never mixes old and new modules.
    "Cache-Control": "no-cache",
    "Vary": "Accept-Encoding",
}

router = APIRouter(include_in_schema=False)
_packing = Lock()


@router.api_route("/", methods=["GET", "HEAD"])
def page(request: Request) -> Response:
    return asset("index.html", request)


@router.api_route("/static/{name:path}", methods=["GET", "HEAD"])
def asset(name: str, request: Request) -> Response:
    path = _files().get(name)
    if path is None:
        raise NotFoundError("The dashboard has no such file.")
    with _packing:
        packed, etag = _packed(path)
    headers, media_type = HEADERS | {"ETag": f"W/{etag}"}, MEDIA_TYPES[path.suffix]
    if etag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(packed, 200, headers | {"Content-Encoding": "gzip"}, media_type)
    return FileResponse(path, 200, headers, media_type)


@cache
def _files() -> dict[str, Path]:
    own = (path for path in STATIC.rglob("*") if path.suffix in MEDIA_TYPES)
    # Found through its metadata, since importing plotly would cost every worker memory.
    plotly = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    files = {path.relative_to(STATIC).as_posix(): path for path in own}
    return files | {"plotly.min.js": Path(str(plotly))}


@cache
def _packed(path: Path) -> tuple[bytes, str]:
    content = path.read_bytes()
    return gzip.compress(content, 6), f'"{sha256(content).hexdigest()[:20]}"'
