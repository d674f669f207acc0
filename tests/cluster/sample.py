"""A log of 10,000 lines with a list: the real ones beside the checkout, or else made-up ones."""

import ipaddress
import random

from tests.support.product import ROOT, log_line

LINES = 10_000
_FLAGGED = {"ipsum.txt": 32, "demo16.txt": 642}


def sample(folder, list_name):
    """The log's lines, the list's file, and how many of the lines it flags."""
    data = ROOT.parent / "shared" / "data"
    if data.is_dir():
        lines = (data / "apache_2015.log").read_bytes().splitlines(True)
        return lines, data / list_name, _FLAGGED[list_name]
    draw = random.Random(3).randrange
    clients = [ipaddress.ip_address("198.18.0.0") + draw(2**17) for _ in range(LINES)]
    networks = [ipaddress.ip_network(f"198.18.{n}.0/27") for n in range(0, 256, 5)]
    (folder / "list.txt").write_text("\n".join(map(str, networks)) + "\n")
    times = (f"05/Mar/2024:{n * 24 // LINES:02}:00:00 +0000" for n in range(LINES))
    lines = [f"{log_line(*pair)}\n".encode() for pair in zip(clients, times, strict=True)]
    return lines, folder / "list.txt", sum(any(c in n for n in networks) for c in clients)
