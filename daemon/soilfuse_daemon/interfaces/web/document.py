"""The page's one document. It holds its style and its safety script, so that it has them if it loads at all."""

import base64
import hashlib
from pathlib import Path
from string import Template

from starlette.responses import HTMLResponse, Response

STATIC = Path(__file__).parent / "static"
POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
_VIEWS = ("jobs", "measure", "samples", "field", "finish", "station")
_STYLES = ("theme", "controls", "frame", "views")


def document() -> Response:
    script = _read("safety.js")
    html = Template(_read("index.html")).substitute(
        style="".join(_read(f"styles/{name}.css") for name in _STYLES),
        views="".join(_read(f"views/{name}.html") for name in _VIEWS),
        script=script,
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return HTMLResponse(html, 200, {"Content-Security-Policy": f"{POLICY}; script-src 'self' 'sha256-{digest}'"})


def _read(name: str) -> str:
    return (STATIC / name).read_text("utf-8")
