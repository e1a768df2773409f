"""SGLang."""

from collections.abc import Iterator
from typing import ClassVar

from modelrecipe.api.findings import Finding, Path, error, error_if, warning
from modelrecipe.api.reasons import Reason
from modelrecipe.api.recipe import ENGINE_PORT
from modelrecipe.api.validation import nearest
from modelrecipe.engines import signatures
from modelrecipe.engines.base import (
    GROUP_PORT,
    LEADER,
    METHODS,
    RANK,
    Drafting,
    Engine,
    Flag,
    Memory,
    Metrics,
    Parallel,
    Setup,
    Values,
    number,
    serving_path,
)

_SPECULATION: Path = ("speculation",)
_STATE_SLOTS = {"no_buffer": 3, "extra_buffer_lazy": 4}
_TEXT_ONLY_ARCHITECTURES = ("Gemma4", "KimiK3")
_IN_BLOCKS = ("dflash", "dspark")
_TREE_BACKENDS = ("flashinfer", "fa3", "triton")


class SGLang(Engine):
    name = "sglang"
    images: ClassVar = {
        "nvidia": "lmsysorg/sglang:v{}",
        "intel": "lmsysorg/sglang:v{}-xpu",
        "amd": "lmsysorg/sglang:v{}-rocm720-mi30x",
        "cpu": "lmsysorg/sglang:v{}-xeon",
    }
    serving_flags: ClassVar = {
        "context_length": "--context-length",
        "max_sequences": "--max-running-requests",
        "max_batch_tokens": "--chunked-prefill-size",
        "tensor_parallel": "--tp-size",
        "memory_fraction": "--mem-fraction-static",
        "kv_cache_dtype": "--kv-cache-dtype",
        "reasoning_parser": "--reasoning-parser",
        "tool_call_parser": "--tool-call-parser",
        "chat_template": "--chat-template",
        "trust_remote_code": "--trust-remote-code",
    }
    reserved: ClassVar = {
        "--revision": "revision",
        "--nnodes": "nodes",
        "--node-rank": "nodes",
        "--api-key": "apiKeySecret",
        "--admin-api-key": "apiKeySecret",
        "--speculative-algorithm": "speculation.method",
        "--speculative-draft-model-path": "speculation.model",
    }
    method_names: ClassVar = {
        "mtp": "EAGLE",  # with no draft path, EAGLE means the checkpoint's own MTP head
        "eagle3": "EAGLE3",
        "draft": "STANDALONE",
        "dflash": "DFLASH",
        "dspark": "DSPARK",
        "ngram": "NGRAM",
    }
    long_context_variable = "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN"
    launch: ClassVar = {
        "key_flag": "--api-key",
        "model_info": "/model_info",
        "token_capacity": r"max_total_num_tokens=(\d+)",
        "fewer_sequences": r"max_running_requests (?:was reduced from|is capped to).*",
    }
    metrics = Metrics(
        generated="sglang:generation_tokens_total",
        running="sglang:num_running_reqs",
        queued="sglang:num_queue_reqs",
        kv_use="sglang:token_usage",
        prompted="sglang:prompt_tokens_total",
        cached="sglang:cached_tokens_total",
        drafts="sglang:spec_verify_calls_total",
        accept_length="sglang:spec_accept_length",
        accept_rate="sglang:spec_accept_rate",
    )
    signatures = (
        *signatures.FIRST,
        (
            r"No accelerator \(CUDA",
            Reason.NO_GPU_VISIBLE,
            "Check pod.runtimeClassName and the node's device plugin",
        ),
        ("The memory capacity is unbalanced", Reason.GPU_IN_USE, "Free the node's GPUs"),
        (
            "Loaded weights leave no GPU memory for the KV cache|Not enough GPU memory for hybrid"
            "|state cache is too small to serve any requests",
            Reason.DOES_NOT_FIT,
            "Raise serving.memoryFraction or serving.tensorParallel",
        ),
        (
            "LoRA is only compatible with|requires setting --speculative-draft-model-path",
            Reason.UNSUPPORTED_BY_ENGINE,
            "Change speculation.method or speculation.model",
        ),
        *signatures.LAST,
    )

    def command(self, setup: Setup) -> list[str]:
        # The module works in every version, but 1.0 warns of it.
        if setup.release.version and not setup.release.before(1, 0):
            return ["sglang", "serve"]
        return ["python3", "-m", "sglang.launch_server"]

    def flags(self, setup: Setup) -> Iterator[Flag]:
        yield Flag("--model-path", setup.folder, ("model",), "operator")
        # SGLang lists one name, and answers to any that has no colon.
        yield Flag("--served-model-name", setup.names[0], ("servedNames",), "operator")
        yield Flag("--host", "0.0.0.0", ("frontend",), "operator")
        yield Flag("--port", ENGINE_PORT, ("frontend",), "operator")
        yield from self._serving(setup)
        if (caching := setup.serving.prefix_caching) is not None:
            yield Flag(
                "--disable-radix-cache", not caching, serving_path("prefix_caching"), "field"
            )
        if setup.serving.text_only and self._has_text_only(setup):
            yield Flag("--language-model-only", True, serving_path("text_only"), "field")
        if setup.gpu.vendor == "cpu":
            yield Flag("--device", "cpu")
        if setup.gpu.vendor == "intel":
            yield Flag("--device", "xpu")
            yield Flag("--attention-backend", "intel_xpu")
        if setup.drafting:
            yield from self._drafting(setup.drafting)
        if setup.adapters:
            paths = [f"{name}={folder}" for name, folder in setup.adapters.items()]
            yield Flag("--enable-lora", True)
            yield Flag("--lora-paths", paths, ("adapters",), "field")
            slots = "--max-device-loras"
            slots = slots if slots in setup.release.options else "--max-loras-per-batch"
            yield Flag(slots, min(len(paths) + 1, 8))  # the base model takes one
        yield Flag("--enable-metrics", True)
        if setup.release.version and not setup.release.before(0, 5, 16):
            yield Flag("--uvicorn-access-log-exclude-prefixes", ["/health", "/metrics"])

    def _has_text_only(self, setup: Setup) -> bool:
        known = (setup.architecture or "").startswith(_TEXT_ONLY_ARCHITECTURES)
        return known and "--language-model-only" in setup.release.options

    def neutral_method(self, method: str, has_draft: bool) -> str:
        is_eagle = has_draft and method.lower() == "eagle"
        return "eagle" if is_eagle else super().neutral_method(method, has_draft)

    def _drafting(self, drafting: Drafting) -> Iterator[Flag]:
        def typed(name: str, value: object, field: str) -> Flag:
            return Flag(f"--speculative-{name}", value, (*_SPECULATION, field), "field")

        method, tokens = drafting.method, drafting.tokens
        yield typed("algorithm", self.method_names.get(method, method.upper()), "method")
        if drafting.folder:
            yield typed("draft-model-path", drafting.folder, "model")
        # SGLang's count of draft tokens includes the one that the model itself adds.
        if method in _IN_BLOCKS and not drafting.is_depth_stated:
            pass  # the draft model knows its own block size
        elif method == "dspark":
            yield typed("dspark-block-size", tokens, "tokens")
        elif method in ("dflash", "ngram"):
            yield typed("num-draft-tokens", tokens + 1, "tokens")
        else:
            yield typed("num-steps", tokens, "tokens")
            yield Flag("--speculative-eagle-topk", 1)
            yield Flag("--speculative-num-draft-tokens", tokens + 1)
        if method == "ngram":
            yield Flag("--speculative-ngram-max-bfs-breadth", 1)  # a chain, as the other methods
        for key, value in drafting.options.items():
            yield Flag(f"--speculative-{key}", value, (*_SPECULATION, "options", key), "args")

    def group_arguments(self, nodes: int, is_leader: bool) -> list[str]:
        address = f"{LEADER}:{GROUP_PORT}"
        return ["--nnodes", str(nodes), "--node-rank", RANK, "--dist-init-addr", address]

    def environment(self, setup: Setup) -> dict[str, str]:
        if not (setup.drafting and setup.drafting.simulated_length):
            return {}
        return {
            "SGLANG_SIMULATE_ACC_LEN": str(setup.drafting.simulated_length),
            "SGLANG_SIMULATE_ACC_METHOD": "match-expected",
            # The default emits a token that decodes to no text, so clients can time nothing.
            "SGLANG_SIMULATE_ACC_TOKEN_MODE": "real-draft-token",
        }

    def refusals(self, setup: Setup, values: Values) -> Iterator[Finding]:
        if any(":" in name for name in setup.names):
            yield error(
                Reason.UNSUPPORTED_BY_ENGINE,
                ("servedNames",),
                "sglang reads what follows a colon as an adapter",
                "Use names without one",
            )
        if setup.serving.text_only and not self._has_text_only(setup):
            yield warning(
                Reason.UNSUPPORTED_BY_ENGINE,
                serving_path("text_only"),
                f"{setup.release} cannot leave this model's vision tower out, so it loads",
                "Remove the field, or use vllm",
            )
        template = setup.serving.chat_template or ""
        if template.startswith("/") and not template.endswith((".jinja", ".json")):
            yield error(
                Reason.INVALID_CHAT_TEMPLATE,
                serving_path("chat_template"),
                "sglang reads a template as Jinja only if its name ends in .jinja",
                "Rename the file",
            )
        workers = number(values, "tokenizer_worker_num")
        if setup.has_api_key and workers > 1 and setup.release.before(0, 5, 17):
            yield error(
                Reason.UNSUPPORTED_BY_ENGINE,
                ("args", "tokenizer-worker-num"),
                f"{setup.release} refuses an API key with several tokenizer workers",
                "Remove the flag",
            )
        if setup.drafting:
            yield from self._drafting_refusals(setup, setup.drafting.method, values)

    def _drafting_refusals(self, setup: Setup, method: str, values: Values) -> Iterator[Finding]:
        release, where = setup.release, (*_SPECULATION, "method")
        if method not in (*METHODS, "eagle"):
            yield warning(
                Reason.INVALID_VALUE,
                where,
                f"{method} is no method that {release} is known to have",
                f"Did you mean {nearest(method, METHODS) or 'mtp'}",
            )
        old, block = release.before(0, 5, 17), method in _IN_BLOCKS
        lora, backend = values.get("enable_lora"), values.get("attention_backend")
        paged = number(values, "page_size") > 1 and backend not in (None, *_TREE_BACKENDS)
        refused = {
            "with adapters; that needs 0.5.19": (
                lora and method != "ngram" and release.before(0, 5, 19)
            ),
            "with adapters": lora and (method == "draft" or values.get("speculative_adaptive")),
            "on this GPU; it needs CUDA": old and block and setup.gpu.vendor != "nvidia",
            "with pipeline parallelism": old and block and number(values, "pp_size") > 1,
            "with DP attention": (
                old and method in ("dflash", "draft") and values.get("enable_dp_attention")
            ),
            "with extra_buffer_lazy": (
                old and values.get("mamba_radix_cache_strategy") == "extra_buffer_lazy"
            ),
            f"with a top-k above 1 on {backend}": (
                number(values, "speculative_eagle_topk") > 1 and (backend == "trtllm_mha" or paged)
            ),
        }
        for circumstance in (text for text, holds in refused.items() if holds):
            yield error_if(
                release.version is not None,
                Reason.UNSUPPORTED_BY_ENGINE,
                where,
                f"{release} refuses {method} {circumstance}",
                "Change one of the two, or set speculation.tokens to 0",
            )

    def parallel(self, values: Values) -> Parallel:
        tensor, pipeline, data = (number(values, f"{kind}_size") for kind in ("tp", "pp", "dp"))
        attention_groups = number(values, "attn_dp_size")
        if values.get("enable_dp_attention"):
            attention_groups, data = data, 1
        shards = tensor * pipeline
        return Parallel(tensor, pipeline, shards * data, shards, max(1, tensor // attention_groups))

    def memory(self, setup: Setup, values: Values) -> Memory:
        slots = _STATE_SLOTS.get(str(values.get("mamba_radix_cache_strategy")), 5)
        drafts = setup.drafting.tokens + 1 if setup.drafting else 0
        return Memory(
            # Its own default is computed; it keeps at least 10 GiB of a large card free.
            default_fraction=max(0.88, 1 - 10240 / (setup.gpu.memory_mib or 1)),
            overhead=0,
            state_slots=(1 if values.get("disable_radix_cache") else slots) + drafts,
            adapter_slots=number(values, "max_device_loras", number(values, "max_loras_per_batch")),
            shortens_context=setup.serving.context_length is None,
        )

    def adapter_model(self, served: str, adapter: str) -> str:
        return f"{served}:{adapter}"
