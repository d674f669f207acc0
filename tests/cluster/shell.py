"""Runs `fraud-ip` commands one after another in one process, so that they share a JVM's start."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.product import MANY_CORES, QUICK_JVM, ROOT, flags

# A command's own process would start with nothing cached.
_NO_CACHES = {"spark.sql.filesourceTableRelationCacheSize": "0"}
# On a few rows, compiling a query takes longer than running it.
_SMALL = {
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
}


class Shell:
    def __init__(self, settings, env=None):
        self.settings = settings
        self._process = subprocess.Popen(
            [sys.executable, "-m", "tests.cluster.shell"],
            cwd=ROOT,
            env=os.environ | (env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, *args, settings=None, expect=0):
        keys = QUICK_JVM | MANY_CORES | _NO_CACHES | _SMALL | self.settings | (settings or {})
        print(json.dumps([*map(str, args), *flags(keys)]), file=self._process.stdin, flush=True)
        done = subprocess.CompletedProcess(args, *json.loads(self._process.stdout.readline()))
        assert done.returncode == expect, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def query(self, sql, settings=None):
        lines = self.run("query", sql, "--format", "json", settings=settings).stdout.splitlines()
        return [tuple(json.loads(line).values()) for line in lines]

    def close(self):
        self._process.stdin.close()
        self._process.wait(60)
        self._process.stdout.close()


def _serve():
    from fraud_ip.cli.main import main

    answers = sys.stdout
    for line in sys.stdin:
        sys.argv[1:] = json.loads(line)
        with tempfile.TemporaryDirectory() as folder:
            out, err = Path(folder, "out"), Path(folder, "err")
            with out.open("w") as sys.stdout, err.open("w") as sys.stderr:
                try:
                    main()
                except SystemExit as end:
                    code = end.code or 0
            sys.stdout, sys.stderr = answers, sys.__stderr__
            print(json.dumps([code, out.read_text(), err.read_text()]), flush=True)


if __name__ == "__main__":
    _serve()
