"""Immutable maps that are changed, and compared, in a time that does not depend on their size."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, ValuesView
from functools import cached_property
from typing import TypeVar

V = TypeVar("V")


class LayeredMap(Mapping[str, V]):
    """Layers of changes, oldest first, in which None removes a key. No layer may ever change."""

    def __init__(self, layers: Iterable[Mapping[str, V | None]]) -> None:
        self.layers = tuple(layers)

    def __getitem__(self, key: str) -> V:
        for layer in reversed(self.layers):
            if key in layer:
                if (value := layer[key]) is None:
                    break
                return value
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole)

    def __len__(self) -> int:
        return len(self._whole)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mapping) and not changes(self, other)

    def __repr__(self) -> str:
        return repr(self._whole)

    def items(self) -> ItemsView[str, V]:
        return self._whole.items()

    def values(self) -> ValuesView[V]:
        return self._whole.values()

    @cached_property
    def _whole(self) -> dict[str, V]:
        return {key: value for key, value in merged(self.layers).items() if value is not None}


def updated(before: Mapping[str, V], changed: Mapping[str, V | None]) -> Mapping[str, V]:
    """A map with some keys set, or removed by None."""
    return LayeredMap([*_layers(before), changed]) if changed else before


def changes(before: Mapping[str, V], after: Mapping[str, V]) -> dict[str, V | None]:
    """What `updated` would take to make one of the other. Layers that they share are not read."""
    old, new = _layers(before), _layers(after)
    while old and new and old[0] is new[0]:
        old, new = old[1:], new[1:]
    keys = merged([*old, *new])
    return {
        key: value
        for key in keys
        if (value := after.get(key)) is not (was := before.get(key)) and value != was
    }


def merged(layers: Iterable[Mapping[str, V | None]]) -> dict[str, V | None]:
    """One layer that has the effect of several."""
    whole: dict[str, V | None] = {}
    for layer in layers:
        whole.update(layer)
    return whole


def _layers(of: Mapping[str, V]) -> tuple[Mapping[str, V | None], ...]:
    return of.layers if isinstance(of, LayeredMap) else (of,)
