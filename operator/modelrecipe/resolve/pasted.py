"""Finds what web pages and word processors make of dashes, quotes and spaces."""

import re
import unicodedata
from typing import Any

from modelrecipe.api.findings import Finding, Path, error
from modelrecipe.api.reasons import Reason

_DASHES = "\u2010-\u2015\u2212"
_QUOTES = "\u2018\u2019\u201c\u201d"
_SPACES = "\u00a0\u200b\u202f\ufeff"
_PASTED = re.compile(f"[{_DASHES}{_QUOTES}{_SPACES}]")


def _suspect(value: Any) -> str | None:
    if isinstance(value, dict):
        return _suspect([*value, *value.values()])
    if isinstance(value, list):
        return next(filter(None, map(_suspect, value)), None)
    if not isinstance(value, str) or not (match := _PASTED.search(value)):
        return None
    # Prose, such as a prompt, may hold these rightly.
    is_prose = " " in value.strip() and not re.match(f"[{{\\[{_QUOTES}{_DASHES}]", value)
    return None if is_prose else match[0]


def pasted(path: Path, *values: Any) -> Finding | None:
    if (character := _suspect(list(values))) is None:
        return None
    return error(
        Reason.PASTED_CHARACTERS,
        path,
        f"holds U+{ord(character):04X} ({unicodedata.name(character).lower()}) from a paste",
        "Type plain dashes, quotes and spaces",
    )
