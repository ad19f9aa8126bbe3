"""The approver's page. It holds no data and no secret, and may load nothing but the routes beside it."""

from __future__ import annotations

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from string import Template

from starlette.requests import Request
from starlette.responses import HTMLResponse


async def respond(request: Request) -> HTMLResponse:
    text, policy = _page()
    return HTMLResponse(text, headers={"Content-Security-Policy": policy, "Referrer-Policy": "same-origin"})


@cache
def _page() -> tuple[str, str]:
    html, style = _read("page.html"), _read("page.css")
    script = "\n".join(map(_read, ("page_session.js", "page_card.js", "page.js")))
    rules = [
        "default-src 'none'",
        f"style-src {_source(style)}",
        f"script-src {_source(script)}",
        "connect-src 'self'",
        "img-src data:",
        "form-action 'none'",
        "frame-ancestors 'none'",  # or another site could lay its own button over ours
    ]
    return Template(html).substitute(style=style, script=script), "; ".join(rules)


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _source(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
