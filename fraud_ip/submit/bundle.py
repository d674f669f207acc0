"""The folder that YARN unpacks in each container's working directory, and which is on its path.

    fraud_ip/          the package, with hive/ and conf/ inside it as in a wheel
    <module>           the user's own lookup, unless it is installed
    files/<n>/<name>   key and trust stores, Kafka's keytab; in cluster mode the rules and lists too
    job.json           the settings and secrets
    driver.py          the script

It is built in a folder that only the user can enter, and YARN keeps it as a private resource.
"""

import logging
import os
import re
import shutil
import tarfile
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import get_args

import yaml

import fraud_ip
from fraud_ip.base import paths, text
from fraud_ip.errors import UsageError
from fraud_ip.infra.aws import Access, is_s3
from fraud_ip.infra.jvm.session import BUNDLE
from fraud_ip.infra.kafka.security import jaas, kerberos, sasl
from fraud_ip.infra.storage import local_path
from fraud_ip.lists.feeds.loading import load_lists
from fraud_ip.lists.spec import Section
from fraud_ip.rules.file import RulesFile, local_list_files
from fraud_ip.rules.language.yaml_values import Value
from fraud_ip.settings import Settings, is_secret_key
from fraud_ip.settings.loading import locate
from fraud_ip.settings.secrets import variables_in
from fraud_ip.submit.job_file import JobFile

log = logging.getLogger(__name__)

DRIVER = "driver.py"
_LITTER = shutil.ignore_patterns("__pycache__", ".*")


