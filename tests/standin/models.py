"""Made-up checkpoints with the shapes of real models, and a few bytes of weights."""

import hashlib
import json
import random
from pathlib import Path

from modelrecipe.hub.facts import AdapterFacts, Facts, Ref

LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "vocab_size": 128256,
}
QWEN = {
    "architectures": ["Qwen3_5MoeForConditionalGeneration"],
    "model_type": "qwen3_5_moe",
    "text_config": {
        "hidden_size": 2048,
        "head_dim": 256,
        "num_hidden_layers": 40,
        "layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 10,
        "num_attention_heads": 16,
        "num_key_value_heads": 2,
        "linear_conv_kernel_dim": 4,
        "linear_key_head_dim": 128,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 32,
        "linear_value_head_dim": 128,
        "mamba_ssm_dtype": "float32",
        "num_experts": 256,
        "moe_intermediate_size": 512,
        "mtp_num_hidden_layers": 1,
        "max_position_embeddings": 262144,
        "vocab_size": 248320,
    },
}
NEMOTRON = {
    "architectures": ["NemotronHForCausalLM"],
    "model_type": "nemotron_h",
    "hidden_size": 2688,
    "head_dim": 128,
    "num_hidden_layers": 52,
    "layers_block_type": ["mamba", "moe"] * 23 + ["attention"] * 6,
    "num_attention_heads": 32,
    "num_key_value_heads": 2,
    "mamba_num_heads": 64,
    "mamba_head_dim": 64,
    "ssm_state_size": 128,
    "n_groups": 8,
    "conv_kernel": 4,
    "mamba_ssm_cache_dtype": "float32",
    "num_nextn_predict_layers": 1,
    "max_position_embeddings": 1048576,
}
EXPERTS = ["gate_proj", "up_proj", "down_proj"]
LIGHTNING = "nvidia/NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4"
MACARON = "mindlab-research/Macaron-V1-Tall"
INT8 = "nameistoken/Qwen3.6-35B-A3B-Quark-W8A8-INT8"
INT8_COMMIT = "cced56592e8c8935f8220836b4baa04dfd389118"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
LORAS = [f"loras/L{number}" for number in range(4)]

# Repository: config, quantization and roughly the real bytes of weights.
CATALOGUE = {
    "nvidia/Qwen3.6-35B-A3B-NVFP4": (QWEN, "nvfp4", 23e9),
    "Qwen/Qwen3.6-35B-A3B-FP8": (QWEN, "fp8", 37.5e9),
    LIGHTNING: (NEMOTRON, "nvfp4", 21.5e9),
    f"{LIGHTNING}-DSpark": (LLAMA, None, 1e9),
    MACARON: (QWEN, None, 72e9),
    INT8: (QWEN, "quark", 38e9),
    "abhinand/Qwen3.6-35B-A3B-int4-AutoRound": (QWEN, "auto-round", 20.5e9),
    SMOLLM2: (LLAMA, None, 0.27e9),
}


def facts(config=LLAMA, weights=16e9, **more):
    known = {"commit": "c" * 40, "size": int(weights), "weights": int(weights), "adapters": {}}
    return Facts(**known | {"config": config, "mtp": config is not LLAMA} | more)


def catalogue_facts():
    adapters = dict.fromkeys(LORAS, AdapterFacts(size=int(7.4e9), rank=64, modules=EXPERTS))
    return {
        Ref(repo, INT8_COMMIT if repo == INT8 else "main"): facts(
            config, weights, quantization=kind, adapters=adapters if repo == MACARON else {}
        )
        for repo, (config, kind, weights) in CATALOGUE.items()
    }


def safetensors(names, size=4096, seed=0):
    each = size // len(names)
    header = {
        name: {"dtype": "U8", "shape": [each], "data_offsets": [at * each, (at + 1) * each]}
        for at, name in enumerate(names)
    }
    encoded, total = json.dumps(header).encode(), each * len(names)
    block = random.Random(seed).randbytes(min(total, 2**20))
    return (
        len(encoded).to_bytes(8, "little") + encoded + (block * (total // len(block) + 1))[:total]
    )


def checkpoint(
    config=LLAMA, *, mtp=False, shards=2, size=4096, seed=0, adapters=(), quantization=None
):
    """A repository's files. Its config names the shards' hashes, for the stand-in engine."""
    tensors = {shard_name(n, shards): [f"model.layers.{n}.weight"] for n in range(shards)}
    tensors[shard_name(0, shards)] += ["mtp.fc.weight"] if mtp else []
    files = {name: safetensors(keys, size, f"{seed} {name}") for name, keys in tensors.items()}
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    declared = {"quantization_config": {"quant_method": quantization}} if quantization else {}
    documents = {
        "config.json": config | declared | {"standin_sha256": hashes},
        "model.safetensors.index.json": {
            "weight_map": {key: name for name, keys in tensors.items() for key in keys}
        },
        "tokenizer.json": {"version": "1.0"},
    }
    for folder in adapters:
        documents[f"{folder}/adapter_config.json"] = {"r": 64, "target_modules": EXPERTS}
        files[f"{folder}/adapter_model.safetensors"] = safetensors(["lora"], seed=folder)
    return files | {name: json.dumps(content).encode() for name, content in documents.items()}


def smollm2():
    import huggingface_hub

    wanted = ["*.json", "*.txt", "*.safetensors"]
    folder = huggingface_hub.snapshot_download(SMOLLM2, allow_patterns=wanted)
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def shard_name(number, shards=2):
    return f"model-{number + 1:05}-of-{shards:05}.safetensors"


def publish_catalogue(mirror):
    for repo, (config, kind, _) in CATALOGUE.items():
        adapters = LORAS if repo == MACARON else ()
        files = checkpoint(config, mtp=config is not LLAMA, adapters=adapters, quantization=kind)
        mirror.publish(repo, files, **({"commit": INT8_COMMIT} if repo == INT8 else {}))
