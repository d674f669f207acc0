"""The site's `spark-defaults.conf`, which `spark-submit` reads under all that we pass it."""

import os
from pathlib import Path

from fraud_ip.infra.jvm.install.spark_home import spark_jars_dir
from fraud_ip.settings.loading import read_properties


def spark_defaults() -> dict[str, str]:
    """Its options; none if there is no such file."""
    folder = os.environ.get("SPARK_CONF_DIR") or spark_jars_dir().with_name("conf")
    file = Path(folder, "spark-defaults.conf")
    return read_properties(file) if file.is_file() else {}
