"""The challenge's page. It is shown in place of the visitor's own URL, so the way back is a reload.

It holds nothing from the request, and always has the same size, by which the rules know it.
"""

import base64
import hashlib
from importlib import resources
from string import Template

from fraud_ip.pipeline.detect.blocks import CHALLENGE_BYTES, PASS_PATH
from fraud_ip.web.gate.proofs import BITS, PARTS

_HTML, _SCRIPT = (
    (resources.files(__package__) / f"challenge.{kind}").read_text() for kind in ("html", "js")
)
_STYLE = _HTML.partition("<style>")[2].partition("</style>")[0]
_NOT_SENT = "<p><strong>What you submitted has not been received.</strong> Send it again.</p>"


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Encoding": "identity",  # or Caddy would compress it, and log another size
    "Content-Security-Policy": (
        f"default-src 'none'; script-src {_hash(_SCRIPT)}; style-src {_hash(_STYLE)};"
        " img-src data:; connect-src 'self'; base-uri 'none'"
    ),
    "Cache-Control": "no-store, no-transform",
    "X-Content-Type-Options": "nosniff",
}


def page(puzzle: str, is_submission: bool) -> bytes:
    values = {"puzzle": puzzle, "parts": PARTS, "bits": BITS, "url": PASS_PATH, "script": _SCRIPT}
    text = Template(_HTML).substitute(values, notice=_NOT_SENT * is_submission)
    return text.encode().ljust(CHALLENGE_BYTES)
