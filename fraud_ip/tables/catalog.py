"""The tables as SQL sees them: in a Hive metastore, or in a throwaway catalog without one."""

import logging
import re
import socket
from collections.abc import Iterator, Mapping, Sequence

from pyspark.sql import SparkSession

from fraud_ip.base import values
from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.infra.jvm.gateway import transient_errors
from fraud_ip.infra.jvm.metastore import cascade_columns, partition_locations
from fraud_ip.infra.jvm.session import load_s3a, spark_session
from fraud_ip.infra.storage import Storage, open_storage
from fraud_ip.settings import Settings
from fraud_ip.tables import hql, layout
from fraud_ip.tables.definitions import DEFINITIONS, Table, definitions
from fraud_ip.tables.layout import Partition
from fraud_ip.tables.log.commit import State
from fraud_ip.tables.log.commit_log import CommitLog

log = logging.getLogger(__name__)
_PARTITIONS_A_STATEMENT = 200
_CONNECT_SECONDS = 5
#: A table has this property while it gains columns, so that the next start finishes the change.
_ALTERING = "fraud_ip.altering"


class Catalog:
    """Registers the tables of one output path. It calls the metastore only for what changed."""

    def __init__(self, settings: Settings, storage: Storage) -> None:
        self._uris = settings.hive_metastore_uris
        self._database = settings.hive_database
        self._storage = storage
        has_requests = settings.requests_enabled or layout.partitions(storage, layout.REQUESTS)
        self._tables = [name for name in layout.TABLES if has_requests or name != layout.REQUESTS]
        self._locations: dict[Partition, str] = {}
        self._name = f"the Hive metastore at {self._uris}" if self._uris else "the catalog"
        self._check_reachable()
        self.spark = spark_session(settings)
        if storage.is_bucket:
            load_s3a(self.spark)

    def reconcile(self, state: State) -> None:
        """Add missing tables, columns and views, and make the partitions match the directories."""
        self._check_reachable()
        with transient_errors(self._name):
            self._create()
            self._locations = {
                Partition.parse(f"{table}/{name}"): location
                for table in self._tables
                for name, location in partition_locations(self.spark, self._database, table).items()
            }
        found = {p for table in self._tables for p in layout.partitions(self._storage, table)}
        self.drop([partition for partition in self._locations if partition not in found])
        self.place({partition: state.folder(partition) for partition in sorted(found)})

    def place(self, folders: Mapping[Partition, str]) -> None:
        """Register partitions, or point them at other folders."""
        wanted = {partition: self._storage.url(folder) for partition, folder in folders.items()}
        new = [partition for partition in wanted if partition not in self._locations]
        for table, chunk in _by_table(new):
            specs = " ".join(f"{_spec(p)} LOCATION {hql.quote(wanted[p])}" for p in chunk)
            self._alter(table, f"ADD IF NOT EXISTS {specs}")
        for partition, url in wanted.items():
            if not _is_same_location(self._locations.get(partition, url), url):
                self._alter(partition.table, f"{_spec(partition)} SET LOCATION {hql.quote(url)}")
        self._locations.update(wanted)

    def drop(self, partitions: Sequence[Partition]) -> None:
        """Forget partitions. The tables are external, so their files stay."""
        for table, chunk in _by_table(partitions):
            self._alter(table, f"DROP IF EXISTS {', '.join(map(_spec, chunk))}")
        for partition in partitions:
            self._locations.pop(partition, None)

    def repair(self) -> None:
        """`reconcile` without being the writer, who may be moving partitions meanwhile."""
        state = CommitLog(self._storage).newest_state()
        while True:
            self.reconcile(state)
            before, state = state, CommitLog(self._storage).newest_state()
            if state.replacements == before.replacements:
                return

    def registered(self) -> set[str]:
        """The database's tables and views, after checking that it is ours."""
        with transient_errors(self._name):
            return self._check_locations()

    def use(self) -> None:
        """Make the database the session's current one, after checking that it is ours."""
        with transient_errors(self._name):
            if not (existing := self._check_locations()):
                raise FraudIpError(
                    f"{self._name} has no tables in {self._database}; run `fraud-ip tables create`"
                )
            self.spark.sql(f"USE `{self._database}`")
            for table in existing.intersection(self._tables):  # Spark caches their files
                self.spark.catalog.refreshTable(table)

    def _create(self) -> None:
        existing, database, in_hive = self._check_locations(), self._database, bool(self._uris)
        # A folder of its own, so that dropping the database cannot delete the tables' files.
        folder = f" LOCATION {hql.quote(self._storage.url('_database'))}" if in_hive else ""
        self.spark.sql(f"CREATE DATABASE IF NOT EXISTS `{database}`{folder}")
        for name in self._tables:
            table = DEFINITIONS[name]
            if name in existing:
                self._add_columns(table)
            else:
                self.spark.sql(table.create(database, self._storage.url(name), in_hive=in_hive))
        for view in hql.statements("views.hql", database=database):
            if not any(f"EXISTS `{database}`.`{name}`" in view for name in existing):
                self.spark.sql(view)

    def _add_columns(self, table: Table) -> None:
        """Hive reads a partition by that partition's own columns, so those are updated as well."""
        name = f"`{self._database}`.`{table.name}`"
        present = self.spark.table(name).columns
        if missing := [column for column in table.columns if column.name not in present]:
            log.info("adding %s to %s", ", ".join(c.name for c in missing), table.name)
            self._alter(table.name, f"SET TBLPROPERTIES ('{_ALTERING}' = 'true')")
            self._alter(table.name, f"ADD COLUMNS {definitions(missing)}")
        if any(
            row.key == _ALTERING for row in self.spark.sql(f"SHOW TBLPROPERTIES {name}").collect()
        ):
            cascade_columns(self.spark, self._database, table.name)
            self._alter(table.name, f"UNSET TBLPROPERTIES IF EXISTS ('{_ALTERING}')")

    def _check_locations(self) -> set[str]:
        """The database's tables and views. Ours must lie at this output path."""
        if not self.spark.catalog.databaseExists(f"`{self._database}`"):
            return set()
        existing = {
            r.tableName for r in self.spark.sql(f"SHOW TABLES IN `{self._database}`").collect()
        }
        for table in existing.intersection(self._tables):
            details = self.spark.sql(f"DESCRIBE EXTENDED `{self._database}`.`{table}`").collect()
            location = next((row[1] for row in details if row[0] == "Location"), "no location")
            if not _is_same_location(location, self._storage.url(table)):
                raise UsageError(
                    f"{self._database}.{table} is registered at {location}, not at"
                    f" {self._storage.url(table)}; change output.path or hive.database"
                )
        return existing

    def _alter(self, table: str, action: str) -> None:
        with transient_errors(self._name):
            self.spark.sql(f"ALTER TABLE `{self._database}`.`{table}` {action}")

    def _check_reachable(self) -> None:
        """Hive's client takes long to give up, and then does not say why."""
        cause = None
        for uri in values.comma_list(self._uris or ""):
            try:
                socket.create_connection(values.address(uri), _CONNECT_SECONDS).close()
                return
            except OSError as error:
                cause = error
        if cause:
            raise UnavailableError(f"cannot reach {self._name}: {cause}; check hive.metastore.uris")


def open_tables(settings: Settings) -> SparkSession:
    """A session in which the tables and views can be queried by their bare names."""
    storage = open_storage(settings.output_path, settings.spark)
    if not storage.stat(layout.RAW):
        log.warning("%s has no tables yet; is output.path right?", storage.url())
    catalog = Catalog(settings, storage)
    if not settings.hive_metastore_uris:
        catalog.repair()
    catalog.use()
    return catalog.spark


def _spec(partition: Partition) -> str:
    return f"PARTITION (dt={hql.quote(partition.dt)}, hr={hql.quote(partition.hr)})"


def _by_table(partitions: Sequence[Partition]) -> Iterator[tuple[str, list[Partition]]]:
    for table in layout.TABLES:
        own = [partition for partition in partitions if partition.table == table]
        for start in range(0, len(own), _PARTITIONS_A_STATEMENT):
            yield table, own[start : start + _PARTITIONS_A_STATEMENT]


def _is_same_location(one: str, other: str) -> bool:
    one, other = (re.sub("^file:/+", "file:/", url).rstrip("/") for url in (one, other))
    return one == other
