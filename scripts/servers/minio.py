"""MinIO, with one bucket. It is taken from the PATH, or else from conda-forge by micromamba."""

import functools
import os
import shutil
import subprocess
import urllib.request
from pathlib import Path

from fraud_ip.base import paths
from fraud_ip.demo.broker import tail
from fraud_ip.errors import FraudIpError, UsageError
from servers.server import Server

BUCKET, USER, PASSWORD, REGION = "fraud-ip", "fraud-ip", "loopback-only", "us-east-1"
_PACKAGE = "minio-server=2025.01.20.14.49.07"


class Minio(Server):
    name = "minio"
    roles = ("minio",)
    grace = 5.0

    @property
    def endpoint(self) -> str:
        return f"http://{self.address('s3')}"

    @property
    def properties(self) -> dict[str, str]:
        return {"output.path": f"s3://{BUCKET}/fraud-ip-data"}

    @property
    def env(self) -> dict[str, str]:
        """With these, no client asks a metadata address."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": USER,
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def classpath(self) -> list[Path]:
        return []

    def _launch(self) -> None:
        (self.folder / "data" / BUCKET).mkdir(parents=True, exist_ok=True)
        options = ("--address", self.address("s3"), "--certs-dir", "certs", "--quiet")
        env = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD}
        env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
        self.processes["minio"].start([_program(), "server", "data", *options], env)
        self._await(self._is_ready)

    def _is_ready(self) -> bool:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            opener.open(f"{self.endpoint}/minio/health/cluster", timeout=2).close()
        except OSError:
            return False
        return True


@functools.cache
def _program() -> str:
    home = paths.cache_dir() / "minio"
    if found := shutil.which("minio", path=f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}"):
        return found
    if not shutil.which("micromamba"):
        raise UsageError("Put minio on the PATH, or micromamba, which then installs it.")
    command = ["micromamba", "create", "-y", "-p", str(home), "-c", "conda-forge", _PACKAGE]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise FraudIpError(f"Cannot install {_PACKAGE}:\n{tail(done.stdout + done.stderr)}")
    return str(home / "bin" / "minio")
