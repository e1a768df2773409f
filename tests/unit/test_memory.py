"""The memory arithmetic, against vectors worked out from real configs."""

import json

import pytest

from modelrecipe.api.base import GIB
from modelrecipe.hardware.shape import adapter_slot, shape_of
from modelrecipe.hub.facts import quantization_of, trimmed
from modelrecipe.resolve import fit
from modelrecipe.resolve.flags import Command
from standin import models
from unit.support import SHARED, needs_shared_data, settings

MIB = 2**20
QWEN_STATE, NEMOTRON_STATE = 64389120, 49082368

# Bytes a token, with MTP, fixed bytes a sequence, and the KV bytes at a context length.
VECTORS = {
    "meta-llama--Meta-Llama-3.1-8B": (131072, 131072, 0, 131072, 16 * GIB),
    "Qwen--Qwen3-30B-A3B-FP8": (98304, 98304, 0, 1, 98304),
    "Qwen--Qwen3.5-35B-A3B": (20480, 22528, QWEN_STATE, 262144, 5 * GIB),
    "nvidia--Qwen3.6-35B-A3B-NVFP4": (20480, 22528, QWEN_STATE, 262144, 5 * GIB),
    "nvidia--NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": (6144, 6144, NEMOTRON_STATE, 262144, 1.5 * GIB),
    "nvidia--NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4": (
        6144,
        7168,
        NEMOTRON_STATE,
        2**20,
        6 * GIB,
    ),
    "deepseek-ai--DeepSeek-V3": (70272, 71424, 0, 163840, 70272 * 163840),
    "openai--gpt-oss-120b": (36864, 36864, 4718592, 131072, 4.5 * GIB),
    "google--gemma-4-26B-A4B": (20480, 20480, 209715200, 262144, 5 * GIB),
}
# The same shapes, written out here so that the vectors hold without the public files.
OWN = {
    "meta-llama--Meta-Llama-3.1-8B": models.LLAMA,
    "Qwen--Qwen3-30B-A3B-FP8": models.LLAMA | {"num_hidden_layers": 48, "num_key_value_heads": 4},
    "Qwen--Qwen3.5-35B-A3B": models.QWEN,
    "nvidia--NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4": models.NEMOTRON,
    "deepseek-ai--DeepSeek-V3": models.LLAMA
    | {
        "num_hidden_layers": 61,
        "kv_lora_rank": 512,
        "qk_rope_head_dim": 64,
        "num_nextn_predict_layers": 1,
    },
    "openai--gpt-oss-120b": models.LLAMA
    | {
        "head_dim": 64,
        "sliding_window": 128,
        "layer_types": ["sliding_attention", "full_attention"] * 18,
    },
    "google--gemma-4-26B-A4B": models.LLAMA
    | {"layer_types": ["sliding_attention"] * 25 + ["full_attention"] * 5, "sliding_window": 1024}
    | {"head_dim": 256, "global_head_dim": 512, "num_global_key_value_heads": 2},
}


def public(name):
    return json.loads((SHARED / f"model-configs/{name}.json").read_text())


def assert_vector(config, name):
    per_token, with_mtp, fixed, tokens, size = VECTORS[name]
    shape = shape_of(trimmed(config))
    assert (shape.per_token, shape.per_token + shape.per_mtp_token) == (per_token, with_mtp)
    assert shape.sequence(tokens, mtp=False, slots=1) == size + fixed
    assert shape_of(config, kv_bytes=1).per_token == per_token // 2


@pytest.mark.parametrize("name", OWN)
def test_vectors(name):
    assert_vector(OWN[name], name)


@needs_shared_data
@pytest.mark.parametrize("name", VECTORS)
def test_vectors_from_the_public_configs(name):
    assert_vector(public(name), name)


@needs_shared_data
def test_quantization_is_read_from_the_config_not_the_name():
    assert quantization_of(public("nvidia--Qwen3.6-35B-A3B-NVFP4"), {})[0] == "nvfp4"
    assert quantization_of(public("openai--gpt-oss-120b"), {})[0] == "mxfp4"
    assert quantization_of(public("Qwen--Qwen3-30B-A3B-FP8"), {})[0] == "fp8"


def test_modelopt_may_keep_its_facts_in_a_second_file():
    second = {"quantization": {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8"}}
    assert quantization_of({}, second) == ("nvfp4", True)


@pytest.mark.parametrize(
    ("name", "sizes", "per_token"),
    [
        ("Qwen--Qwen3-30B-A3B-FP8", (4, 8), 24576),
        ("Qwen--Qwen3.5-35B-A3B", (2, 4), 10240),
        ("deepseek-ai--DeepSeek-V3", (1, 8), 70272),
    ],
)
def test_kv_heads_are_replicated_beyond_their_count(name, sizes, per_token):
    assert {shape_of(OWN[name], tensor_parallel=size).per_token for size in sizes} == {per_token}


def estimate(gpu, **spec):
    qwen = settings(gpu, models.facts(models.QWEN, 72e9), speculation={"tokens": 3}, **spec)
    command = Command(qwen.engine, qwen.setup.release)
    command.add(qwen.engine.flags(qwen.setup))
    return fit.estimate(qwen.engine, qwen.setup, command.values, qwen.sources)


@pytest.mark.parametrize(
    ("gpu", "pool", "tokens"),
    [
        ("B200", 96744294809, 3928555),
        ("H200", 59384370790, 2270177),
        ("RTX-PRO-6000", 16082795724, 348055),
    ],
)
def test_pools(gpu, pool, tokens):
    found = estimate(gpu, serving={"prefixCaching": False})
    assert 32 * found.sequence(0) == 8241807360
    assert found.pool(0.9) == pool
    assert (pool - 32 * found.sequence(0)) // (found.sequence(1) - found.sequence(0)) == tokens


def test_an_l40s_has_no_pool_and_sglang_holds_nine_states():
    assert estimate("L40S").pool(0.9) < 0
    assert round(32 * estimate("B200", engine="sglang").sequence(0) / GIB, 2) == 17.27


def test_adapter_slots():
    attention = ["q_proj", "k_proj", "v_proj", "o_proj"]
    assert adapter_slot(models.LLAMA, 16, attention + models.EXPERTS) == 80 * MIB
    assert adapter_slot(models.QWEN, 16, models.EXPERTS) == 2516582400


@pytest.mark.parametrize(
    "config", [{}, {"index_topk": 2048} | models.LLAMA, models.LLAMA | {"layer_types": ["new"]}]
)
def test_what_is_not_understood_is_unknown(config):
    assert shape_of(config) is None


def test_sglangs_own_name_for_mtp_is_mtp():
    spec = {
        "engine": "sglang",
        "facts": models.facts(models.QWEN),
        "speculation": {"method": "EAGLE"},
    }
    assert settings(**spec).setup.drafting.method == "mtp"
