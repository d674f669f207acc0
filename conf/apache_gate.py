"""Apache's RewriteMap program: for each request, whether the gate stops it. See apache-gate.conf.

Apache runs it with the system's Python, so it uses the standard library alone. Apache asks about
one request at a time, so a gate that has failed is left alone for a while.
"""

import re
import sys
import time
from http.client import HTTPConnection, HTTPException

_PAUSE_SECONDS = 2


def is_stopped(gate: HTTPConnection, question: str) -> bool:
    client, method, target, rest = question.split(" ", 3)
    cookie = re.search(r"fraud_ip_pass=[\w.-]+", rest)
    headers = {
        "X-Real-IP": client,
        "X-Forwarded-Method": method,
        "X-Forwarded-Uri": target,
        "Accept": "text/html" * ("text/html" in rest),
        "Cookie": cookie[0] if cookie else "",
    }
    gate.request("GET", "/auth", headers=headers)
    (answer := gate.getresponse()).read()
    return 300 <= answer.status < 500


def main(port: int) -> None:
    gate, used, away_until = HTTPConnection("127.0.0.1", port, timeout=1), 0.0, 0.0
    for line in sys.stdin.buffer:
        now, stops = time.monotonic(), False
        if now - used > 60:  # before the gate closes it
            gate.close()
        try:
            stops = now > away_until and is_stopped(gate, line.decode("latin-1").rstrip("\n"))
            used = now
        except ValueError:  # no request that Apache would serve
            used = 0
        except (OSError, HTTPException):
            used, away_until = 0, now + _PAUSE_SECONDS
        print("stop" if stops else "pass", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
