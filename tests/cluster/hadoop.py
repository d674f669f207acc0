"""What the tests see of HDFS and YARN: their REST APIs, logs and processes."""

import contextlib
import json
import os
import re
import subprocess
import sys
import urllib.request

import javaproperties
import psutil

from tests.support.product import JAVA_OPTIONS, QUICK_JVM, ROOT, wait_until

QUICK_YARN = {
    **QUICK_JVM,
    "spark.executor.extraJavaOptions": JAVA_OPTIONS,
    "batch.interval": "500ms",
    "retry.timeout": "60s",
}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, method="GET", data=None):
    headers = {"Content-Type": "application/json", "Accept": "application/json, */*"}
    with _DIRECT.open(
        urllib.request.Request(url, data, headers, method=method), timeout=60
    ) as page:
        return page.read().decode()


def upload(hdfs, path, text):
    user = psutil.Process().username()
    url = f"{hdfs.web_url}/webhdfs/v1{path}?op=CREATE&noredirect=true&user.name={user}"
    fetch(json.loads(fetch(url, "PUT"))["Location"], "PUT", text.encode())


def write_properties(file, keys):
    file.write_text(javaproperties.dumps({key: str(value) for key, value in keys.items()}))
    return file


def command_lines():
    """The process list."""
    return "\n".join(" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))


class Submit:
    """A run of scripts/submit-yarn, and the application that it makes."""

    def __init__(self, yarn, folder, *args, env=None):
        self._yarn = yarn
        self._log = folder / "submit.log"
        quick = {"FRAUD_IP_PYTHON": sys.executable, "SPARK_SUBMIT_OPTS": JAVA_OPTIONS}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [ROOT / "scripts" / "submit-yarn", *map(str, args)],
                cwd=folder,
                env=os.environ | yarn.env | quick | (env or {}),
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.id = None

    def __enter__(self):
        self.id = self.wait_for(lambda: re.search(r"report for (application_\w+)", self.log))[1]
        return self

    def __exit__(self, *_):
        self.process.terminate()
        if self.report()["finalStatus"] == "UNDEFINED":
            fetch(f"{self._api}/state", "PUT", b'{"state": "KILLED"}')
        self.process.wait(60)
        self.process.stdout.close()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def container_logs(self):
        """All that YARN keeps of the containers: their output, and their launch scripts."""
        return "\n".join(self._read("*/*"))

    @property
    def driver_logs(self):
        """The job's own log in cluster mode, of all attempts."""
        return "\n".join(self._read("*_000001/stdout"))

    def wait_for(self, condition):
        def has_happened():
            has_ended = self.process.poll() is not None
            value = condition()
            assert value or not has_ended, self._describe()
            return value

        return wait_until(has_happened, 540, self._describe)

    def report(self):
        return json.loads(fetch(self._api))["app"]

    def attempts(self):
        return len(json.loads(fetch(f"{self._api}/appattempts"))["appAttempts"]["appAttempt"])

    def jvms(self, main_class):
        """The application's running JVMs with this main class."""
        found = []
        for process in psutil.Process(self._yarn.processes["nodemanager"].pid).children(True):
            with contextlib.suppress(psutil.Error):
                is_wanted = any(word.endswith(main_class) for word in process.cmdline())
                if process.name() == "java" and is_wanted and self.id in process.cwd():
                    found.append(process)
        return found

    @property
    def _api(self):
        return f"{self._yarn.web_url}/ws/v1/cluster/apps/{self.id}"

    def _describe(self):
        return "\n".join([self.log, *(output[-2000:] for output in self._read("*/std*"))])

    def _read(self, pattern):
        files = sorted((self._yarn.container_logs / str(self.id)).glob(pattern))
        return [file.read_text(errors="replace") for file in files]


def records_in(log):
    """How many records the batches in a job's log have committed."""
    return sum(map(int, re.findall(r"batch \d+: records=(\d+)", log)))
