"""Rules that ship with the product. Each pack is a YAML file here, in the rules file's language.

A pack has default `paths` and `forms`, named `filters`, and `thresholds`. Each of those says what
it `catches` and is `fooled_by`, and has sample lines on which it `fires` and stays `quiet`. The
samples are its tests, and docs/rules.md has the sentences.
"""

import functools
from importlib import resources
from typing import NamedTuple, cast

import yaml

from fraud_ip.base import quick_yaml
from fraud_ip.rules.language.threshold_keys import THRESHOLD_KEYS
from fraud_ip.rules.language.yaml_values import Value

PACKS = ("web", "events")
_NOTES = ("catches", "fooled_by", "fires", "quiet")


class Pack(NamedTuple):
    paths: dict[str, Value]
    filters: dict[str, Value]
    forms: dict[str, Value]
    #: By their full names, such as `web.login`: where each is, and its keys.
    thresholds: dict[str, tuple[Value, dict[str, Value]]]


@functools.cache
def load_pack(name: str) -> Pack:
    content = (resources.files(__name__) / f"{name}.yaml").read_text("utf-8")
    root = Value(cast(yaml.Node, yaml.compose(content, quick_yaml.LOADER)), f"the {name} pack")
    sections = root.mapping(("paths", "filters", "forms", "thresholds"))
    thresholds = {
        f"{name}.{rule}": (value, value.mapping((*THRESHOLD_KEYS, *_NOTES)))
        for rule, value in sections["thresholds"].mapping().items()
    }
    paths, filters, forms = (
        sections[name].mapping() if name in sections else {}
        for name in ("paths", "filters", "forms")
    )
    return Pack(paths, filters, forms, thresholds)
