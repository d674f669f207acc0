"""A Java server on loopback, run as child processes.

All that it knows lies in its folder: data, logs, pids, and its ports in `ports.json`. So a new
object for the same folder, in any process, is the same server.
"""

import errno
import itertools
import json
import os
import random
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import ClassVar, TypeVar

from fraud_ip.demo.broker import HOST, LIGHT_JVM, START_TIMEOUT, tail
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.jvm.install.java import find_java
from servers.process import Process

_S = TypeVar("_S", bound="Server")


#: Below the ephemeral range, so that no client takes a port while its server is down.
PORTS = range(12000, 32000)
_handed_out: set[int] = set()


def free_port(among: range = PORTS, taken: Collection[int] = ()) -> int:
    first = random.SystemRandom().randrange(len(among))
    for port in itertools.chain(among[first:], among[:first]):
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    continue
                raise FraudIpError(f"Cannot listen on {HOST}: {error.strerror}.") from None
        if port not in _handed_out and port not in taken:
            _handed_out.add(port)
            return port
    raise FraudIpError(f"No port from {among[0]} to {among[-1]} is left. Give a wider --ports.")


def listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((HOST, port)) == 0


class Server(ABC):
    """As a context manager it runs for the length of the block."""

    name: ClassVar[str]
    #: The names of its processes, in the order in which they start.
    roles: ClassVar[tuple[str, ...]]
    heap: ClassVar[str] = "512m"
    #: Seconds that a process gets for a clean stop.
    grace: ClassVar[float] = 20.0
    #: Those that it may choose from.
    port_range = PORTS

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.processes = {role: Process(role, self.folder) for role in self.roles}

    @property
    @abstractmethod
    def properties(self) -> dict[str, str]:
        """The settings that point fraud-ip at this server."""

    @property
    def env(self) -> dict[str, str]:
        """The environment variables that its clients need."""
        return {}

    @abstractmethod
    def classpath(self) -> list[Path]:
        """Its jars and folders, downloaded if need be."""

    @abstractmethod
    def _launch(self) -> None:
        """Configure, spawn, and wait until it serves."""

    @property
    def running(self) -> bool:
        return all(process.pid for process in self.processes.values())

    def start(self) -> None:
        """Return once it is ready, on the ports and with the data of its last run."""
        if self.running:
            return
        self.kill()
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._launch()
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        for process in reversed(self.processes.values()):
            process.stop(self.grace)

    def kill(self) -> None:
        for process in reversed(self.processes.values()):
            process.kill()

    def detach(self) -> None:
        """Let it outlive this process. Until then it ends when this process does, in any way."""
        for process in self.processes.values():
            process.detach()

    def __enter__(self: _S) -> _S:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def port(self, purpose: str) -> int:
        """A free port the first time, and the same one from then on."""
        file = self.folder / "ports.json"
        ports: dict[str, int] = json.loads(file.read_text()) if file.exists() else {}
        if purpose not in ports:
            beside = (json.loads(f.read_text()) for f in self.folder.parent.glob("*/ports.json"))
            ports[purpose] = free_port(self.port_range, {n for own in beside for n in own.values()})
            self.folder.mkdir(parents=True, exist_ok=True)
            draft = file.with_suffix(".new")
            draft.write_text(json.dumps(ports))
            draft.replace(file)
        return ports[purpose]

    def address(self, purpose: str) -> str:
        return f"{HOST}:{self.port(purpose)}"

    def _jvm_options(self) -> Iterable[str]:
        return ()

    def _process_env(self) -> dict[str, str]:
        return {}

    def _java(self, *arguments: str) -> list[str]:
        """A command line. The class path goes in a file, for it can exceed what one may hold."""
        classpath = os.pathsep.join(map(str, self.classpath()))
        quoted = classpath.replace("\\", "\\\\").replace('"', '\\"')
        file, content = self.folder / "classpath", os.fsencode(f'-cp "{quoted}"\n')
        if not file.exists() or file.read_bytes() != content:
            file.write_bytes(content)
        options = (*LIGHT_JVM, f"-Xmx{self.heap}", *self._jvm_options())
        return [str(find_java()), f"@{file}", *options, *arguments]

    def _spawn(self, role: str, *arguments: str) -> None:
        self.processes[role].start(self._java(*arguments), self._process_env())

    def _run(self, *arguments: str) -> str:
        """Run one of the server's tools to its end, and return its standard output."""
        done = subprocess.run(
            self._java(*arguments),
            cwd=self.folder,
            env={**os.environ, **self._process_env()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,  # Or Beeline would reconfigure the user's terminal.
        )
        out, err = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
        if done.returncode:
            raise FraudIpError(f"A tool of {self.name} failed:\n{tail(out + err)}")
        return out

    def _await(self, ready: Callable[[], bool], *roles: str) -> None:
        """Wait until `ready`, as long as the processes named, or else all, are alive."""
        watched = [self.processes[role] for role in roles or self.roles]
        deadline = time.monotonic() + START_TIMEOUT
        while True:
            ended = [process for process in watched if process.pid is None]
            if ended or time.monotonic() > deadline:
                how = "ended" if ended else f"was not ready after {START_TIMEOUT:.0f} s"
                logs = (f"The end of {p.log}:\n{tail(p.output())}" for p in ended or watched)
                raise FraudIpError(f"{self.name} did not start: it {how}. " + "\n".join(logs))
            if ready():
                return
            time.sleep(0.1)
