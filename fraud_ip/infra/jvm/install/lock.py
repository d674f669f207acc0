"""Lock files: the exact Maven artifacts of one class path, in order.

    format 1
    group:name:version[:classifier][@extension] sha256
    ...

`python -m servers.relock` writes them.
"""

from dataclasses import dataclass
from pathlib import Path

from fraud_ip.errors import FraudIpError

HEADER = "format 1"


@dataclass(frozen=True)
class Artifact:
    """One file of a Maven repository. With no `sha256` it is not pinned."""

    group: str
    name: str
    version: str
    classifier: str = ""
    extension: str = "jar"
    sha256: str = ""

    @classmethod
    def parse(cls, line: str) -> "Artifact":
        coordinates, _, sha256 = line.partition(" ")
        coordinates, _, extension = coordinates.partition("@")
        group, name, version, *classifier = coordinates.split(":")
        return cls(group, name, version, "".join(classifier), extension or "jar", sha256)

    def __str__(self) -> str:
        parts = filter(None, (self.group, self.name, self.version, self.classifier))
        return ":".join(parts) + ("" if self.extension == "jar" else f"@{self.extension}")

    @property
    def file_name(self) -> str:
        stem = "-".join(filter(None, (self.name, self.version, self.classifier)))
        return f"{stem}.{self.extension}"

    @property
    def repository_path(self) -> str:
        return "/".join((*self.group.split("."), self.name, self.version, self.file_name))


def read(lock: Path) -> list[Artifact]:
    header, _, body = lock.read_text(encoding="ascii").partition("\n")
    if header != HEADER:
        raise FraudIpError(f"{lock} is not a jar lock of {HEADER}. Upgrade or reinstall fraud-ip.")
    return [Artifact.parse(line) for line in body.splitlines()]
