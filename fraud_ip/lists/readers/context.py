"""What every reader is told of the list that it reads, and how it marks what an entry is for."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from fraud_ip.errors import UsageError
from fraud_ip.lists.readers.headings import heading
from fraud_ip.lists.readers.meaning import Said
from fraud_ip.lists.spec import Action, Selection

Effect = Literal["listed", "exception", "left out", "bad"]
#: Of overlapping entries with one priority, the narrowest, the first or the last decides.
Order = Literal["narrowest", "first", "last"]


class MeaningError(UsageError):
    """A file is refused for what it says, not for being damaged."""


@dataclass(eq=False)
class Group:
    """Items that are treated alike. A reader may change its groups until it ends."""

    effect: Effect = "listed"
    #: For people: why these are not listed.
    reason: str = ""
    #: The block, section, chain or set, within which `priority` and `order` hold.
    scope: Hashable = None
    order: Order = "narrowest"
    #: The lowest decides.
    priority: int = 0


#: Entries of which the file says nothing more.
PLAIN = Group()


@dataclass
class Context:
    """One reading of one list."""

    source: str
    action: Action
    selection: Selection
    warnings: list[str] = field(default_factory=list)
    _groups: dict[Hashable, Group] = field(default_factory=dict)

    @cached_property
    def where(self) -> dict[str, set[str]]:
        """The wanted values in lower case, by `heading`."""
        wanted = self.selection.where
        return {heading(name): {value.casefold() for value in values} for name, values in wanted}

    def effect(self, said: Said | None) -> Effect:
        """What becomes of an entry in this list, given what the file says of it."""
        if said is None or said == self.action:
            return "listed"
        return "left out" if said == "nothing" else "exception"

    def group(
        self,
        said: Said | None,
        reason: str,
        scope: Hashable = None,
        order: Order = "narrowest",
        priority: int = 0,
    ) -> Group:
        """The one group with these properties."""
        key = (said, reason, scope, order, priority)
        if (group := self._groups.get(key)) is None:
            group = self._groups[key] = Group(self.effect(said), reason, scope, order, priority)
        return group

    def error(self, problem: str) -> MeaningError:
        return MeaningError(f"{self.source} {problem}")
