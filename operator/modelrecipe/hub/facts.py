"""What the preflight knows of one commit of a repository."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from modelrecipe.api.base import Json, Stored
from modelrecipe.api.reasons import Reason

DEFAULT_REVISION = "main"


@dataclass(frozen=True, order=True)
class Ref:
    repo: str
    revision: str

    @property
    def is_commit(self) -> bool:
        return re.fullmatch(r"[0-9a-f]{40}", self.revision) is not None

    def __str__(self) -> str:
        return f"{self.repo}@{self.revision}"


class AdapterFacts(Stored):
    size: int | None = None
    rank: int | None = None
    modules: list[str] | None = None


class Facts(Stored):
    """Small enough to store with a revision. None means that it could not be had."""

    commit: str
    size: int | None = None
    """Bytes to download for the model."""
    weights: int | None = None
    """Bytes that the engine loads."""
    loadable: bool = True
    config: Json
    quantization: str | None = None
    fp8_kv: bool = False
    mtp: bool | None = None
    adapters: dict[str, AdapterFacts]
    """By folder; the repository's root is the empty string."""


@dataclass(frozen=True)
class Problem:
    reason: Reason
    message: str
    fix: str


Answer = Facts | Problem


def trimmed(config: Json) -> Json:
    """A config without its long tables, which the preflight does not read."""

    def is_small(value: Any) -> bool:
        if isinstance(value, list):
            return len(value) <= 512 and all(is_small(item) for item in value)
        return not isinstance(value, dict) and len(str(value)) <= 512

    kept = {key: value for key, value in list(config.items())[:256] if is_small(value)}
    for key in ("text_config", "rope_scaling", "rope_parameters"):
        if isinstance(config.get(key), dict):
            kept[key] = trimmed(config[key])
    return kept


def quantization_of(config: Json, modelopt: Json) -> tuple[str | None, bool]:
    """The weights' narrowest format, and whether the checkpoint asks for an FP8 KV cache."""
    declared = config.get("quantization_config") or modelopt.get("quantization") or {}
    method = str(declared.get("quant_method", "")).lower()
    layers = declared.get("quantized_layers", {}).values()
    algorithms = " ".join(str(entry.get("quant_algo")) for entry in (declared, *layers))
    names = f"{method} {algorithms} {declared.get('format')}".lower()
    known = next((q for q in ("nvfp4", "mxfp4", "fp8", "awq", "gptq") if q in names), None)
    fp8_kv = declared.get("kv_cache_quant_algo") == "FP8" or bool(declared.get("kv_cache_scheme"))
    return known or method or None, fp8_kv


def has_mtp(tensors: Iterable[str], config: Json) -> bool:
    """Named so, or stored as the layer after the last."""
    layers = (config.get("text_config") or config).get("num_hidden_layers")
    extra_layer = rf"^model\.(language_model\.)?layers\.{re.escape(str(layers))}\."
    pattern = re.compile(rf"(^|[._])(mtp|nextn)|{extra_layer}")
    return any(pattern.search(name) for name in tensors)
