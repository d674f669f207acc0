"""The decisions as of now. Routes read `current`, which is replaced whole and never changed."""

import hashlib
import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.analysis.explain import Knowledge
from fraud_ip.analysis.export.formats import BlockList, render
from fraud_ip.analysis.export.live import LiveSelection
from fraud_ip.analysis.export.selection import Criteria, Selected
from fraud_ip.base.standing_warning import StandingWarning
from fraud_ip.decisions.decider import Decider
from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.geo.watch import GeoWatch
from fraud_ip.lists.loading import LoadedList
from fraud_ip.lists.overlay import NONE, Overlay
from fraud_ip.rules.in_force import SingleList, open_in_force
from fraud_ip.rules.parsing import Rules
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Blocked:
    """The block list, with the fields of `Decision` for each of its entries."""

    listed: BlockList
    entries: pa.Table
    _files: dict[str, tuple[bytes, str]] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def of(cls, selected: Selected) -> "Blocked":
        listed, decider = selected.blocked, selected.decider
        names = pa.array([*listed.ipv4, *listed.ipv6, *listed.others], pa.string())
        is_network = pc.match_substring(names, "/")
        networks = names.filter(is_network)
        firsts = pc.replace_substring_regex(networks, "/.*", "")
        wide = decider.decide(firsts, by_block_lists=False).set_column(0, "client", networks)
        return cls(
            listed, pa.concat_tables([decider.decide(names.filter(pc.invert(is_network))), wide])
        )

    def file(self, file_format: str) -> tuple[bytes, str]:
        """What `export` would write, and its ETag."""
        if file_format not in self._files:
            data = render(self.listed, file_format).encode()
            self._files[file_format] = data, f'"{hashlib.sha256(data).hexdigest()[:32]}"'
        return self._files[file_format]

    def covering(self, clients: pa.StringArray) -> pa.StringArray:
        """For each client, the network on the list that holds it, or else itself."""
        networks, overlay = self._networks
        found = overlay.find(clients)
        return pc.coalesce(networks.take(pa.array(found, mask=found == NONE)), clients)

    def unexpired(self) -> "Blocked":
        is_over = pc.less_equal(self.entries["until"], datetime.now(timezone.utc)).fill_null(False)
        if not (over := set(self.entries["client"].filter(is_over).to_pylist())):
            return self
        kept = (
            [entry for entry in each if entry not in over] for each in vars(self.listed).values()
        )
        return Blocked(BlockList(*kept), self.entries.filter(pc.invert(is_over)))

    @cached_property
    def _networks(self) -> tuple[pa.StringArray, Overlay]:
        names = self.entries["client"].combine_chunks()
        networks = names.filter(pc.match_substring(names, "/"))
        return networks, Overlay(networks.to_pylist())


@dataclass(frozen=True)
class Current:
    known: Knowledge
    blocked: Blocked
    warnings: Sequence[str]

    @property
    def decider(self) -> Decider:
        return self.known.decider


class LiveDecisions:
    """At the start, a fault raises. Later the last decisions stay, and run out at their ends."""

    current: Current
    rules: Rules
    loaded: Sequence[LoadedList]
    rules_warning: str | None

    def __init__(self, settings: Settings, criteria: Criteria) -> None:
        self._settings = settings
        self._in_force, self._geo = open_in_force(settings), GeoWatch(settings)
        self._selection = LiveSelection(settings, criteria)
        self._lock, self._fault = threading.Lock(), StandingWarning()
        self._each_list: list[SingleList] = []
        self._lists_version: object = None
        self._had_commits = False
        self._poll()

    @property
    def fault(self) -> str | None:
        return self._fault.text

    def refresh(self) -> None:
        with self._lock:
            try:
                self._in_force.refresh()
                self._geo.refresh()
                self._poll()
                if self.fault:
                    log.info("the decisions are current again")
                self._fault.set(None)
            except (FraudIpError, OSError) as error:
                self._fault.set(f"{error}; until that is mended, the last block list only expires")
                self._selection.forget()
                self.current = replace(self.current, blocked=self.current.blocked.unexpired())

    def close(self) -> None:
        self._in_force.snapshot.lookup.close()

    def _poll(self) -> None:
        in_force, snapshot = self._in_force, self._in_force.snapshot
        self.rules, self.loaded = in_force.rules, in_force.watch.lists()
        self.rules_warning = snapshot.warning
        if not (selected := self._selection.poll(snapshot.lookup)):
            return
        ledger = self._selection.ledger
        if self._had_commits and not ledger.has_commits:
            raise UnavailableError(f"the tables in {self._settings.output_path} have gone")
        if self._lists_version != (version := (snapshot.lookup.version(), snapshot.tags)):
            self._each_list, self._lists_version = in_force.each_list(), version
        known = Knowledge(selected.decider, self._each_list, ledger.overrides, self._geo.geo.locate)
        blocked = Blocked.of(selected)
        if hasattr(self, "current") and blocked == self.current.blocked:
            blocked = self.current.blocked  # with what has been made of it
        self.current, self._had_commits = (
            Current(known, blocked, selected.warnings),
            ledger.has_commits,
        )
