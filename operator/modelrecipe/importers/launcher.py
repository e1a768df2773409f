"""Launcher recipes: spark-vllm-docker's version 1 and sparkrun's version 2."""

import json
import re
from collections.abc import Iterator
from typing import Any

from modelrecipe.api.base import Json
from modelrecipe.api.yaml_reader import Document
from modelrecipe.engines.catalogue import Release
from modelrecipe.importers import command, shell
from modelrecipe.importers.launch import SPARK, Choices, Launch, Refusal

MAX_EXPANDED = 2**20

_RUNTIMES = dict.fromkeys(("vllm", "vllm-distributed", "vllm-ray", "eugr-vllm"), "vllm")
_RUNTIMES["sglang"] = "sglang"
_IMAGES = {
    **dict.fromkeys(("vllm-node", "vllm-node-tf5"), "eugr/spark-vllm:latest"),
    **dict.fromkeys(("sparkrun-eugr-vllm", "sparkrun-eugr-vllm-tf5"), "eugr/spark-vllm:latest"),
    "vllm-node-b12x": "eugr/spark-vllm-b12x:latest",
}
_STOCK_BUILDS = {"--tf5", "--pre-tf", "--pre-transformers", "--exp-b12x", "--experimental-b12x"}
_NOT_CARRIED = {
    "mods": "They patch the container; if the engine needs one, build it into the image",
    **dict.fromkeys(("pre_exec", "post_exec", "post_commands"), "Hooks are never run"),
    "executor_config": "These are Docker's settings; see `pod` if you need one",
    "overrides": "Only the base settings were read; add targets for the other cases",
}
_BRACES = re.compile(r"\{\{|\{([^{}]*)\}|\}\}")

# Without a command, sparkrun turns these defaults into SGLang's flags and ignores the others.
_SGLANG_KEYS = [
    "port",
    "host",
    "served_model_name",
    "dtype",
    "quantization",
    "kv_cache_dtype",
    "api_key",
    "attention_backend",
    "load_format",
    "reasoning_parser",
    "tool_call_parser",
    "trust_remote_code",
    "tokenizer_path",
    "revision",
    "max_total_tokens",
    "speculative_algorithm",
    "speculative_draft_model_path",
    "speculative_num_steps",
    "speculative_eagle_topk",
    "speculative_num_draft_tokens",
    "speculative_dspark_block_size",
    "cuda_graph_max_bs",
    "moe_runner_backend",
    "mamba_ssm_dtype",
    "enable_torch_compile",
    "disable_radix_cache",
]
_RENAMED = {
    "vllm": {
        f"{kind}_parallel": f"{kind}-parallel-size" for kind in ("tensor", "pipeline", "data")
    },
    "sglang": {
        "tensor_parallel": "tp-size",
        "pipeline_parallel": "pp-size",
        "expert_parallel": "ep-size",
        "gpu_memory_utilization": "mem-fraction-static",
        "max_model_len": "context-length",
        "max_num_seqs": "max-running-requests",
        "chunked_prefill": "chunked-prefill-size",
        "speculative_draft_model": "speculative-draft-model-path",
    },
}
_NEGATED = ("enable_prefix_caching", "enable_chunked_prefill", "async_scheduling")


def matches(data: Any) -> bool:
    keys = data.keys() if isinstance(data, dict) else set()
    is_recipe = bool(keys & {"command", "container", "defaults", "runtime"})
    return (is_recipe and isinstance(data.get("model", ""), str) and "model" in keys) or (
        "recipe_version" in keys
    )


def _substitute(template: str, values: Json, line: int, depth: int = 0) -> str:
    """sparkrun's rule, which reads both styles of braces."""
    escapes, size = "{{" in template, 0

    def replace(match: re.Match[str]) -> str:
        nonlocal size
        if match[1] is None:
            return match[0][0] if escapes else match[0]
        if values.get(match[1]) is None:
            if re.fullmatch(r"[A-Za-z_]\w*", match[1]) and not template.endswith(
                "$", 0, match.start()
            ):
                at = line + (0 if depth else template.count("\n", 0, match.start()))
                raise Refusal("damaged", at, f"nothing in defaults fills {match[0][:60]}")
            return match[0]
        if depth > 4 or size > MAX_EXPANDED:
            raise Refusal("damaged", line, "the defaults refer to each other without end")
        value = values[match[1]]
        text = (
            json.dumps(value)
            if isinstance(value, dict)
            else _substitute(str(value), values, line, depth + 1)
        )
        size += len(text) + 64
        return text

    return _BRACES.sub(replace, template)


