"""`/docs`. `vendor/` holds Swagger UI 5.36.1, from npm's swagger-ui-dist, so that it needs no other host."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.openapi.docs import get_swagger_ui_html
from starlette.responses import FileResponse, HTMLResponse

_FILES = {path.name: path for path in (Path(__file__).parent / "vendor").iterdir()}

router = APIRouter(include_in_schema=False)


@router.get("/docs")
async def reference() -> HTMLResponse:
    """Its links are relative, so they hold under any prefix."""
    return get_swagger_ui_html(
        title="timeomni API",
        openapi_url="openapi.json",
        swagger_js_url="docs/swagger-ui-bundle.js",
        swagger_css_url="docs/swagger-ui.css",
        swagger_favicon_url="page/icon.svg",
    )


@router.get("/docs/{name}")
async def reference_file(name: str) -> FileResponse:
    if name not in _FILES:
        raise HTTPException(404)
    return FileResponse(_FILES[name])
