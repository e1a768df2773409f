"""The flags that each engine version accepts, as `make catalogue` read them from its parser."""

import json
import re
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from importlib.resources import files

from modelrecipe.api.validation import nearest

Version = tuple[int, ...]

_FOLDER = files(__package__) / "catalogues"


@dataclass(frozen=True)
class Option:
    dest: str
    nargs: int | str | None = None
    type: str | None = None
    choices: list[str] = field(default_factory=list)
    repeats: bool = False
    removed: str | None = None
    server: bool = False
    """Of vLLM's API server, not of its engine."""


@lru_cache(maxsize=256)
def parse_version(text: str) -> Version:
    return tuple(int(part) for part in re.findall(r"\d+", text)[:3])


@cache
def versions(engine: str) -> list[str]:
    """Oldest first."""
    stems = (entry.name.removesuffix(".json").partition("-") for entry in _FOLDER.iterdir())
    return sorted((version for name, _, version in stems if name == engine), key=parse_version)


@cache
def options(engine: str, version: str) -> dict[str, Option]:
    rows = json.loads((_FOLDER / f"{engine}-{version}.json").read_bytes())
    return {spelling: Option(**row) for spelling, row in rows.items()}


@dataclass(frozen=True)
class Release:
    """An engine version, and the catalogue that comes closest to it."""

    engine: str
    version: str | None

    @cached_property
    def catalogued(self) -> bool:
        return self.version in versions(self.engine)

    @cached_property
    def closest(self) -> str:
        known = versions(self.engine)
        return next((v for v in reversed(known) if not self.before(*parse_version(v))), known[0])

    @cached_property
    def options(self) -> dict[str, Option]:
        return options(self.engine, self.closest)

    def before(self, *version: int) -> bool:
        """An unknown version counts as the newest."""
        return self.version is not None and parse_version(self.version) < version

    def option(self, name: str) -> Option | None:
        """Also for a dotted key inside a JSON flag."""
        return self.options.get(name.partition(".")[0])

    def dest(self, name: str) -> str:
        """The same for every spelling of a flag."""
        head, dot, keys = name.partition(".")
        return (self.options[head].dest if head in self.options else head) + dot + keys

    def negates(self, name: str) -> bool:
        is_negative = name in self.options and name.startswith(("--no-", "--disable-"))
        return is_negative and self.options[name].dest != name[2:].replace("-", "_")

    def versions_with(self, name: str) -> list[str]:
        return [
            version for version in versions(self.engine) if name in options(self.engine, version)
        ]

    @lru_cache(maxsize=4096)  # noqa: B019 (equal releases share their entries)
    def spelling(self, key: str) -> str:
        """The flag as the parser would understand it: short forms, underscores, prefixes."""
        head, dot, keys = key.strip().lstrip("-").partition(".")
        head, known = head.replace("_", "-"), self.options
        forms = (f"--{head}", f"-{head}", *([f"--{head}-size"] if len(head) == 2 else []))
        name = next((form for form in forms if form in known), None)
        if name is None and self.catalogued and not self.versions_with(f"--{head}"):
            longer = {known[n].dest: n for n in known if n.startswith(f"--{head}")}
            name = longer.popitem()[1] if len(longer) == 1 else None
        return (name or f"--{head}") + dot + keys

    @lru_cache(maxsize=4096)  # noqa: B019
    def replacement(self, name: str) -> str | None:
        """For a flag that this version lacks: its name here, or the nearest to a misspelling."""
        live = {n.lstrip("-"): option for n, option in self.options.items() if not option.removed}
        having = self.versions_with(name)
        dest = options(self.engine, having[-1])[name].dest if having else None
        renamed = (spelling for spelling, option in live.items() if option.dest == dest)
        return next(renamed, None) if having else nearest(name.lstrip("-"), live)

    def __str__(self) -> str:
        return f"{self.engine} {self.version or 'of unknown version'}"
