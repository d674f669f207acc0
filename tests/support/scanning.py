"""A folder of logs with an output path, which is scanned in this process."""

import threading

import yaml

from fraud_ip.jobs import scan as scanner
from fraud_ip.settings import load_settings
from tests.support.product import log_line, rows

LISTED = "203.0.113.7"


def lines(start, end):
    return "".join(
        f"{log_line(LISTED if n % 10 == 0 else '192.0.2.1', path=f'/{n}')}\n"
        for n in range(start, end)
    )


class Site:
    def __init__(self, folder):
        self.folder, self.out, self.settings = folder, folder / "out", {}
        self.rules({"block": {"ours": {"entries": [LISTED]}}})

    def rules(self, rules):
        (self.folder / "rules.yaml").write_text(yaml.safe_dump(rules))

    def scan(self, content, name="access.log", stop=None, **options):
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.scan_files(path, stop=stop, **options)

    def scan_files(self, *paths, stop=None, **options):
        return scanner.scan(self.loaded(), paths, stop or threading.Event(), **options).records

    def loaded(self):
        given = {"output.path": str(self.out), "rules.file": str(self.folder / "rules.yaml")}
        return load_settings(None, given | self.settings)

    def rows(self, table="iprecords"):
        return sorted(
            rows(self.out, table), key=lambda r: (r["batch_id"], r.get("source_offset", 0))
        )

    def text(self):
        return "".join(f"{row['record']}\n" for row in self.rows())
