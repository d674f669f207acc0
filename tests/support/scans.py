"""Tables made by a real scan, and the system tools that check what is made of them."""

import os
import shutil
import threading
import uuid

import pytest

from fraud_ip.jobs.scan import scan
from fraud_ip.query.engine import open_engine
from fraud_ip.settings import load_settings
from fraud_ip.tables.catalog import open_tables
from fraud_ip.tables.opening import open_writer
from tests.support.product import QUICK_JVM, flags, log_line

#: For a fixture that is to run on each engine.
ENGINES = ["duckdb", pytest.param("spark", marks=pytest.mark.slow)]


class Scan:
    """An output path with a database of its own, since all tests share one Spark session."""

    def __init__(self, folder, lines=(), rules=None, options=None):
        self.folder, self.output = folder, folder / "out"
        self.options = QUICK_JVM | {
            "output.path": str(self.output),
            "hive.database": f"db_{uuid.uuid4().hex}",
        }
        self.options |= options or {}
        if rules:
            self.options["rules.file"] = self.file(rules)
        if lines:
            log = folder / "access.log"
            log.write_text("".join(f"{line}\n" for line in lines))
            scan(self.settings(), [log], threading.Event())
        self._spark = None

    def start(self):
        """Tables with no row, as the job's first start leaves them."""
        with open_writer(self.settings(), "scan", threading.Event()) as writer:
            writer.commit("start", writer.state)
        return self

    def file(self, text, name=None):
        path = self.folder / (name or uuid.uuid4().hex)
        path.write_text(text)
        return str(path)

    def settings(self, options=None, block=(), allow=()):
        return load_settings(None, self.options | (options or {}), block, allow)

    @property
    def spark(self):
        self._spark = self._spark or open_tables(self.settings())
        self._spark.catalog.setCurrentDatabase(self.options["hive.database"])
        return self._spark

    def engine(self, name=None):
        return open_engine(self.settings({"query.engine": name} if name else None))

    def call(self, command, *args, options=None):
        """Run a command in this process."""
        settings = flags(self.options | (options or {}))
        command.main([*map(str, args), *settings], standalone_mode=False)


def line_at(moment, client, **request):
    return log_line(client, f"{moment:%d/%b/%Y:%H:%M:%S} +0000", **request)


def tool(name):
    """A program's path. Without it a test is skipped, except in CI."""
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if not found:
        lacking(f"{name} is not installed")
    return found


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