def _from_defaults(engine: str, model: str, defaults: Json, notes: list[str]) -> Iterator[str]:
    yield from [model] if engine == "vllm" else ["--model-path", model]
    newest = Release(engine, None).options
    ignored = []
    for key, value in defaults.items():
        flag = _RENAMED[engine].get(key, key.replace("_", "-"))
        known = key in _SGLANG_KEYS if engine == "sglang" else f"--{flag}" in newest
        if not (known or key in _RENAMED[engine]):
            ignored.append(key)
        elif isinstance(value, bool):
            yield from [f"--{flag}"] if value else [f"--no-{flag}"] if key in _NEGATED else []
        elif key == "served_model_name":
            yield from [f"--{flag}", *str(value).split()]
        elif value is not None:
            yield f"--{flag}={json.dumps(value) if isinstance(value, dict | list) else value}"
    if ignored:
        notes.append(f"Left out defaults that the launcher ignores too: {', '.join(ignored)}.")


def _mapping(data: Json, key: str, document: Document) -> Json:
    if not isinstance(value := data.get(key) or {}, dict):
        raise Refusal("damaged", document.line((key,)), f"{key} is not a map")
    return value


def _refuse_what_cannot_run(data: Json, document: Document) -> None:
    runtime = str(data.get("runtime") or "vllm")
    if runtime not in _RUNTIMES:
        message = f"the runtime {runtime[:40]} is neither vLLM nor SGLang"
        raise Refusal("runtime", document.line(("runtime",)), message)
    if data.get("include"):
        message = "the recipe includes another; paste that one's settings into it"
        raise Refusal("damaged", document.line(("include",)), message)
    if not data.get("command") and (
        str(data.get("recipe_version")) == "1" or not data.get("model")
    ):
        message = "the recipe has no command; the text looks cut off"
        raise Refusal("damaged", max(document.lines.values()), message)


def _command(data: Json, document: Document) -> Launch:
    defaults, model = _mapping(data, "defaults", document), str(data.get("model"))
    if not data.get("command"):
        engine, notes = _RUNTIMES[data.get("runtime") or "vllm"], list[str]()
        words = list(_from_defaults(engine, model, defaults, notes))
        return Launch(engine, words, document.line(("model",)), notes=notes)
    line = document.line(("command",)) + ("\n" in str(data["command"]))
    values = {"model": model, "model_revision": data.get("model_revision")} | defaults
    text = _substitute(str(data["command"]), values, line)
    variables = {
        name: str(v) for name, v in _mapping(data, "env", document).items() if "$" not in str(v)
    }
    try:
        launch = command.find(text, line, "refuse", variables)
    except Refusal as refusal:
        if refusal.why == "unknown":
            raise Refusal("runtime", line, "the command starts neither vLLM nor SGLang") from None
        raise
    if (names := defaults.get("served_model_name")) and not re.search("served.model.name", text):
        launch.words += ["--served-model-name", *str(names).split()]
    return launch


def _choose_image(launch: Launch, data: Json) -> None:
    written = str(data.get("container") or "")
    builds = data.get("build_args")
    launch.image = _IMAGES.get(written.removesuffix(":latest"), written or None)
    is_custom = isinstance(builds, list) and not _STOCK_BUILDS.issuperset(map(str, builds))
    is_published = "/" in written
    launch.needs_local_image = (
        bool(written) and not is_published and (is_custom or launch.image == written)
    )
    if written and launch.image != written and not is_custom:
        launch.notes.append(
            f"Replaced the local image {written} with its published build, {launch.image}."
            " That tag moves nightly: pin a dated one."
        )


def read(document: Document, choices: Choices) -> list[Launch]:
    data = document.data
    _refuse_what_cannot_run(data, document)
    launch = _command(data, document)
    declared = _mapping(data, "env", document).items()
    launch.env = {
        name: shell.expand(str("" if v is None else v), {}) for name, v in declared
    } | launch.env
    launch.name, launch.gpus = str(data.get("name") or "") or None, [SPARK]
    launch.worker |= {"revision": str(data["model_revision"])} if data.get("model_revision") else {}
    least = data.get("min_nodes")
    is_cluster = data.get("cluster_only") is True or data.get("mode") == "cluster"
    launch.nodes = max(least if isinstance(least, int) else 1, 2 if is_cluster else 1)
    _choose_image(launch, data)
    if data.get("solo_only") is True and str(data.get("recipe_version")) == "1":
        launch.words += ["--tensor-parallel-size", "1"]  # as that launcher does on one machine
    for key, advice in _NOT_CARRIED.items():
        if value := data.get(key):
            listed = (
                f" ({', '.join(map(str, value))})"
                if key == "mods" and isinstance(value, list)
                else ""
            )
            launch.notes.append(f"Left out {key}{listed}. {advice}.")
    if choices.gpu and choices.gpu.upper() != SPARK:
        launch.notes.append(
            "The memory fraction and the image were chosen for a DGX Spark: review both."
        )
    return [launch]
