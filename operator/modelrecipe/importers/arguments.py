"""An argument list as flags with values, read by the engine's own catalogue."""

import json
import re
from typing import Any

from modelrecipe.api import yaml_reader
from modelrecipe.api.base import Json
from modelrecipe.engines.catalogue import Release
from modelrecipe.importers.launch import UNSET, Launch, Refusal

_FLAG = re.compile(r"--?[A-Za-z][\w.-]*(=|$)")
JOINING_FLAGS = ("node_rank", "master_addr", "master_port", "dist_init_addr", "headless")
_NEVER_COPIED = ("api_key", "admin_api_key", "hf_token", *JOINING_FLAGS)


def scalar(text: str) -> Any:
    """As a person would write it in YAML, where that loses nothing."""
    if re.fullmatch(r"-?(0|[1-9]\d{0,14})", text):
        return int(text)
    return float(text) if re.fullmatch(r"0\.\d{1,10}", text) else text


class Arguments:
    """The last of a repeated flag wins, as in both parsers."""

    def __init__(self, release: Release, words: list[str], line: int) -> None:
        self._release, self._line = release, line
        self._flags: dict[str, tuple[str, Any]] = {}
        self.strays: list[str] = []
        groups: list[list[str]] = [[]]
        for word in words:
            if re.fullmatch(r"-O\d", word):  # vLLM's short form
                groups.append(["--optimization-level", word[2:]])
            elif _FLAG.match(word):
                groups.append(word.split("=", 1))
            else:
                groups[-1].append(word)
        self.strays += groups[0]
        for key, *values in groups[1:]:
            self._add(release.spelling(key), values)

    def _add(self, name: str, texts: list[str]) -> None:
        option = self._release.option(name)
        dest = self._release.dest(name)
        for text in texts:
            self._inspect(name, dest, text)
        takes = option.nargs if option and "." not in name else "*"
        if takes is None and not texts:
            raise Refusal("damaged", self._line, f"{name} has no value; the text looks cut off")
        if takes == 0 or (takes is None and dest != "served_model_name"):
            count = 0 if takes == 0 else 1
            texts, self.strays = texts[:count], self.strays + texts[count:]
        values = [self._value(name, text) for text in texts]
        if option and option.repeats and dest in self._flags:
            values = [*listed(self._flags[dest][1]), *values]
        self._flags.pop(dest, None)
        self._flags[dest] = name, values if len(values) > 1 else values[0] if values else True

    def _inspect(self, name: str, dest: str, text: str) -> None:
        if UNSET in text and dest not in _NEVER_COPIED:
            raise from_the_shell(self._line, name, text)
        if text == "..." or text.endswith("\u2026"):
            raise Refusal("damaged", self._line, f"the text after {name} is cut off")

    def _value(self, name: str, text: str) -> Any:
        if not re.match(r'\{\s*["\'}]|\{\s*\w+\s*:|\[\s*[{"\d]', text) or name == "--chat-template":
            return scalar(text)
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise Refusal("damaged", self._line, f"the value of {name} is not valid JSON") from None

    def take(self, *dests: str) -> Any:
        """Removes them all, and gives the value of the first that was there."""
        found = [self._flags.pop(dest) for dest in dests if dest in self._flags]
        return self._meaning(*found[0]) if found else None

    def peek(self, dest: str) -> Any:
        return self._meaning(*self._flags[dest]) if dest in self._flags else None

    def _meaning(self, name: str, value: Any) -> Any:
        return not self._release.negates(name) if value is True else value

    def take_keys(self, dest: str) -> Json:
        """A JSON flag, with what dotted flags add to it."""
        whole = self.take(dest)
        keys = dict(whole) if isinstance(whole, dict) else {}
        for dotted in [d for d in self._flags if d.startswith(f"{dest}.")]:
            value = self.take(dotted)
            keys[dotted.partition(".")[2]] = {"true": True, "false": False}.get(
                str(value).lower(), value
            )
        return keys

    def replace(self, dest: str, value: Any) -> None:
        self._flags[dest] = self._flags[dest][0], value

    def drop_equal(self, other: "Arguments") -> None:
        for dest in [dest for dest in self._flags if self.peek(dest) == other.peek(dest)]:
            del self._flags[dest]

    def dests(self) -> list[str]:
        return list(self._flags)

    def as_args(self) -> Json:
        return {name.lstrip("-"): value for name, value in self._flags.values()}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def from_the_shell(line: int, place: str, text: str) -> Refusal:
    name = text.split(UNSET)[1]
    source = f"the shell's ${name}" if name else "a shell command"
    return Refusal("shell", line, f"{place} comes from {source}; write the value in its place")


def with_config_file(launch: Launch) -> list[str]:
    """The words, with a --config file's settings in front, where the command line beats them."""
    words = [
        part
        for w in launch.words
        for part in (w.split("=", 1) if w.startswith("--config=") else [w])
    ]
    if "--config" not in words[:-1]:
        return launch.words
    at = words.index("--config")
    text = launch.file_at(words[at + 1])
    if not isinstance(text, str):
        message = "the settings are in a --config file that is not part of the input"
        raise Refusal("host-path", launch.line, message)
    settings = []
    for key, value in next(yaml_reader.read(text.encode())).data.items():
        if value is not False and value is not None:
            items = [] if value is True else listed(value)
            settings += [
                f"--{key}",
                *(json.dumps(v) if isinstance(v, dict) else str(v) for v in items),
            ]
    rest = words[:at] + words[at + 2 :]
    first_flag = next((n for n, word in enumerate(rest) if word.startswith("-")), len(rest))
    return [*rest[:first_flag], *settings, *rest[first_flag:]]
