"""Lifts the flags that name models: the model itself, its draft and its adapters."""

import re
from typing import Any

from modelrecipe.api.base import Json
from modelrecipe.engines import ENGINES
from modelrecipe.hub import layout
from modelrecipe.importers.arguments import Arguments, from_the_shell, listed
from modelrecipe.importers.launch import UNSET, Launch, Refusal

# Folders whose names tell the repository and commit: the Hub's cache, and ours.
_SNAPSHOT = re.compile(
    rf"/(?:models--|{layout.WEIGHTS}/)([^/]+)/(?:snapshots/)?([^/]+)(?:/(.+?))?/?$"
)
_BY_DRAFT_NAME = {"eagle3": "eagle3", "eagle": "eagle", "dflash": "dflash", "dspark": "dspark"}
_BY_DRAFT_NAME |= {"assistant": "mtp", "mtp": "mtp", "": "draft"}


def source(launch: Launch, written: Any, what: str) -> Json:
    """`model`, and where the text holds them `revision` and `path`."""
    text = str(written)
    if UNSET in text:
        raise from_the_shell(launch.line, what, text)
    if not text.startswith(("/", ".", "~")) and text.count("/") < 2:
        return {"model": text}
    if snapshot := _SNAPSHOT.search(text):
        found = {
            "model": snapshot[1].replace("--", "/"),
            "revision": snapshot[2],
            "path": snapshot[3],
        }
        return {key: value for key, value in found.items() if value not in (None, "main")}
    if place := launch.on_volume(text):
        return {"model": place}
    message = f"{what} is a folder on the author's machine; write its Hub repository in its place"
    raise Refusal("host-path", launch.line, message)


def model(launch: Launch, arguments: Arguments) -> Json:
    written = arguments.take("model", "model_path")
    if written is None and arguments.strays:
        written = arguments.strays.pop(0)
    if written is None or arguments.strays:
        message = (
            "the command has a word that belongs to no flag"
            if written
            else "the command names no model"
        )
        raise Refusal("damaged", launch.line, message)
    revision = arguments.take("revision")
    return source(launch, written, "the model") | ({"revision": str(revision)} if revision else {})


def adapters(launch: Launch, arguments: Arguments, base: Json) -> list[Json]:
    found = []
    for entry in listed(arguments.take("lora_modules", "lora_paths")):
        if isinstance(entry, dict):
            name, path = (
                entry.get("name") or entry.get("lora_name"),
                entry.get("path") or entry.get("lora_path"),
            )
        else:
            name, _, path = str(entry).rpartition("=")
        place = source(launch, path, "an adapter")
        if "path" in place and all(
            place.get(key) == base.get(key) for key in ("model", "revision")
        ):
            place = {"path": place["path"]}
        found.append({"name": name or path, **place})
    return found


def speculation(launch: Launch, arguments: Arguments) -> Json:
    read = _vllm if launch.engine == "vllm" else _sglang
    method, tokens, draft, options = read(launch, arguments)
    if method is None:
        return {}
    revision = options.pop("revision", None)
    found = {"method": method, "tokens": tokens}
    found |= source(launch, draft, "the draft model") if draft else {}
    found |= {"revision": revision} if revision else {}
    return {
        key: value
        for key, value in (found | {"options": options or None}).items()
        if value is not None
    }


def _vllm(launch: Launch, arguments: Arguments) -> tuple[str | None, Any, Any, Json]:
    config = arguments.take_keys("speculative_config")
    method = config.pop("method", None) or arguments.take("spec_method")
    draft = config.pop("model", None) or arguments.take("spec_model")
    tokens = config.pop("num_speculative_tokens", None) or arguments.take("spec_tokens")
    if draft in ("ngram", "[ngram]"):
        method, draft = "ngram", None
    if method is None and (draft or tokens):
        name = str(draft or "mtp").lower()
        method = next(guess for sign, guess in _BY_DRAFT_NAME.items() if sign in name)
        launch.notes.append(
            f"The speculation names no method; took {method}, from the draft's name."
        )
    if config.get("rejection_sample_method") == "synthetic":
        config = {
            k: v for k, v in config.items() if not k.startswith(("synthetic_", "rejection_sample"))
        }
        launch.notes.append("Left out simulated acceptance, which makes answers wrong.")
    return (
        method and ENGINES["vllm"].neutral_method(str(method), bool(draft)),
        tokens,
        draft,
        config,
    )


def _sglang(launch: Launch, arguments: Arguments) -> tuple[str | None, Any, Any, Json]:
    if (algorithm := arguments.take("speculative_algorithm")) is None:
        return None, None, None, {}
    draft = arguments.take("speculative_draft_model_path")
    method = ENGINES["sglang"].neutral_method(str(algorithm), bool(draft))
    if method in ("dflash", "ngram"):
        block = arguments.take("speculative_num_draft_tokens", "speculative_dflash_block_size")
        tokens = block - 1 if isinstance(block, int) else None
    else:
        tokens = arguments.take(
            "speculative_dspark_block_size" if method == "dspark" else "speculative_num_steps"
        )
        block = arguments.peek("speculative_num_draft_tokens")
        tokens = tokens or (block - 1 if isinstance(block, int) else None)
    options = {"revision": arguments.take("speculative_draft_model_revision")}
    if method == "ngram" and arguments.peek("speculative_ngram_max_bfs_breadth") is None:
        options["ngram-max-bfs-breadth"] = False  # the author ran SGLang's tree, not our chain
    return method, tokens, draft, options
