"""Turns a resource's data into a model, or into findings that name the fields."""

import difflib
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from modelrecipe.api.base import Model
from modelrecipe.api.findings import Finding, Path, error
from modelrecipe.api.reasons import Reason
from modelrecipe.api.schema import structural_schema

M = TypeVar("M", bound=Model)

_EXAMPLES = {
    "model": "a Hub repository as ORG/NAME, with no address before it, or pvc://CLAIM/PATH",
    "engineVersion": "a full version such as 0.27.1",
    "placementTimeout": "a time such as 15m",
    "startupTimeout": "a time such as 2h or 1h30m",
    "file": "pvc://CLAIM/PATH",
}


def nearest(word: str, known: Iterable[str]) -> str | None:
    by_folded = {choice.lower(): choice for choice in known}
    matches = difflib.get_close_matches(word.lower()[:100], by_folded, n=1, cutoff=0.6)
    return by_folded[matches[0]] if matches else None


def validate(model: type[M], data: Any, root: Path) -> M | list[Finding]:
    try:
        return model.model_validate(data)
    except ValidationError as invalid:
        schema = structural_schema(model)
        findings = [_finding(problem, schema, root) for problem in invalid.errors()[:100]]
        return list({finding.path: finding for finding in findings}.values())


def _finding(problem: ErrorDetails, schema: Any, root: Path) -> Finding:
    path: Path = ()
    siblings: list[str] = []
    for part in problem["loc"]:
        siblings = list(schema.get("properties", ()))
        below = schema.get("items") or schema.get("additionalProperties")
        if not (siblings or below):
            break  # the rest names a member of a union
        path += (part,)
        schema = below or schema["properties"].get(part, {})
    kind, given = problem["type"], problem["input"]
    if kind == "extra_forbidden":
        match = nearest(str(path[-1]), siblings)
        fix = f"Did you mean {match}" if match else f"Use one of {', '.join(siblings)}"
        return error(Reason.UNKNOWN_FIELD, root + path, "no such field", fix)
    message = problem["msg"].removeprefix("Value error, ")
    fix = "See docs/fields.md, or `kubectl explain`"
    if kind == "string_type" and isinstance(given, int | float):
        message, fix = f"YAML reads this as {given!r}, not as text", "Put it in quotes"
    elif kind == "string_pattern_mismatch":
        message = f"{given[:100]!a} is not valid here"
        fix = f"Give {_EXAMPLES.get(str(path[-1])) or 'text that matches ' + _pattern(problem)}"
    elif kind == "model_type":
        message = "expected a map of fields"
    return error(Reason.INVALID_FIELD, root + path, message[0].lower() + message[1:], fix)


def _pattern(problem: ErrorDetails) -> str:
    return str(problem["ctx"]["pattern"])
