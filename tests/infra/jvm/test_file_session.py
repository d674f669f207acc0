import pytest

from fraud_ip.infra.jvm.file_session import file_session
from fraud_ip.infra.jvm.session import ARROW_ROWS, spark_session
from fraud_ip.settings import load_settings
from tests.support.product import MANY_CORES, QUICK_JVM

pytestmark = pytest.mark.slow


def test_it_keeps_its_options_to_itself_and_no_listing_in_the_driver():
    spark = spark_session(load_settings(None, QUICK_JVM | MANY_CORES))
    own = file_session(spark, {ARROW_ROWS: "7"})
    assert own.conf.get(ARROW_ROWS) == "7" != spark.conf.get(ARROW_ROWS)
    caches = spark._jvm.org.apache.spark.sql.execution.datasources.FileStatusCache
    assert caches.getOrCreate(own._jsparkSession).getClass().getSimpleName() == "NoopCache$"
