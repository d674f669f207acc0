"""Who is blocked or challenged, as people count them, and every reason for each.

The block list cuts spared addresses out of a network. Here the pieces are one row again.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.enforce.decisions.decider import BLOCK, CHALLENGE, LISTED, OFFENCE, Decider
from fraud_ip.enforce.export.blocked import Blocked
from fraud_ip.lists.overlay import Networks, Overlay, prefix_length
from fraud_ip.lists.spec import DEMO_LIST_NAME
from fraud_ip.rules.fields import widened
from fraud_ip.rules.in_force import SingleList

MANUAL = {"block": BLOCK, "challenge": CHALLENGE}
_REASONS = pa.schema(dict.fromkeys(("client", "basis", "name", "detail"), pa.string()))


class Stopped:
    """Those who get one action."""

    def __init__(
        self, action: str, stopped: Blocked, decider: Decider, lists: Sequence[SingleList]
    ) -> None:
        self._action, self._stopped, self._decider, self._lists = action, stopped, decider, lists
        self._manual = decider.overrides.filter(pc.equal(decider.overrides["action"], action))

    @cached_property
    def rows(self) -> pa.Table:
        """The fields of `Decision`. Those that end come first, the latest end first."""
        entries = self._stopped.entries
        entries = entries.filter(pc.equal(entries["action"], self._action))
        entries = entries.sort_by("until").combine_chunks()
        wholes = self._wholes(entries)
        rows = entries.append_column("is_partial", pc.not_equal(entries["client"], wholes))
        rows = rows.set_column(0, "client", wholes).take(pc.index_in(wholes.unique(), wholes))
        return rows.sort_by([("until", "descending"), ("client", "ascending")])

    @cached_property
    def reasons(self) -> pa.Table:
        """Each `basis`, `name` and `detail` that applies within a row's `client`."""
        found = [self.rows.select(_REASONS.names)]
        for basis, clients, names, details in self._causes():
            rows = [self.rows_of(clients), pa.repeat(basis, len(clients)), names, details]
            found.append(pa.table(rows, schema=_REASONS))
        reasons = pa.concat_tables(found)
        return reasons.filter(reasons["client"].is_valid())

    def rows_of(self, clients: pa.StringArray) -> pa.StringArray:
        """For each canonical client or network, the `client` of the row that it is in, or null."""
        names = self.rows["client"].combine_chunks()
        own = names.take(pc.index_in(clients, names))
        return pc.coalesce(own, self._networks.holding(_firsts(clients)))

    @cached_property
    def _networks(self) -> Networks:
        return Networks(self.rows["client"])

    def _wholes(self, entries: pa.Table) -> pa.StringArray:
        """For each entry, the offender or the manual action's network that it is a piece of."""
        clients = entries["client"].combine_chunks()
        firsts = _firsts(clients)
        is_wider = pc.match_substring_regex(clients, r"/([1-5]?\d|6[0-3])$")
        is_offenders = pc.and_not(pc.equal(entries["basis"], OFFENCE).combine_chunks(), is_wider)
        wholes = pc.if_else(is_offenders, widened(firsts), clients).to_pylist()
        places = np.flatnonzero(pc.equal(entries["basis"], MANUAL[self._action]))
        own, manual = entries.take(places).to_pylist(), self._manual.to_pylist()
        for given, entry in Overlay([row["client"] for row in manual]).covers(firsts.take(places)):
            target, place = manual[given]["client"], places[entry]
            is_its = manual[given]["reason"] == own[entry]["detail"]
            if is_its and prefix_length(target) < prefix_length(wholes[place]):
                wholes[place] = target
        return pa.array(wholes, pa.string())

    def _causes(self) -> Iterator[tuple[str, pa.StringArray, pa.Array, pa.Array]]:
        manual, offences = self._manual, self._decider.offences
        yield (
            MANUAL[self._action],
            manual["client"].combine_chunks(),
            manual["author"],
            manual["reason"],
        )
        offenders = _firsts(offences["client"].combine_chunks())
        offences = offences.filter(~self._decider.is_ended(offenders, offences))
        yield OFFENCE, offences["client"].combine_chunks(), offences["rule"], offences["reason"]
        clients = self.rows["client"].combine_chunks()
        clients = clients.filter(pc.invert(pc.match_substring(clients, "/")))
        for one in self._lists:
            if len(clients) and one.action == "block" and one.name != DEMO_LIST_NAME:
                verdicts = one.lookup.match(clients)
                rows = np.flatnonzero(verdicts.blocked)
                yield LISTED, clients.take(rows), *verdicts.details(rows)


def _firsts(clients: pa.StringArray) -> pa.StringArray:
    return pc.replace_substring_regex(clients, "/.*", "")
