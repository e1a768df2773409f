"""Tells the formats apart by content."""

import textwrap

from modelrecipe.api import yaml_reader
from modelrecipe.api.base import KIND, Json
from modelrecipe.api.yaml_reader import Document, YamlError
from modelrecipe.importers import command, flattened, launcher, manifests, paste, vllm_recipes
from modelrecipe.importers.launch import Choices, Launch, Refusal, several
from modelrecipe.importers.recipe import worker_of

# What reading a file of the wrong shape raises.
_MISSHAPEN = (
    RecursionError,
    AttributeError,
    IndexError,
    KeyError,
    StopIteration,
    TypeError,
    ValueError,
    YamlError,
)


def read(content: bytes, choices: Choices) -> list[tuple[Launch, Json]]:
    """Each launch in the input, with its worker settings."""
    notes: list[str] = []
    text = paste.clean(content, notes)
    try:
        launches = _structured(text, choices) or _pasted(text, choices, notes)
        launches[0].notes[:0] = notes
        return [(launch, worker_of(launch, choices)) for launch in launches]
    except _MISSHAPEN as failure:
        what = (
            f"{failure} is missing"
            if isinstance(failure, KeyError)
            else "a value has the wrong form"
        )
        raise Refusal("damaged", 1, f"the input does not follow its format: {what}") from failure


def _documents(text: str) -> list[Document] | YamlError:
    try:
        return list(yaml_reader.read(textwrap.dedent(text).encode(), whole_floats=False))
    except YamlError as invalid:
        return invalid


def _structured(text: str, choices: Choices) -> list[Launch] | None:
    """Only what is intact YAML of a known format."""
    documents = _documents(text)
    if isinstance(documents, YamlError):
        return None
    if ours := next(
        (d for d in documents if manifests.matches(d.data) and d.data["kind"] == KIND), None
    ):
        raise Refusal("unknown", ours.line(()), "this is a ModelRecipe already")
    if any(manifests.matches(document.data) for document in documents):
        return manifests.read(documents)
    found = [d for d in documents if vllm_recipes.matches(d.data) or launcher.matches(d.data)]
    _only_one([document.line(()) for document in found])
    for document in found:
        if vllm_recipes.matches(document.data):
            return vllm_recipes.read(document, choices)
        if flattened.is_intact(document.data) and not any(
            len(path) == 1 for path in document.repeated
        ):
            return launcher.read(document, choices)
    return None


def _only_one(lines: list[int]) -> None:
    if len(lines) > 1:
        raise several("recipes", lines)


def _is_yaml_by_its_keys(text: str) -> bool:
    return "apiVersion:" in text or "model_id:" in text


def _holds_a_recipe(text: str) -> bool:
    return bool(
        _is_yaml_by_its_keys(text) or flattened.looks_like_one(text) or command.starts(text)
    )


def _pasted(text: str, choices: Choices, notes: list[str]) -> list[Launch]:
    blocks = [
        (before, block) for before, block in paste.fenced_blocks(text) if _holds_a_recipe(block)
    ]
    _only_one([before + 1 for before, _ in blocks])
    for before, block in blocks:
        notes.append(f"Took the code block at line {before + 1}, and no text around it.")
        text = "\n" * before + block
        if launches := _structured(text, choices):
            return launches
    if _is_yaml_by_its_keys(text):
        return _among_prose(text, choices, notes)
    if flattened.looks_like_one(text):
        notes.append("Repaired: rebuilt the recipe line by line, leaving out the prose around it.")
        return launcher.read(flattened.rebuild(text), choices)
    return [command.find(text, 1, "prose", {})]


def _among_prose(text: str, choices: Choices, notes: list[str]) -> list[Launch]:
    """Deeply nested formats survive prose and curly quotes, but not the loss of indentation."""
    lines = paste.straighten(paste.repair_dashes(text, notes)).split("\n")
    kept = "\n".join("" if paste.is_prose(line) else line for line in lines)
    if launches := _structured(kept, choices):
        notes.append("Repaired: left out the prose around the YAML.")
        return launches
    problem = _documents(kept)
    line, why = (
        (problem.line, str(problem)) if isinstance(problem, YamlError) else (1, "keys are missing")
    )
    raise Refusal("damaged", line, f"the YAML is broken ({why}); copy it again from its source")
