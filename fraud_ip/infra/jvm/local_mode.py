"""Keeps a Spark that runs on this machine alone off the network."""

import logging

from fraud_ip.infra.jvm import gateway

log = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"


def loopback_options() -> dict[str, str]:
    """For a JVM that has started without SPARK_LOCAL_IP, as under `spark-submit`.

    The UI takes its address from that variable alone, and Java has no call to set one. So it is put
    into the map behind `System.getenv`, whose package Spark's launcher opens to reflection.
    """
    system = gateway.jvm().System
    if system.getenv("SPARK_LOCAL_IP"):
        return {}
    options = {"spark.driver.host": _LOOPBACK}  # its default has been worked out already
    try:
        view = system.getenv()
        (variables := view.getClass().getDeclaredField("m")).setAccessible(True)
        variables.get(view).put("SPARK_LOCAL_IP", _LOOPBACK)
    except gateway.JVM_ERRORS:
        log.warning("Spark's UI is off; to have it, set SPARK_LOCAL_IP=%s", _LOOPBACK)
        options["spark.ui.enabled"] = "false"
    return options
