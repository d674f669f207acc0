"""The other versions of Spark that the product allows, each as pip installs it."""

import shutil
import subprocess
import sys

from fraud_ip.base.paths import cache_dir
from fraud_ip.infra.jvm.install import lock
from fraud_ip.infra.jvm.install.connectors import locks
from fraud_ip.infra.jvm.install.spark_home import minor_version, spark_version

OTHERS = [minor for minor in locks() if minor != minor_version(spark_version())]


def install(minor):
    """The `pyspark` folder of the release that the minor version's lock pins. It is kept."""
    version = lock.read(locks()[minor])[0].version
    folder = cache_dir() / "spark" / version
    if not folder.is_dir():
        draft = folder.with_name(f"{version}.part")
        shutil.rmtree(draft, ignore_errors=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-cache-dir"]
        subprocess.run([*pip, "--no-compile", "--target", draft, f"pyspark=={version}"], check=True)
        draft.rename(folder)
    return folder / "pyspark"
