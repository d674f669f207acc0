"""The two ways for a program to get a lookup."""

from collections.abc import Sequence

from fraud_ip.lists.loading import load_lists
from fraud_ip.lists.spec import ListSpec, distinctly_named, file_specs
from fraud_ip.lookup.interface import Lookup
from fraud_ip.lookup.memory import MemoryLookup
from fraud_ip.settings import Settings


def open_lookup(settings: Settings) -> Lookup:
    """The lookup of the `lookup` key, with its lists loaded. Call this on the driver."""
    from fraud_ip.rules import in_force  # the one import that points up, for a released name

    return in_force.open_lookup(settings)


def lookup_of(
    settings: Settings,
    block_files: Sequence[str] = (),
    entries: Sequence[str] = (),
    allow_files: Sequence[str] = (),
) -> Lookup:
    """A memory lookup of just these lists, whatever the rules say. The `entries` are blocked."""
    specs = file_specs(block_files, allow_files)
    if entries:
        specs.append(ListSpec("entries", "block", entries=tuple(entries)))
    return MemoryLookup(load_lists(distinctly_named(specs), settings))
