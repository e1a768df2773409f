"""Recipe files and installation settings, as the commands read them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from modelrecipe.api import names, yaml_reader
from modelrecipe.api.base import API_VERSION, BENCHMARK_KIND, GROUP, KIND, Json, Model
from modelrecipe.api.findings import Finding, Path, error, warning
from modelrecipe.api.installation import Installation
from modelrecipe.api.reasons import Reason
from modelrecipe.api.recipe import Spec
from modelrecipe.api.validation import validate
from modelrecipe.api.yaml_reader import Document, YamlError
from modelrecipe.cli.files import content_of
from modelrecipe.cli.output import Fault
from modelrecipe.resolve.candidates import Recipe
from modelrecipe.resolve.pasted import pasted

_TOP_LEVEL = ("apiVersion", "kind", "metadata", "spec", "status")
_UNTYPED = ("args", "env", "options")


@dataclass
class Written:
    """One resource in a file, or the file's own error. Only a valid ModelRecipe has `recipe`."""

    file: str
    document: Document
    recipe: Recipe | None = None
    findings: list[Finding] = field(default_factory=list)
    root: Path = ()

    def line(self, finding: Finding) -> int:
        return self.document.line(self.root + finding.path)


def read_recipes(file: str) -> list[Written]:
    content = content_of(file, yaml_reader.MAX_BYTES)
    found: list[Written] = []
    try:
        for document in yaml_reader.read(content):
            found += _recipes(file, document)
    except YamlError as invalid:
        lines = content.splitlines()
        has_tab = b"\t" in b"".join(lines[invalid.line - 1 : invalid.line])
        fix = "Indent with spaces, not tabs" if has_tab else "Correct the YAML"
        finding = error(Reason.INVALID_YAML, (), str(invalid), fix)
        found.append(Written(file, Document(lines={(): invalid.line}), findings=[finding]))
    if KIND.encode() in content and not (found and all(w.recipe or not w.findings for w in found)):
        found += _pasted_spaces(file, content)
    return found


def _pasted_spaces(file: str, content: bytes) -> list[Written]:
    """They look like indentation, and make errors that point everywhere else."""
    match = re.search("\u00a0".encode(), content)
    finding = pasted((), "\u00a0")
    if not (match and finding):
        return []
    line = content[: match.start()].count(b"\n") + 1
    return [Written(file, Document(lines={(): line}), findings=[finding])]


def _recipes(file: str, document: Document) -> Iterator[Written]:
    data = document.data
    objects: list[tuple[Path, Any]] = [((), data)]
    if (
        isinstance(data, dict)
        and data.get("kind") == "List"
        and isinstance(data.get("items"), list)
    ):
        objects = [(("items", index), item) for index, item in enumerate(data["items"])]
    for root, obj in objects:
        if not isinstance(obj, dict):
            continue
        if KIND.lower() in str(obj.get("kind")).lower() or GROUP in str(obj.get("apiVersion")):
            yield _recipe(Written(file, document, root=root), obj)


def _recipe(written: Written, obj: Json) -> Written:
    findings, root = written.findings, written.root
    kind = BENCHMARK_KIND if "bench" in str(obj.get("kind")).lower() else KIND
    for key, expected in (("apiVersion", API_VERSION), ("kind", kind)):
        if obj.get(key) != expected:
            message = f"{obj.get(key)!a} is not known"
            findings.append(error(Reason.INVALID_FIELD, (key,), message, f"Write {expected}"))
    for key in (key for key in obj if key not in _TOP_LEVEL):
        findings.append(
            error(Reason.UNKNOWN_FIELD, (key,), "no such field", "Indent it below spec")
        )
    metadata = obj["metadata"] if isinstance(obj.get("metadata"), dict) else {}
    name, namespace = metadata.get("name"), metadata.get("namespace")
    if not names.is_valid(name):
        fix = "Use lower-case letters, digits, dashes and dots"
        findings.append(error(Reason.INVALID_FIELD, ("metadata", "name"), names.NAME_RULE, fix))
    for path in (p[len(root) :] for p in written.document.repeated if p[: len(root)] == root):
        findings.append(error(Reason.INVALID_YAML, path, "this key stands twice", "Keep one"))
    spec = validate(_spec_of(kind), _without_nulls(obj.get("spec")), ("spec",))
    if isinstance(spec, list):
        findings += spec
    elif isinstance(spec, Spec) and not findings:
        written.recipe = Recipe(str(name), str(namespace) if namespace else None, spec)
        findings += _surprises(written.document, root)
    return written


def _spec_of(kind: str) -> type[Model]:
    if kind == KIND:
        return Spec
    from modelrecipe.api.benchmark import BenchmarkSpec  # most files hold none

    return BenchmarkSpec


def _without_nulls(value: Any, key: str = "") -> Any:
    """As the API server stores it."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {k: v for k, v in value.items() if v is not None}
    return kept if key in _UNTYPED else {k: _without_nulls(v, k) for k, v in kept.items()}


def _surprises(document: Document, root: Path) -> Iterator[Finding]:
    """Values without a type of their own, that YAML changes on their way to the engine."""
    for path, text in document.changed.items():
        if path[: len(root)] != root or len(path) < 2 or path[-2] not in _UNTYPED:
            continue
        value = document.data
        for part in path:
            value = value.get(part) if isinstance(value, dict) else value[part]
        if path[-2] == "env" or value is None or isinstance(value, bool) or re.match(r"0\d", text):
            read = "no value, so the key is dropped" if value is None else json.dumps(value)
            message = f"YAML reads {text or 'this'} as {read}"
            fix = "Write true for a switch, or quote the text"
            yield warning(Reason.AMBIGUOUS_VALUE, path[len(root) :], message, fix)


def read_installation(file: str | None) -> Installation:
    if file is None:
        return Installation()
    try:
        document = next(
            yaml_reader.read(content_of(file, yaml_reader.MAX_BYTES)), Document(lines={(): 1})
        )
    except YamlError as invalid:
        raise Fault(f"{file}:{invalid.line}: {invalid}") from None
    settings = validate(Installation, _without_nulls(document.data or {}), ())
    if isinstance(settings, Installation):
        return settings
    plain = (
        f if f.code == Reason.UNKNOWN_FIELD else replace(f, fix="Correct it") for f in settings
    )
    raise Fault("\n".join(f"{file}:{document.line(f.path)}: {f}" for f in plain))
