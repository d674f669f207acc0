"""The rules file over time: its newest good version, with --list and --allow applied."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fraud_ip.base import text
from fraud_ip.errors import UsageError
from fraud_ip.geo.index import GEO_SCHEMA
from fraud_ip.infra.storage import local_path
from fraud_ip.lists.feeds.files import Reloaded, Stamp, open_file
from fraud_ip.lists.spec import distinctly_named, file_specs
from fraud_ip.rules.filters import Number, Text
from fraud_ip.rules.language.parsing import Rules, parse_rules
from fraud_ip.rules.threshold import Threshold
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)

MAX_BYTES = 32 * 2**20


class RulesFile:
    """A bad first version is a UsageError. With no `rules.file`, there is no list and no rule."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._location = rules_location(settings)
        self._looked, self._reloaded = time.monotonic(), None
        if settings.rules_file:
            file = open_file(self._location, settings.spark)
            self._reloaded = Reloaded(file, self._parse, "keeping the last good rules")
        self._rules = self._reloaded.value if self._reloaded else self._with_options(Rules())

    @property
    def warning(self) -> str | None:
        """Why the file's newest version is not in force, if it is not."""
        return self._reloaded.warning.text if self._reloaded else None

    def current(self) -> Rules:
        """The newest good version."""
        if (own := self._reloaded) and time.monotonic() - self._looked >= own.file.default_refresh:
            self._looked = time.monotonic()
            if own.refresh():
                self._rules = own.value
                log.info("read %s again", self._location)
        return self._rules

    def _parse(self, data: bytes, stamp: Stamp) -> Rules:
        if len(data) > MAX_BYTES:
            raise UsageError(
                f"{self._location} is larger than the limit of {MAX_BYTES >> 20} MiB"
                " for rules; move long lists to files of their own"
            )
        rules = parse_rules(text.decode(data), self._location)
        rules = replace(rules, modified=stamp.modified)
        check_geo(self._settings, rules.thresholds, self._location)
        return self._with_options(rules)

    def _with_options(self, rules: Rules) -> Rules:
        block, allow = self._settings.block_files, self._settings.allow_files
        if not block and not allow:
            return rules
        stays = {"tag"} if block else {"tag", "block"}
        kept = [
            spec if spec.action in stays else replace(spec, action="tag")
            for spec in rules.lists
            if spec.action in stays or spec in rules.named_lists
        ]
        return replace(rules, lists=tuple(distinctly_named(kept + file_specs(block, allow))))


def check_geo(settings: Settings, thresholds: Sequence[Threshold], location: str) -> None:
    """With no geo database nobody has a country, so `not: {country: DE}` is everybody."""
    for rule in () if settings.geo_databases else thresholds:
        keys = (name for seen in rule.questions for name in (*seen.same, seen.other))
        used = [(name, False) for name in (*rule.per, rule.distinct)] + [(k, True) for k in keys]
        used += [(f.field, neg) for f, neg in rule.leaves if isinstance(f, Text | Number)]
        if geo := sorted((not neg, name) for name, neg in used if name in GEO_SCHEMA.names):
            (is_harmless, name), *_ = geo
            problem = f"threshold {rule.name} uses {name}, but geo.databases is not set"
            if not is_harmless and rule.action != "watch":
                raise UsageError(f"{location}: {problem}, so it could block anybody")
            log.warning("%s, so no request has one", problem)


def rules_location(settings: Settings) -> str:
    return settings.rules_file or "rules.file"


def local_list_files(settings: Settings) -> list[Path]:
    """The files on this machine that a job reads its lists from."""
    rules = RulesFile(settings).current()
    specs = rules.lists if settings.lookup == "memory" else rules.named_lists
    locations = (spec.location for spec in specs)
    found = (local_path(location) for location in locations if location)
    return list(dict.fromkeys(Path(path) for path in found if path))
