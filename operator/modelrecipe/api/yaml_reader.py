"""Reads YAML as kubectl does, with a line for each value and limits against hostile files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from modelrecipe.api.findings import Path

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 100_000
"""In one document, with aliases expanded and each 32 characters counted as a value."""

_WORDS: dict[str, Any] = {
    spelling: value
    for value, words in {True: "y yes on true", False: "n no off false", None: "null ~"}.items()
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(
    r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0[oO][0-7]{1,22}|0|[1-9]\d{0,18})"
)
_OCTAL = re.compile(r"[-+]?0[0-7]{1,22}")
_FLOAT = re.compile(r"[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d{1,2})?")


class YamlError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass
class Document:
    data: Any = None
    lines: dict[Path, int] = field(default_factory=dict)
    changed: dict[Path, str] = field(default_factory=dict)
    """Unquoted texts that YAML reads as something that is spelt otherwise."""
    repeated: list[Path] = field(default_factory=list)
    size: int = 0
    anchors: dict[str, tuple[Any, int, int]] = field(default_factory=dict)
    depth: int = 0
    whole_floats: bool = True

    def line(self, path: Path) -> int:
        """Of the value, or of the nearest thing around it."""
        return next(
            self.lines[path[:n]] for n in range(len(path), -1, -1) if path[:n] in self.lines
        )


def plain(text: str) -> Any:
    """An unquoted value."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > 70:
        return text
    digits = text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits):
        return float(digits)
    return text


def _value(events: Iterator[Any], event: Any, path: Path, document: Document) -> Any:
    line, before = event.start_mark.line + 1, document.size
    document.lines.setdefault(path, line)
    outer_depth, document.depth = document.depth, len(path)
    value: Any
    if isinstance(event, yaml.AliasEvent):
        if event.anchor not in document.anchors:
            raise YamlError(line, f"*{event.anchor} refers to no earlier anchor")
        value, size, depth = document.anchors[event.anchor]
        document.size += size
        document.depth += depth
    else:
        document.size += 1 + len(getattr(event, "value", "")) // 32
    if document.depth > MAX_DEPTH:
        raise YamlError(line, f"values are nested more than {MAX_DEPTH} deep")
    if document.size > MAX_VALUES:
        raise YamlError(line, f"the document, aliases expanded, holds over {MAX_VALUES} values")
    if isinstance(event, yaml.ScalarEvent):
        value = plain(event.value) if event.implicit[0] else event.value
        if document.whole_floats and isinstance(value, float) and value.is_integer():
            value = int(value)
        if str(value).lower() != event.value.lower():
            document.changed[path] = event.value
    elif isinstance(event, yaml.SequenceStartEvent):
        value = []
        while not isinstance(item := next(events), yaml.SequenceEndEvent):
            value.append(_value(events, item, (*path, len(value)), document))
    elif isinstance(event, yaml.MappingStartEvent):
        value = _mapping(events, path, document)
    if event.anchor and not isinstance(event, yaml.AliasEvent):
        document.anchors[event.anchor] = value, document.size - before, document.depth - len(path)
    document.depth = max(outer_depth, document.depth)
    return value


def _mapping(events: Iterator[Any], path: Path, document: Document) -> dict[str, Any]:
    own: dict[str, Any] = {}
    inherited: dict[str, Any] = {}
    while not isinstance(key := next(events), yaml.MappingEndEvent):
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarEvent):
            raise YamlError(line, "a key is not plain text; quote a value that starts with a brace")
        place = (*path, key.value)
        document.lines[place] = line
        value = _value(events, next(events), place, document)
        if key.value == "<<" and key.implicit[0]:
            for base in value if isinstance(value, list) else [value]:
                if not isinstance(base, dict):
                    raise YamlError(line, "<< merges only maps")
                inherited = base | inherited
            continue
        if key.value in own:
            document.repeated.append(place)
        own[key.value] = value
    return inherited | own


def read(content: bytes, *, whole_floats: bool = True) -> Iterator[Document]:
    """kubectl turns 12.0 into 12. Without `whole_floats` it stays, as for Python's tools."""
    if len(content) > MAX_BYTES:
        raise YamlError(1, f"the file is larger than {MAX_BYTES // 2**20} MiB")
    events = yaml.parse(content, yaml.CSafeLoader)
    try:
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                document = Document(whole_floats=whole_floats)
                document.data = _value(events, next(events), (), document)
                yield document
    except yaml.MarkedYAMLError as invalid:
        line = invalid.problem_mark.line + 1 if invalid.problem_mark else 1
        raise YamlError(line, " ".join(filter(None, (invalid.context, invalid.problem)))) from None
    except yaml.reader.ReaderError as invalid:
        line = content[: invalid.position].count(b"\n") + 1
        raise YamlError(line, f"the file is not UTF-8 text ({invalid.reason})") from None
