"""Adds forms to a rules file's text, and leaves what a person has written as it is."""

import copy
from collections.abc import Sequence
from typing import Any

import yaml

from fraud_ip.onboarding.forms import FoundForm
from fraud_ip.rules.language.forms import KINDS
from fraud_ip.rules.language.yaml_values import Value

_HEADING = "# The site's forms, and how each answers a failure. Correct them freely.\nforms:\n"


def unnamed(content: str, found: Sequence[FoundForm]) -> list[FoundForm]:
    """Those whose path and parameters no form of the file has, of whatever kind."""
    kinds = _kinds(Value.parse(content, "the rules").mapping().get("forms"))
    named = set()
    for keys in (form.mapping() for forms in kinds.values() for form in forms):
        parameters = tuple(sorted(_texts(keys.get("parameters"))))
        named |= {(path, parameters) for path in _texts(keys.get("path"))}
    return [form for form in found if form.route not in named]


def with_forms(content: str, found: Sequence[FoundForm]) -> str:
    if not found:
        return content
    content = content.removesuffix("\n") + "\n"
    section = Value.parse(content, "the rules").mapping().get("forms")
    new = {kind: [_entry(form) for form in found if form.kind == kind] for kind in KINDS}
    if section is None:
        return f"{content}\n{_HEADING}{_section(new, 2)}"
    old = _kinds(section)
    if not _is_block(section.node):
        both = {kind: [*map(_flow, old.get(kind, ())), *new[kind]] for kind in KINDS}
        return _replaced(content, section.node, "\n" + _section(both, 2).removesuffix("\n"))
    indent = section.node.start_mark.column
    for kind, value in reversed(section.mapping().items()):  # so that earlier places stay
        if not (entries := new.pop(kind)):
            continue
        start = value.node.start_mark
        if isinstance(value.node, yaml.SequenceNode) and _is_block(value.node):
            added = "".join(f"- {entry}\n{' ' * start.column}" for entry in entries)
            content = content[: start.index] + added + content[start.index :]
        else:
            lines = (f"\n{' ' * indent}  - {e}" for e in (*entries, *map(_flow, old[kind])))
            content = _replaced(content, value.node, "".join(lines))
    start = section.node.start_mark.index - indent
    return content[:start] + _section(new, indent) + content[start:]


def _kinds(section: Value | None) -> dict[str, list[Value]]:
    kinds = section.mapping() if section else {}
    return {kind: [] if value.is_empty else value.items() for kind, value in kinds.items()}


def _texts(value: Value | None) -> list[str]:
    return [item.read(str.lower) for item in value.items() if item.is_scalar] if value else []


def _entry(form: FoundForm) -> str:
    keys: dict[str, Any] = {"path": form.route.path}
    if form.route.parameters:
        keys["parameters"] = list(form.route.parameters)
    elif form.shares_its_path:
        keys["query"] = "-"
    if fails := form.fails:
        keys["fails"] = {"status": list(fails.statuses)}
        if fails.stays_on:
            keys["fails"]["stays_on"] = list(fails.stays_on)
        if fails.sizes:
            keys["fails"]["bytes_sent"] = "-".join(map(str, fails.sizes))
    text = yaml.dump(
        keys, default_flow_style=True, sort_keys=False, allow_unicode=True, width=10**6
    )
    return f"{text.strip()}  # {form.evidence}"


def _flow(form: Value) -> str:
    node = copy.copy(form.node)
    node.flow_style = True  # type: ignore[attr-defined]
    return str(yaml.serialize(node, allow_unicode=True, width=10**6)).strip()


def _section(kinds: dict[str, list[str]], indent: int) -> str:
    lines = (
        line
        for kind, entries in kinds.items()
        for line in ([f"{kind}:"] if entries else []) + [f"  - {entry}" for entry in entries]
    )
    return "".join(f"{' ' * indent}{line}\n" for line in lines)


def _is_block(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _replaced(content: str, node: yaml.Node, text: str) -> str:
    """A block's end is where the next key starts, so the space before that stays."""
    last = node
    while _is_block(last):
        last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
    return content[: node.start_mark.index].rstrip(" \n") + text + content[last.end_mark.index :]
