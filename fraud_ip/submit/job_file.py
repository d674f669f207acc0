"""`job.json` (format 1): all that the driver is told, so that no secret is on a command line.

Relative paths in it start at the driver's working directory, which holds the bundle.
"""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from fraud_ip.errors import UsageError
from fraud_ip.settings import Settings, load_settings, secrets

FORMAT = 1
NAME = "job.json"


@dataclass(frozen=True, repr=False)
class JobFile:
    #: The settings, but for most `spark.*`: those reach the driver through `spark-submit`.
    given: dict[str, str]
    block_files: list[str]
    allow_files: list[str]
    #: The variables that the settings and rules name with `${env:...}`.
    variables: dict[str, str]
    #: The values of secret `spark.*` keys, which the driver's log must mask too.
    masked: list[str]
    deploy_mode: str
    until_caught_up: bool

    def write(self, folder: Path) -> None:
        (folder / NAME).write_text(json.dumps({"format": FORMAT, **asdict(self)}))

    @classmethod
    def read(cls, folder: Path) -> "JobFile":
        raw = json.loads((folder / NAME).read_text())
        if raw.pop("format") > FORMAT:
            raise UsageError(f"{folder / NAME} is from a later release; upgrade")
        return cls(**raw)

    def install(self) -> Settings:
        """Give this process the submitter's variables and secrets, and return its settings."""
        os.environ.update(self.variables)
        for secret in (*self.variables.values(), *self.masked):
            secrets.remember(secret)
        return load_settings(None, self.given, self.block_files, self.allow_files)
