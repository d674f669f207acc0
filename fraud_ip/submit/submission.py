"""Runs `spark-submit`, relays what it prints, and gives signals a meaning.

It runs in a session of its own: a Ctrl-C that reached its JVM would pull Spark from under a
client-mode driver, and `spark-submit` itself passes no signal on to Python.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence

import psutil

from fraud_ip.base import text
from fraud_ip.errors import FraudIpError
from fraud_ip.settings import redact
from fraud_ip.settings.kerberos import Keytab, lacks_ticket, no_ticket
from fraud_ip.submit.bundle import DRIVER, Bundle

_APPLICATION = re.compile(r"Submitting application (application_\d+_\d+)")
_JOB_EXIT = re.compile(r"User application exited with (?:status )?(\d+)")
_LOGIN_FAILURE = re.compile(r"KerberosAuthException: .*LoginException: (.*)")
_REPEAT = "Client: Application diagnostics message"  # from here on it only says it all again
_NOISE = re.compile(
    r"\s+at \S+\(.*\)$|\s+\.\.\. \d+ more$|WARNING: Using incubator|\s*$"
    r"|\S+ INFO Client:(?! Submitting| Application report)"
    r"|\s+(client token|ApplicationMaster \w+|queue|start time|final status|user)[: ]"
    r"|\s+diagnostics: (N/A|AM container is launched|\[)"
)


class Submission:
    def __init__(
        self,
        line: Sequence[str],
        bundle: Bundle,
        variables: Mapping[str, str],
        keytab: Keytab | None,
    ) -> None:
        #: YARN's name for the job, once it has one.
        self.application: str | None = None
        #: The exit code of a cluster-mode driver that has failed, if YARN has told it.
        self.job_code: int | None = None
        self._keytab = keytab
        self._login_error: FraudIpError | None = None
        self._is_interrupted = False
        self._is_repeating = False
        self._process = subprocess.Popen(
            line,
            cwd=bundle.scratch,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def wait_for_client(self) -> int:
        """The driver's exit code. A signal ends it after its batch, and a second one at once."""
        return self._wait(self._stop_driver)

    def wait_for_cluster(self) -> int:
        """The exit code of `spark-submit`. A signal ends the wait, but not the job."""
        code = self._wait(self._end_process)
        if code and self._is_interrupted:
            raise FraudIpError(
                f"no longer waiting; {self.application} goes on until `fraud-ip stop`"
                if self.application
                else "interrupted before the job was submitted"
            )
        return code

    def _wait(self, on_signal: Callable[[], None]) -> int:
        def handle(number: int, _: object) -> None:
            on_signal()
            self._is_interrupted = True

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, handle)
        assert self._process.stdout is not None
        with self._process.stdout as output:
            for line in output:
                self._relay(line.decode(errors="replace").rstrip())
        code = self._process.wait()
        if code and self._login_error:
            raise self._login_error
        return code

    def _relay(self, line: str) -> None:
        if found := _APPLICATION.search(line):
            self.application = found[1]
        if found := _JOB_EXIT.search(line):
            self.job_code = int(found[1])
        if self.application is None:
            self._watch_login(line)
        self._is_repeating |= _REPEAT in line or self._login_error is not None
        if os.environ.get("FRAUD_IP_DEBUG") or not (self._is_repeating or _NOISE.match(line)):
            with contextlib.suppress(OSError):  # the terminal has gone, and the job is ending
                print(text.printable(redact(line).expandtabs(2)), file=sys.stderr, flush=True)

    def _watch_login(self, line: str) -> None:
        """Without a ticket, YARN's client would try again for a quarter of an hour."""
        if self._keytab and (found := _LOGIN_FAILURE.search(line)):
            self._login_error = self._keytab.java_failure(found[1])
        elif not self._keytab and lacks_ticket(line):
            self._login_error = FraudIpError(no_ticket())
            self._end_process()

    def _stop_driver(self) -> None:
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(self._process.pid).children()
            driver = next(filter(_is_driver, children), None)
            if driver and not self._is_interrupted:
                driver.terminate()
                return
        self._end_process()

    def _end_process(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGTERM)


def _is_driver(process: psutil.Process) -> bool:
    try:
        return "".join(process.cmdline()).endswith(DRIVER)
    except psutil.Error:  # Spark's launch script can leave its JVM a zombie child
        return False
