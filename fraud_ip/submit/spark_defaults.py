"""The site's `spark-defaults.conf`, which `spark-submit` reads under all that we pass it."""

import os
from pathlib import Path

import javaproperties

from fraud_ip.base import text
from fraud_ip.errors import UsageError
from fraud_ip.jvm.spark_home import spark_jars_dir


def spark_defaults() -> dict[str, str]:
    """Its options; none if there is no such file."""
    folder = os.environ.get("SPARK_CONF_DIR") or spark_jars_dir().with_name("conf")
    file = Path(folder, "spark-defaults.conf")
    if not file.is_file():
        return {}
    try:
        options = javaproperties.loads(text.decode(file.read_bytes()))
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except javaproperties.InvalidUEscapeError as error:
        raise UsageError(f"{file}: {error}; write a backslash as two") from None
    return {key: value.strip() for key, value in options.items()}
