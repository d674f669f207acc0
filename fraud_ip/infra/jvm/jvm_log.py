"""The JVM's own log under a plain `spark-submit`, whose default is a hundred lines a batch."""

from fraud_ip.infra.jvm import gateway

#: They warn that the DStream has no `group.id`, that its tasks have one, and that the database
#: exists. All is as it should be.
_FALSE_ALARMS = (
    "org.apache.spark.streaming.kafka010.KafkaUtils",
    "org.apache.spark.sql.kafka010.KafkaSourceProvider",
    "org.apache.spark.sql.execution.datasources.v2.CreateNamespaceExec",
)


def level_options() -> dict[str, str]:
    """Warnings and errors only, unless the site or the user has a log4j configuration."""
    context = gateway.jvm().org.apache.logging.log4j.LogManager.getContext(False)
    location = context.getConfiguration().getConfigurationSource().getLocation()
    if location and not location.endswith("log4j2-defaults.properties"):
        return {}
    return {"spark.log.level": "WARN", "spark.executor.syncLogLevel.enabled": "true"}


def hush_false_alarms() -> None:
    """Call it once Spark has started, which configures log4j anew."""
    log4j = gateway.jvm().org.apache.logging.log4j
    for logger in _FALSE_ALARMS:
        log4j.core.config.Configurator.setLevel(logger, log4j.Level.OFF)
