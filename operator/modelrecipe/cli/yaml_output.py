"""YAML that kubectl reads back as it was meant."""

import re
import sys
from typing import Any

import yaml

from modelrecipe.api.base import Json

# kubectl reads `y` and `1e5` otherwise than PyYAML, which would leave them bare.
_RISKY = re.compile(r"[yYnN]|[-+]?[\d.][\d_]*\.?[\d_]*([eE][-+]?\d+)?|0[oO][0-7]+")
_ONE_LINE = 76


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else '"' if _RISKY.fullmatch(text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.text)


class _Compact(_Dumper):
    """Puts a short map or list of plain values on one line."""

    def collection(self, data: Any) -> yaml.Node:
        is_map = isinstance(data, dict)
        node: Any = self.represent_dict(data) if is_map else self.represent_list(data)
        values = list(data.values() if is_map else data)
        is_flat = not any(isinstance(value, dict | list) or "\n" in str(value) for value in values)
        node.flow_style = is_flat and len(str(data)) <= _ONE_LINE
        return node  # type: ignore[no-any-return]


_Compact.add_representer(dict, _Compact.collection)
_Compact.add_representer(list, _Compact.collection)


def print_objects(objects: list[Json]) -> None:
    yaml.dump_all(objects, sys.stdout, _Dumper, sort_keys=False, width=10_000)


def print_for_people(obj: Json) -> None:
    yaml.dump(obj, sys.stdout, _Compact, sort_keys=False, width=10_000, allow_unicode=True)
