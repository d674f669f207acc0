"""Pages out of templates, and the three files that they load."""

import base64
import hashlib
import time
from datetime import datetime, timezone
from importlib import resources
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from fraud_ip.base.values import brief_duration
from fraud_ip.enforce.export.formats import FORMATS
from fraud_ip.lists.spec import DEMO_LIST_NAME
from fraud_ip.query.conditions import MOST_STARS
from fraud_ip.query.figures.templates import environment
from fraud_ip.web.pages.filters import LABELS
from fraud_ip.web.scope import Scope

router = APIRouter(include_in_schema=False)
#: For a route that gives a page, and so is no part of the API.
PAGE: dict[str, Any] = {"include_in_schema": False, "response_class": HTMLResponse}

_LONGEST_FILTER = 501
_templates = environment("fraud_ip.web", "templates")
_STYLE = _templates.get_template("console.css").render()
_own = resources.files("fraud_ip.web") / "static"
_SCRIPTS = ("console.js", "charts.js", "live.js")
_FILES = {
    "console.css": (_STYLE.encode(), "text/css"),
    "console.js": (b"\n".join((_own / name).read_bytes() for name in _SCRIPTS), "text/javascript"),
    "icon.svg": ((_own / "icon.svg").read_bytes(), "image/svg+xml"),
}
#: The sign-in page holds its style itself, as nothing else is served before the token.
STYLE_HASH = f"'sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'"


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    """With `scope` among the values, the page has the bar for the period and the host."""
    state = request.app.state
    shared = {
        "request": request,
        "scope": Scope(),
        "has_scope": "scope" in values,
        "now": datetime.now(timezone.utc),
        "form_key": state.guard.form_key,
        "fault": state.console.live.fault,
        "has_tables": state.console.live.current.has_tables,
    }
    return HTMLResponse(_templates.get_template(template).render(shared | values), status)


@router.get("/static/{name}")
async def static(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    data, kind = _FILES[name]
    return Response(data, headers={"Cache-Control": "private, max-age=86400"}, media_type=kind)


def client_path(client: str) -> str:
    return f"/clients/{quote(client, safe=':/')}"


def _span(moment: datetime) -> str:
    """How far from now, in its two largest units."""
    seconds = abs(moment.timestamp() - time.time())
    first = brief_duration(seconds)
    rest = seconds % {"d": 86400, "h": 3600}.get(first[-1], 1)
    return f"{first} {brief_duration(rest)}" if rest >= {"d": 3600}.get(first[-1], 60) else first


def _sentence(text: str) -> str:
    """A message that starts with a key or a path keeps its letter case."""
    start = text[:1].upper() if text.partition(" ")[0].isalpha() else text[:1]
    return start + text[1:] + "." * (text[-1:] not in ".?")


def _ago(moment: datetime) -> str:
    seconds = time.time() - moment.timestamp()
    return f"{brief_duration(seconds)} ago" if 0 <= seconds < 86400 else f"{moment:%Y-%m-%d %H:%M}"


def _as_filter(value: object) -> str:
    """A filter that finds just this value, however long and odd that is."""
    if not isinstance(value, str):
        return "-" if value is None else str(value)
    return f'"{value}"' if len(value) <= _LONGEST_FILTER else f'"{value[:_LONGEST_FILTER]}…"'


def _clock(moment: datetime) -> str:
    is_today = moment.date() == datetime.now(timezone.utc).date()
    return f"{moment:%H:%M:%S}" if is_today else f"{moment:%Y-%m-%d %H:%M}"


_templates.filters |= {
    "span": _span,
    "ago": _ago,
    "clock": _clock,
    "as_filter": _as_filter,
    "client_path": client_path,
    "sentence": _sentence,
}
_templates.globals |= {
    "labels": LABELS,
    "most_stars": MOST_STARS,
    "formats": list(FORMATS),
    "demo_list": DEMO_LIST_NAME,
    "style": Markup(_STYLE),
    "version": hashlib.sha256(b"".join(data for data, _ in _FILES.values())).hexdigest()[:8],
}
