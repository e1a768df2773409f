"""Checks of a worker's settings against its checkpoint."""

import re
from collections.abc import Iterator

from modelrecipe.api.base import Json
from modelrecipe.api.findings import Finding, error, error_if, warning
from modelrecipe.api.reasons import Reason
from modelrecipe.engines.base import Drafting, Parallel, Setup, Values
from modelrecipe.hardware.quantization import support
from modelrecipe.hardware.shape import mtp_layers, setting, text_config
from modelrecipe.hub.facts import Facts
from modelrecipe.resolve.sources import Sources

_NEED_A_DRAFT = ("eagle", "eagle3", "dflash", "draft")
_SPECULATION = ("speculation",)


def token_count(value: object) -> int | None:
    """A length as engines take it: 8192, 8k (thousands) or 8K (1024s)."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([kKmM]?)", str(value))
    units = {"": 1, "k": 1000, "K": 1024, "m": 10**6, "M": 2**20}
    return int(float(match[1]) * units[match[2]]) if match else None


def context_limit(config: Json) -> int | None:
    return setting(config, "max_position_embeddings") or setting(config, "n_positions")


def context_findings(
    config: Json, context: int | None, values: Values, override: str, variables: Json
) -> Iterator[Finding]:
    limit = context_limit(config)
    changed = override in variables or values.keys() & {"hf_overrides", "json_model_override_args"}
    if context and limit and context > limit and not changed:
        text = text_config(config)
        rope = text.get("rope_scaling") or text.get("rope_parameters")
        is_scaled = isinstance(rope, dict) and "factor" in rope
        yield error_if(
            not is_scaled and "model_max_length" not in text,  # either can stretch the limit
            Reason.CONTEXT_TOO_LONG,
            ("serving", "contextLength"),
            f"{context} tokens are more than the model's {limit}",
            f"Lower it, or set env.{override} to 1",
        )


def parallel_findings(config: Json, parallel: Parallel, gpu_count: int | None) -> Iterator[Finding]:
    if gpu_count and gpu_count != parallel.gpus:
        yield error_if(
            gpu_count < parallel.gpus,
            Reason.PARALLEL_SIZE,
            ("gpuCount",),
            f"the parallel sizes use {parallel.gpus} GPUs, and a replica has {gpu_count}",
            "Remove gpuCount, or set serving.tensorParallel to match",
        )
    heads, kv_heads = (setting(config, f"num_{kind}_heads") for kind in ("attention", "key_value"))

    def divides(size: int) -> bool:
        return not (heads or size) % size and not (kv_heads and kv_heads % size and size % kv_heads)

    if not divides(parallel.attention):
        sizes = ", ".join(str(size) for size in range(1, 17) if divides(size))
        yield error(
            Reason.PARALLEL_SIZE,
            ("serving", "tensorParallel"),
            f"{parallel.attention} does not divide {heads} attention heads"
            f" with {kv_heads or heads} KV heads",
            f"Use one of {sizes}",
        )


def quantization_findings(facts: Facts, setup: Setup) -> Iterator[Finding]:
    kind, gpu = facts.quantization, setup.gpu
    level = support(gpu, kind or "")
    if level == "unsupported":
        message = f"{gpu.name} cannot run {kind} weights"
        fix = "Name a checkpoint in another format"
        yield error(Reason.QUANTIZATION_UNSUPPORTED, ("model",), message, fix)
    elif level == "emulated":
        message = f"{gpu.name} has no {kind} arithmetic: this saves memory but not time"
        fix = "A checkpoint in the GPU's own format is faster"
        yield warning(Reason.QUANTIZATION_EMULATED, ("model",), message, fix)


def unloaded_adapters(sources: Sources) -> Iterator[Finding]:
    model = sources.model
    loaded = {source.folder for source in sources.adapters.values() if source.model == model.model}
    folders = [f for f in (model.facts.adapters if model.facts else ()) if f and f not in loaded]
    if folders:
        yield warning(
            Reason.ADAPTERS_NOT_LOADED,
            ("model",),
            f"{model.model} holds adapters that are not loaded: {', '.join(folders[:10])}",
            "List them under adapters, unless you want the bare base model",
        )


def speculation_findings(drafting: Drafting, sources: Sources, engine: str) -> Iterator[Finding]:
    method, facts = drafting.method, sources.model.facts
    where = (*_SPECULATION, "model")
    if sources.draft:
        if method == "ngram":
            yield error(Reason.DRAFT_MODEL, where, "ngram uses no draft model", "Remove it")
        elif facts and sources.draft.facts and engine == "vllm":
            yield from _draft_findings(drafting, facts.config, sources.draft.facts.config)
    elif method in _NEED_A_DRAFT or (
        method == "dspark" and facts and not setting(facts.config, "dspark_block_size")
    ):
        message = f"{method} needs a draft model"
        yield error(Reason.DRAFT_MODEL, where, message, "Set speculation.model")
    elif facts and method == "mtp":
        yield from _mtp_findings(drafting, facts, sources.model.model, engine)


def _mtp_findings(drafting: Drafting, facts: Facts, model: str, engine: str) -> Iterator[Finding]:
    if not facts.mtp:
        yield error_if(
            facts.mtp is False,
            Reason.NO_MTP_TENSORS,
            (*_SPECULATION, "method"),
            f"{model} has no MTP tensors"
            if facts.mtp is False
            else f"the tensor names of {model} could not be read, so MTP is unchecked",
            "Name a checkpoint that kept them, or set speculation.tokens to 0",
        )
    layers = mtp_layers(facts.config)
    if engine == "vllm" and 1 < layers < drafting.tokens and drafting.tokens % layers:
        yield error(
            Reason.UNSUPPORTED_BY_ENGINE,
            (*_SPECULATION, "tokens"),
            f"vllm refuses a depth of {drafting.tokens} for {layers} MTP layers",
            f"Use at most {layers}, or a multiple",
        )


def _draft_findings(drafting: Drafting, config: Json, draft: Json) -> Iterator[Finding]:
    sizes = {setting(config, "vocab_size"), setting(draft, "vocab_size")} - {None}
    if drafting.method == "draft" and len(sizes) > 1:
        yield error(
            Reason.DRAFT_MODEL,
            (*_SPECULATION, "model"),
            "its vocabulary differs in size from the model's",
            "Name a draft of the same family",
        )
    block = setting(draft, "dspark_block_size")
    if drafting.method == "dspark" and block and drafting.tokens < block:
        yield warning(
            Reason.UNSUPPORTED_BY_ENGINE,
            (*_SPECULATION, "tokens"),
            f"vllm 0.27.1 refuses fewer tokens than the draft's block of {block}",
            f"Use at least {block}",
        )
