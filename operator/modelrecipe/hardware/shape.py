"""How much memory a model's sequences and adapters take, from its config.json."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from modelrecipe.api.base import Json

_LAYER_KINDS = {
    **dict.fromkeys(("full_attention", "attention", "*"), "full"),
    "sliding_attention": "sliding",
    **dict.fromkeys(("linear_attention", "mamba", "M"), "recurrent"),
    **dict.fromkeys(("moe", "mlp", "E", "-"), "stateless"),
}
_KIND_KEYS = ("layer_types", "hybrid_override_pattern", "layers_block_type")
_STATE_TYPE_KEYS = ("mamba_ssm_dtype", "mamba_ssm_cache_dtype")
# Keys of architectures whose caches this arithmetic does not cover.
_UNCOVERED = (
    "index_topk",
    "compress_ratios",
    "num_kv_shared_layers",
    "attention_chunk_size",
    "linear_attn_config",
    "attn_layer_period",
    "hybrid_layer_pattern",
    "attn_type_list",
    "sliding_window_pattern",
    "is_encoder_decoder",
)
_LARGEST_SIZE = 2**32


def text_config(config: Json) -> Json:
    inner = config.get("text_config")
    return inner if isinstance(inner, dict) else config


def _is_size(value: object) -> bool:
    """Anyone can publish a config, so only its whole numbers go into arithmetic."""
    return isinstance(value, int) and 0 <= value <= _LARGEST_SIZE


def _sizes(config: Json) -> Json:
    return {key: value for key, value in text_config(config).items() if _is_size(value)}


def setting(config: Json, key: str) -> int | None:
    """A whole number from the language model's part of a config."""
    value = text_config(config).get(key)
    return value if value and _is_size(value) else None


def mtp_layers(config: Json) -> int:
    keys = ("mtp_num_hidden_layers", "num_nextn_predict_layers")
    return max(setting(config, key) or 0 for key in keys)


@dataclass(frozen=True)
class Shape:
    """Bytes on one GPU."""

    per_token: int
    per_mtp_token: int
    per_window_token: int
    window: int
    state_slot: int

    def sequence(self, tokens: int, *, mtp: bool, slots: int) -> int:
        growing = self.per_token + (self.per_mtp_token if mtp else 0)
        windowed = self.per_window_token * min(tokens, self.window)
        return growing * tokens + windowed + self.state_slot * slots


def shape_of(config: Json, *, tensor_parallel: int = 1, kv_bytes: float = 2) -> Shape | None:
    """None where the architecture is not understood."""
    whole = text_config(config)
    if any(whole.get(key) for key in _UNCOVERED):
        return None
    text = _sizes(config) | {key: whole.get(key) for key in (*_KIND_KEYS, *_STATE_TYPE_KEYS)}
    try:
        return _shape(text, mtp_layers(config), tensor_parallel, kv_bytes)
    except (KeyError, TypeError, ZeroDivisionError):
        return None


def _shape(text: Json, mtp: int, parallel: int, kv_bytes: float) -> Shape:
    window = text.get("sliding_window") if text.get("use_sliding_window", True) else None
    kinds = next(filter(None, map(text.get, _KIND_KEYS)), None)
    layers = Counter(_LAYER_KINDS[kind] for kind in kinds or ())
    if not kinds:
        count = text["num_hidden_layers"]
        full = 0 if window else count // text.get("full_attention_interval", 1)
        layers = Counter({"full": full, "sliding" if window else "recurrent": count - full})

    def per_layer(heads: int, size: int) -> int:
        return int(2 * max(1, heads // parallel) * size * kv_bytes)

    heads = text.get("num_key_value_heads") or text["num_attention_heads"]
    size = _head_size(text)
    if text.get("kv_lora_rank"):
        full_layer = int((text["kv_lora_rank"] + text["qk_rope_head_dim"]) * kv_bytes)
    else:
        full_layer = per_layer(
            text.get("num_global_key_value_heads") or heads, text.get("global_head_dim") or size
        )
    return Shape(
        per_token=layers["full"] * full_layer,
        per_mtp_token=mtp * full_layer,
        per_window_token=layers["sliding"] * per_layer(heads, size),
        window=int(window or 0),
        state_slot=layers["recurrent"] and layers["recurrent"] * _state(text) // parallel,
    )


def _head_size(text: Json) -> int:
    return int(text.get("head_dim") or text["hidden_size"] // text["num_attention_heads"])


def _state(text: Json) -> int:
    """One recurrent layer's state: gated delta net, or Mamba 2."""
    if "linear_num_value_heads" in text:
        values = text["linear_num_value_heads"] * text["linear_value_head_dim"]
        keys = text["linear_num_key_heads"] * text["linear_key_head_dim"]
        ssm = values * text["linear_key_head_dim"]
        conv = (2 * keys + values) * (text["linear_conv_kernel_dim"] - 1)
    else:
        values = text["mamba_num_heads"] * text["mamba_head_dim"]
        ssm = values * text["ssm_state_size"]
        conv = (values + 2 * text["n_groups"] * text["ssm_state_size"]) * (text["conv_kernel"] - 1)
    wide = "float32" in map(text.get, _STATE_TYPE_KEYS)
    return int(ssm * (4 if wide else 2) + conv * 2)


def adapter_slot(config: Json, rank: int, modules: Iterable[str]) -> int | None:
    """Bytes of one LoRA slot, which engines allocate at the largest rank."""
    text = _sizes(config)
    try:
        hidden, size = text["hidden_size"], _head_size(text)
        query = hidden + text["num_attention_heads"] * size
        key = hidden + (text.get("num_key_value_heads") or text["num_attention_heads"]) * size
        experts = text.get("num_experts") or text.get("n_routed_experts")
        mlp = (experts or 1) * (
            hidden + text["moe_intermediate_size" if experts else "intermediate_size"]
        )
        widths = {"q_proj": query, "o_proj": query, "k_proj": key, "v_proj": key}
        widths |= dict.fromkeys(("gate_proj", "up_proj", "down_proj"), mlp)
        width = sum(widths.get(module, 0) for module in set(modules))
        return int(text["num_hidden_layers"] * rank * width * 2) or None
    except (KeyError, TypeError, ZeroDivisionError):
        return None
