"""Rebuilds a launcher recipe from a post: prose around it, and perhaps no indentation left."""

import re
from contextlib import suppress
from typing import Any

from modelrecipe.api import yaml_reader
from modelrecipe.api.yaml_reader import Document, YamlError
from modelrecipe.importers import paste
from modelrecipe.importers.launch import Refusal, several

_MAPS = ("defaults", "env")
_LISTS = ("mods", "build_args", "pre_exec", "post_exec", "post_commands")
_NOTES = ("metadata", "benchmark", "executor_config", "distribution_config", "overrides")
_SCALARS = [
    "recipe_version",
    "name",
    "description",
    "model",
    "model_revision",
    "runtime",
    "container",
    "builder",
    "command",
    "solo_only",
    "cluster_only",
    "min_nodes",
    "max_nodes",
    "mode",
    "include",
]
# Keys that authors add, and that no launcher reads.
_IGNORED = ("volumes", "patches", "variants")
_TOP_LEVEL = (*_MAPS, *_LISTS, *_NOTES, *_SCALARS)
_ENTRY = re.compile(r"(\s*)([A-Za-z_][\w.-]*):(?:\s+(.*))?")


def looks_like_one(text: str) -> bool:
    keys = {entry[2] for line in text.split("\n") if (entry := _ENTRY.fullmatch(line))}
    return "model" in keys and bool(keys & {"recipe_version", "command", "container", "defaults"})


def is_intact(data: dict[str, Any]) -> bool:
    """Flattened text can still parse: with empty sections, or with curly quotes in its values."""
    emptied = any(key in data and data[key] is None for key in _MAPS) and bool(
        data.keys() - set(_TOP_LEVEL)
    )
    values = [
        *data.values(),
        *(v for k in _MAPS if isinstance(data.get(k), dict) for v in data[k].values()),
    ]
    curly = any(isinstance(value, str) and value[:1] in ("\u2018", "\u201c") for value in values)
    return not (emptied or curly)


def _value(text: str, line: int) -> Any:
    text = paste.straighten(text)
    with suppress(YamlError, StopIteration):
        return next(yaml_reader.read(text.encode(), whole_floats=False)).data
    if text[:1] in ("'", '"'):
        raise Refusal("damaged", line, "a quote is opened and never closed")
    return text


def _block(lines: list[str], start: int, indent: int) -> int:
    """Where the text below a `|` or `>` ends, if it has kept its indentation."""
    ends = (n for n in range(start, len(lines)) if lines[n][: indent + 1].strip())
    return next(ends, len(lines))


def _flat_command(lines: list[str], start: int) -> int:
    """The first line that does not continue the command ends it."""
    is_open, end = True, start
    for number in range(start, len(lines)):
        line = paste.repair_dashes(lines[number], [])
        if line.strip() and not line.lstrip().startswith("#"):
            if not (is_open or paste.continues(line, lines[start])):
                break
            is_open, end = line.endswith("\\") or line.count("{") > line.count("}"), number + 1
    return end


def rebuild(text: str) -> Document:
    lines, document = text.split("\n"), Document(data={}, lines={(): 1})
    data, section, number = document.data, "", 0
    margin: int | None = None
    while number < len(lines):
        line, number = lines[number].rstrip(), number + 1
        entry = _ENTRY.fullmatch(line)
        if entry is None:
            if section in _LISTS and line.lstrip()[:2] in ("- ", "* "):
                item = paste.repair_dashes(line.lstrip()[1:], [])
                data[section].append(item.partition(" #")[0].strip())
            continue
        indent, key, text = len(entry[1]), entry[2], entry[3] or ""
        if key.startswith("command_") or key in _IGNORED:
            section = ""
            continue
        is_top = key in _TOP_LEVEL and (margin is None or indent <= margin)
        if is_top and key in data and key in ("recipe_version", "command"):
            raise several("recipes", [document.line((key,)), number])
        at = number
        if re.fullmatch(r"[|>][-+]?", text) or (key == "command" and is_top and not text):
            end = _block(lines, number, indent)
            if not "".join(lines[number:end]).strip() and (key == "command" or section in _MAPS):
                end = _flat_command(lines, number)
            folds = text.startswith(">")
            parts, number = (part.strip() for part in lines[number:end]), end
            value: Any = " ".join(parts) if folds else "\n".join(parts) + "\n"
        elif (is_top and key not in ("description", "name")) or (not is_top and section in _MAPS):
            value = _value(text, at)
        else:
            value = paste.straighten(text).strip("'\"")
        if is_top and key not in data:  # a second one belongs to flattened metadata
            margin, section, document.lines[key,] = indent, key, at
            empty: Any = {} if key in _MAPS else [] if key in _LISTS else key in _NOTES or None
            data[key] = value if isinstance(value, type(empty)) or key in _SCALARS else empty
        elif section in _MAPS and not (is_top and key != "model"):
            data[section].setdefault(key, value)
    return document