class Bundle:
    """`scratch` is also the working directory of `spark-submit`, and so of a client-mode driver."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.folder = scratch / BUNDLE
        self.archive = scratch / f"{BUNDLE}.tar.gz"
        self._copies: dict[str, str] = {}

    def build(
        self, settings: Settings, pairs: Iterable[str], deploy_mode: str, until_caught_up: bool
    ) -> None:
        """`pairs` are the options of --set as they were written."""
        rules = RulesFile(settings)  # bad rules fail here, and not in a container
        self._add_code(settings)
        given = {k: v for k, v in settings.given.items() if k not in settings.spark}
        for key, value in given.items():
            if re.fullmatch(r"kafka\.ssl\..*\.location", key) and value:
                given[key] = self._copy(local_path(value) or value)
        given |= self._add_login(settings)
        if is_s3(settings.output_path):  # the driver opens it before it has Spark's options
            given |= Access.of(settings.spark).as_options()
        rules_text = rules.current().content
        if deploy_mode == "cluster":
            self._add_lists(settings, rules)
            if settings.geo_databases:
                given["geo.databases"] = ",".join(map(self._add_geo, settings.geo_databases))
            if settings.rules_file and (rules_file := local_path(settings.rules_file)):
                given["rules.file"] = self._add_rules(rules_file, rules_text)
        properties = text.decode(settings.file.read_bytes()) if settings.file else ""
        JobFile(
            given,
            [self._shipped(file) for file in settings.block_files],
            [self._shipped(file) for file in settings.allow_files],
            _variables([properties, rules_text, *pairs]),
            [value for key, value in settings.spark.items() if is_secret_key(key)],
            deploy_mode,
            until_caught_up,
        ).write(self.folder)
        with tarfile.open(self.archive, "w:gz", compresslevel=1) as archive:
            for entry in self.folder.iterdir():
                archive.add(entry, entry.name)

    def _add_code(self, settings: Settings) -> None:
        package = self.folder / "fraud_ip"
        shutil.copytree(Path(fraud_ip.__file__).parent, package, ignore=_LITTER)
        shutil.copytree(paths.bundled("hive"), package / "hive", dirs_exist_ok=True)
        (package / "conf").mkdir(exist_ok=True)
        logging_file = "log4j2.properties"  # alone, since conf/ may also hold the user's files
        shutil.copyfile(paths.bundled("conf") / logging_file, package / "conf" / logging_file)
        shutil.copy(package / "submit" / DRIVER, self.folder)
        if own := _own_lookup(settings):
            if own.is_dir():
                shutil.copytree(own, self.folder / own.name, ignore=_LITTER)
            else:
                shutil.copy(own, self.folder)

    def _add_login(self, settings: Settings) -> dict[str, str]:
        """The JAAS line, leading to copies of its files. Spark's keytab reaches no executor."""
        has_keytab = sasl.mechanism(settings) == "GSSAPI" and kerberos.keytab(settings)
        line = (sasl.java_keys(settings) if has_keytab else settings.kafka).get(jaas.KEY)
        return {f"kafka.{jaas.KEY}": jaas.with_files(line, self._copy)} if line else {}

    def _add_lists(self, settings: Settings, rules: RulesFile) -> None:
        for file in local_list_files(settings):
            self._copy(str(file))
            log.warning(
                "the list %s is shipped as a copy and will not reload; to change it while the"
                " job runs, keep it on HDFS or at a URL",
                file,
            )
        specs = rules.current().lists
        local = [s for s in specs if s.location and local_path(s.location) in self._copies]
        load_lists(local, settings)

    def _add_geo(self, location: str) -> str:
        if (file := local_path(location)) is None:
            return location
        log.warning("%s is shipped as a copy and will not reload; keep it on HDFS for that", file)
        return self._copy(file)

    def _add_rules(self, file: str, content: str) -> str:
        """A copy of the rules in which each shipped list's path leads to its copy."""
        log.warning("the rules %s are shipped as a copy and will not reload", file)
        copy = self._copy(file)
        root = Value.parse(content, file).node
        for section, lists in root.value:
            if section.value in get_args(Section):
                self._redirect(lists, Path(file).parent)
        (self.scratch / copy).write_text(yaml.serialize(root), encoding="utf-8")
        return copy

    def _redirect(self, node: yaml.Node, folder: Path) -> None:
        if isinstance(node, yaml.SequenceNode):  # of merged mappings
            for item in node.value:
                self._redirect(item, folder)
        elif isinstance(node, yaml.MappingNode):
            for index, (key, value) in enumerate(node.value):
                if key.value == "path" and isinstance(value, yaml.ScalarNode):
                    if copy := self._copies.get(local_path(locate(value.value, folder)) or ""):
                        beside = "../" + copy.removeprefix(f"{BUNDLE}/files/")
                        node.value[index] = key, yaml.ScalarNode(value.tag, beside)
                else:
                    self._redirect(value, folder)

    def _copy(self, file: str) -> str:
        """Ship a file under its own name, from which a list takes its name and its format."""
        if file not in self._copies:
            if not (Path(file).is_file() and os.access(file, os.R_OK)):
                raise UsageError(f"cannot ship {file}: it is not a readable file on this machine")
            copy = f"{BUNDLE}/files/{len(self._copies)}/{Path(file).name}"
            (self.scratch / copy).parent.mkdir(parents=True)
            shutil.copyfile(file, self.scratch / copy)
            changed = Path(file).stat().st_mtime  # which is a list's age
            os.utime(self.scratch / copy, (changed, changed))
            self._copies[file] = copy
        return self._copies[file]

    def _shipped(self, location: str) -> str:
        return self._copies.get(local_path(location) or "", location)


def _own_lookup(settings: Settings) -> Path | None:
    """The lookup's module or package: beside the settings, right here, or on PYTHONPATH."""
    if ":" not in settings.lookup:
        return None
    top = re.split("[.:]", settings.lookup)[0]
    places = [str(settings.file.parent)] if settings.file else []
    places += [str(Path.cwd()), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    spec = None if top == "fraud_ip" else PathFinder.find_spec(top, places)
    if spec is None:
        log.warning("lookup=%s is not shipped, so the nodes' Python must have it", settings.lookup)
        return None
    return Path(next(iter(spec.submodule_search_locations or ()), None) or str(spec.origin))


def _variables(texts: Iterable[str]) -> dict[str, str]:
    """The environment variables that these texts name outside of comment lines."""
    written = re.sub(r"(?m)^\s*[#!].*$", "", "\n".join(texts))
    names = variables_in(written)
    return {name: os.environ[name] for name in names if name in os.environ}
