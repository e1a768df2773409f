"""Joins an engine's own flags with `args`, and holds all against the version's catalogue."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from modelrecipe.api.findings import Finding, Path, error, error_if, field_name, warning
from modelrecipe.api.reasons import Reason
from modelrecipe.api.validation import nearest
from modelrecipe.engines.base import Engine, Flag
from modelrecipe.engines.catalogue import Option, Release, versions
from modelrecipe.resolve.pasted import pasted

MAX_SUGGESTIONS = 8

_SORTED = json.JSONEncoder(sort_keys=True)
_NUMBER = {"int": r"[-+]?\d+", "float": r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|inf"}
# Plugins add names that no catalogue can know.
_PLUGINS = {"tool_call_parser": "tool_parser_plugin", "reasoning_parser": "reasoning_parser_plugin"}


def text_of(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # as the API server stores it
    return value if isinstance(value, str) else _SORTED.encode(value)


@dataclass
class Command:
    engine: Engine
    release: Release
    findings: list[Finding] = field(default_factory=list)
    _flags: dict[str, Flag] = field(default_factory=dict)
    _searches: int = 0

    def add(self, flags: Iterable[Flag]) -> None:
        for flag in flags:
            if flag.origin == "args":
                if finding := pasted(flag.path, flag.name, flag.value):
                    self.findings.append(finding)
                    continue
                flag = replace(flag, name=self.release.spelling(flag.name))
            self._place(flag)

    @property
    def values(self) -> dict[str, Any]:
        """What the engine's parser will hold, by `dest`."""
        return {
            dest: not self.release.negates(flag.name) if flag.value is True else flag.value
            for dest, flag in self._flags.items()
            if flag.value is not False
        }

    def flags(self) -> list[Flag]:
        used = (
            flag for flag in self._flags.values() if flag.value is not False or "." in flag.name
        )
        # Sorted, since the API server keeps no order in a map.
        return sorted(used, key=lambda flag: flag.name if flag.origin == "args" else "")

    def arguments(self) -> list[str]:
        return [word for flag in self.flags() for word in self.words(flag)]

    def check(self) -> list[Finding]:
        used = (flag for flag in self._flags.values() if flag.value is not False)
        return self.findings + [finding for flag in used for finding in self._check(flag)]

    def _place(self, flag: Flag) -> None:
        option = self.release.option(flag.name)
        dest = self.release.dest(flag.name)
        if flag.origin == "args" and option:
            for name, owner in self.engine.reserved.items():
                if getattr(self.release.option(name), "dest", None) == option.dest:
                    message = f"{flag.name} is set from {owner}"
                    self.findings.append(
                        error(Reason.FLAG_CONFLICT, flag.path, message, f"Use {owner}")
                    )
                    return
            if option.repeats and dest in self._flags and self._flags[dest].origin != "args":
                dest += " again"
        earlier = self._flags.get(dest)
        if earlier is None:
            self._warn_of_false(flag)
        elif flag.origin == "derived" and earlier.origin != "derived":
            return
        elif earlier.origin != "derived" and not _overrides(flag.path, earlier.path):
            message = f"{flag.name} is also set by {field_name(earlier.path)}"
            fix = "Keep only one of the two" if earlier.origin != "operator" else "Remove it"
            self.findings.append(error(Reason.FLAG_CONFLICT, flag.path, message, fix))
            return
        self._flags[dest] = flag

    def _warn_of_false(self, flag: Flag) -> None:
        negated = f"no-{flag.name[2:]}"
        if flag.origin == "args" and flag.value is False and self.release.option(f"--{negated}"):
            message = f"false only leaves {flag.name} out, and the engine's default may be on"
            fix = f"To turn it off, write `{negated}: true`"
            self.findings.append(warning(Reason.AMBIGUOUS_VALUE, flag.path, message, fix))

    def words(self, flag: Flag) -> list[str]:
        name, value, option = flag.name, flag.value, self.release.option(flag.name)
        if "." in name:
            return [f"{name}={text_of(value)}"]  # a key inside a JSON flag, where false is a value
        if isinstance(value, bool):
            return [name] if value else []
        if isinstance(value, list) and option and option.repeats:
            return [word for item in value for word in (name, text_of(item))]
        if isinstance(value, list) and (option is None or option.nargs):
            return [name, *map(text_of, value)]
        text = text_of(value)
        return [f"{name}={text}"] if text.startswith("-") else [name, text]

    def _check(self, flag: Flag) -> Iterator[Finding]:
        option, sure = self.release.option(flag.name), self.release.catalogued
        if option is None or option.removed:
            yield self._unknown(flag, option)
        elif "." in flag.name:
            return
        elif problem := _misuse(flag.value, option):
            yield error_if(
                sure, Reason.INVALID_VALUE, flag.path, f"{flag.name} {problem[0]}", problem[1]
            )
        elif option.choices and not isinstance(flag.value, bool):
            given = flag.value if isinstance(flag.value, list) else [flag.value]
            sure = sure and _PLUGINS.get(option.dest) not in self._flags
            unknown = {text_of(item) for item in given} - set(option.choices)
            for text in sorted(unknown)[:MAX_SUGGESTIONS]:
                match = nearest(text, option.choices)
                fix = (
                    f"Did you mean {match}" if match else f"Use one of {', '.join(option.choices)}"
                )
                message = f"{self.release} has no value {text!r} for {flag.name}"
                yield error_if(sure, Reason.INVALID_VALUE, flag.path, message, fix)

    def _unknown(self, flag: Flag, option: Option | None) -> Finding:
        sure, name = self.release.catalogued, flag.name.partition(".")[0]
        if option and option.removed:
            message = f"{self.release} has removed {name}"
            return error_if(
                sure, Reason.REMOVED_FLAG, flag.path, message, option.removed.rstrip(".")
            )
        having = self.release.versions_with(name)
        # Searching is slow, and one recipe must not hold up the others.
        self._searches += 1
        match = self.release.replacement(name) if self._searches <= MAX_SUGGESTIONS else None
        fix = "Remove it, or set engineVersion to one of those" if having else "Remove it"
        fix = f"Did you mean {match}" if match else fix
        if re.search(r"[\s=]", name):
            fix = "Write the flag as the key, and its value after the colon"
        message = f"{self.release} has no flag {name}"
        if not sure:
            message = f"{name} is not in the closest catalogue, that of {self.release.closest}"
        known = versions(self.engine.name)
        was_removed = having and known.index(having[-1]) < known.index(self.release.closest)
        message += f" (it is in {', '.join(having)})" if having else ""
        code = Reason.REMOVED_FLAG if was_removed else Reason.UNKNOWN_FLAG
        return error_if(sure, code, flag.path, message, fix)


def _overrides(later: Path, earlier: Path) -> bool:
    """A target's `args` win over the spec's."""
    return later[:2] == ("spec", "targets") and earlier[:2] == ("spec", "args")


def _misuse(value: Any, option: Option) -> tuple[str, str] | None:
    if option.nargs == 0:
        return None if isinstance(value, bool) else ("is a switch", "Write true or false, unquoted")
    if value is True:
        optional = option.nargs in ("?", "*")
        return None if optional else ("needs a value", "Give one; quote it if it is true or on")
    items = value if isinstance(value, list) else [value]
    if isinstance(value, list) and (option.nargs or option.repeats):
        if not items or any(re.match(r"-\D", text_of(item)) for item in items):
            return "needs values that do not look like flags", "Give each flag its own key"
    elif isinstance(value, list) and (option.type or option.choices):
        return "takes one value", "Remove the list"
    if option.type and not all(re.fullmatch(_NUMBER[option.type], text_of(i)) for i in items):
        kind = "a whole number" if option.type == "int" else "a number"
        return f"cannot take {text_of(value)[:80]!r}", f"Give {kind}"
    return None
