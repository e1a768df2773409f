"""vLLM."""

from collections.abc import Iterator
from typing import ClassVar

from modelrecipe.api.base import GIB, Json, seconds
from modelrecipe.api.findings import Finding, error, error_if, warning
from modelrecipe.api.reasons import Reason
from modelrecipe.api.recipe import ENGINE_PORT, LONGEST_STARTUP
from modelrecipe.api.validation import nearest
from modelrecipe.engines import signatures
from modelrecipe.engines.base import (
    DRAIN_SECONDS,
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

_OWN_METHODS = ("eagle", "suffix", "ngram_gpu")
_OPTIONS = ("speculation", "options")
_TYPED_KEYS = {"method": "method", "model": "model", "num_speculative_tokens": "tokens"}


class VLLM(Engine):
    name = "vllm"
    images: ClassVar = {
        "nvidia": "vllm/vllm-openai:v{}",
        "intel": "vllm/vllm-openai-xpu:v{}",
        "amd": "vllm/vllm-openai-rocm:v{}",
        "cpu": "vllm/vllm-openai-cpu:v{}",
    }
    serving_flags: ClassVar = {
        "context_length": "--max-model-len",
        "max_sequences": "--max-num-seqs",
        "max_batch_tokens": "--max-num-batched-tokens",
        "tensor_parallel": "--tensor-parallel-size",
        "memory_fraction": "--gpu-memory-utilization",
        "kv_cache_dtype": "--kv-cache-dtype",
        "reasoning_parser": "--reasoning-parser",
        "tool_call_parser": "--tool-call-parser",
        "chat_template": "--chat-template",
        "text_only": "--language-model-only",
        "trust_remote_code": "--trust-remote-code",
    }
    reserved: ClassVar = {
        "--model": "model",
        "--revision": "revision",
        **dict.fromkeys(("--nnodes", "--node-rank", "--master-addr", "--headless"), "nodes"),
        "--api-key": "apiKeySecret",
        "--hf-token": "tokenSecret",
        "--speculative-config": "speculation",
        "--spec-method": "speculation.method",
        "--spec-model": "speculation.model",
        "--spec-tokens": "speculation.tokens",
    }
    method_names: ClassVar = {"draft": "draft_model"}
    long_context_variable = "VLLM_ALLOW_LONG_MAX_MODEL_LEN"
    launch: ClassVar = {"key_variable": "VLLM_API_KEY"}
    metrics = Metrics(
        generated="vllm:generation_tokens_total",
        running="vllm:num_requests_running",
        queued="vllm:num_requests_waiting",
        kv_use="vllm:kv_cache_usage_perc",
        prompted="vllm:prefix_cache_queries_total",
        cached="vllm:prefix_cache_hits_total",
        drafts="vllm:spec_decode_num_drafts_total",
        drafted="vllm:spec_decode_num_draft_tokens_total",
        accepted="vllm:spec_decode_num_accepted_tokens_total",
        accepted_by_position="vllm:spec_decode_num_accepted_tokens_per_pos_total",
    )
    signatures = (
        *signatures.FIRST,
        (
            "invalid tool call parser:|Reasoning parser '.*' not found",
            Reason.INVALID_VALUE,
            "Correct serving.toolCallParser or serving.reasoningParser",
        ),
        (
            "Failed to infer device type|is larger than the number of available GPUs",
            Reason.NO_GPU_VISIBLE,
            "Check pod.runtimeClassName, gpuCount and the node's device plugin",
        ),
        (
            "on startup is less than desired GPU memory utilization",
            Reason.GPU_IN_USE,
            "Free the GPU, or lower serving.memoryFraction",
        ),
        (
            "No available memory for the cache blocks"
            "|KV cache is needed, which is larger than the available KV cache memory"
            "|exceeds available Mamba cache blocks",
            Reason.DOES_NOT_FIT,
            signatures.SMALLER,
        ),
        (
            "In Mamba cache align mode, block_size",
            Reason.INVALID_VALUE,
            "Raise serving.maxBatchTokens",
        ),
        (
            "must be divisible by tensor parallel size",
            Reason.PARALLEL_SIZE,
            "Change serving.tensorParallel",
        ),
        (
            "(?:Unsupported|Unknown) speculative method|must be divisible by n_predict",
            Reason.UNSUPPORTED_BY_ENGINE,
            "Change speculation.method or speculation.tokens",
        ),
        ("appears to be a URI", Reason.INVALID_VALUE, "Remove VLLM_PORT from env"),
        (
            "Timed out waiting for engine core processes to start",
            Reason.STARTUP_TIMEOUT,
            "Raise env.VLLM_ENGINE_READY_TIMEOUT_S",
        ),
        *signatures.LAST,
    )

    def command(self, setup: Setup) -> list[str]:
        return ["vllm", "serve", setup.folder]

    def flags(self, setup: Setup) -> Iterator[Flag]:
        yield Flag("--served-model-name", setup.names, ("servedNames",), "operator")
        yield Flag("--host", "0.0.0.0", ("frontend",), "operator")
        yield Flag("--port", ENGINE_PORT, ("frontend",), "operator")
        yield from self._serving(setup)
        serving = setup.serving
        if serving.prefix_caching is not None:
            prefix = "--" if serving.prefix_caching else "--no-"
            path = serving_path("prefix_caching")
            yield Flag(f"{prefix}enable-prefix-caching", True, path, "field")
        if serving.tool_call_parser:
            yield Flag("--enable-auto-tool-choice", True)
        if setup.is_hybrid:
            # The default of 1024 can exceed the blocks of recurrent state, which stops the start.
            yield Flag("--max-num-seqs", 128)
        if setup.drafting:
            config = self._speculative_config(setup.drafting)
            yield Flag("--speculative-config", config, ("speculation",), "field")
        if setup.adapters:
            yield from self._adapters(setup)
        if setup.has_api_key:
            yield Flag("--middleware", "launcher.guard.Guard", ("apiKeySecret",), "operator")
        if not setup.release.before(0, 18):
            yield Flag("--shutdown-timeout", DRAIN_SECONDS)  # the default aborts running requests
        if setup.release.version and not setup.release.before(0, 23):
            yield Flag("--disable-access-log-for-endpoints", "/health,/metrics")

    def _speculative_config(self, drafting: Drafting) -> Json:
        config: Json = {"method": self.method_names.get(drafting.method, drafting.method)}
        if drafting.folder:
            config["model"] = drafting.folder
        if drafting.simulated_length:
            config["rejection_sample_method"] = "synthetic"
            config["synthetic_acceptance_length"] = drafting.simulated_length
        return config | {"num_speculative_tokens": drafting.tokens} | drafting.options

    def _adapters(self, setup: Setup) -> Iterator[Flag]:
        modules = [f"{name}={folder}" for name, folder in setup.adapters.items()]
        yield Flag("--enable-lora", True)
        yield Flag("--lora-modules", modules, ("adapters",), "field")
        yield Flag("--max-loras", min(len(modules), 8))
        if rank := setup.adapter_rank:
            ranks = sorted(map(int, setup.release.options["--max-lora-rank"].choices))
            rounded = next((allowed for allowed in ranks if allowed >= rank), rank)
            yield Flag("--max-lora-rank", rounded, ("adapters",))

    def group_arguments(self, nodes: int, is_leader: bool) -> list[str]:
        joining = ["--nnodes", str(nodes), "--node-rank", RANK, "--master-addr", LEADER]
        return joining if is_leader else [*joining, "--headless"]

    def environment(self, setup: Setup) -> dict[str, str]:
        variables = {
            "VLLM_NO_USAGE_STATS": "1",
            "VLLM_ENGINE_READY_TIMEOUT_S": str(seconds(LONGEST_STARTUP)),
        }
        if setup.gpu.vendor == "intel":
            variables["VLLM_WORKER_MULTIPROC_METHOD"] = "spawn"
        return variables

    def refusals(self, setup: Setup, values: Values) -> Iterator[Finding]:
        if values.get("enable_auto_tool_choice") and not values.get("tool_call_parser"):
            yield error(
                Reason.UNSUPPORTED_BY_ENGINE,
                ("args",),
                "vllm refuses enable-auto-tool-choice without a tool parser",
                "Set serving.toolCallParser",
            )
        batch, sequences = (
            number(values, d, 0) for d in ("max_num_batched_tokens", "max_num_seqs")
        )
        if 0 < batch < sequences:
            yield error(
                Reason.UNSUPPORTED_BY_ENGINE,
                serving_path("max_batch_tokens"),
                f"vllm refuses {batch} tokens a batch for {sequences} sequences",
                "Raise it, or lower serving.maxSequences",
            )
        if values.get("mamba_cache_mode") == "all" and "Qwen3_5" in (setup.architecture or ""):
            yield error(
                Reason.UNSUPPORTED_BY_ENGINE,
                ("args", "mamba-cache-mode"),
                "vllm refuses the mode `all` for this model",
                "Leave the flag out",
            )
        if setup.drafting:
            yield from self._drafting_refusals(setup, setup.drafting)

    def _drafting_refusals(self, setup: Setup, drafting: Drafting) -> Iterator[Finding]:
        release, where = setup.release, ("speculation", "method")
        listed = release.options["--spec-method"].choices
        if drafting.method == "dspark" and release.before(0, 26, 0):
            yield error_if(
                release.catalogued,
                Reason.UNSUPPORTED_BY_ENGINE,
                where,
                f"{release} has no DSpark",
                "Set engineVersion to 0.26.0 or later",
            )
        elif drafting.method not in (*METHODS, *_OWN_METHODS, *listed):
            yield error_if(
                release.catalogued and bool(listed),
                Reason.INVALID_VALUE,
                where,
                f"{drafting.method} is no method that {release} is known to have",
                f"Did you mean {nearest(drafting.method, (*METHODS, *listed)) or 'mtp'}",
            )
        for key in drafting.options.keys() & _TYPED_KEYS:
            typed = f"speculation.{_TYPED_KEYS[key]}"
            yield error(Reason.FLAG_CONFLICT, (*_OPTIONS, key), f"{typed} sets this", "Remove it")
        if "tensor_parallel_size" in drafting.options:
            yield error(
                Reason.UNSUPPORTED_BY_ENGINE,
                (*_OPTIONS, "tensor_parallel_size"),
                "vllm refuses this key",
                "Use draft_tensor_parallel_size",
            )
        if drafting.options.get("rejection_sample_method") == "synthetic":
            yield error(
                Reason.SIMULATED_ACCEPTANCE,
                (*_OPTIONS, "rejection_sample_method"),
                "simulated acceptance makes the engine's answers wrong",
                "Remove it from a recipe that serves",
            )
        if drafting.options.get("rejection_sample_method") == "fly":
            yield warning(
                Reason.SIMULATED_ACCEPTANCE,
                (*_OPTIONS, "rejection_sample_method"),
                "this method accepts drafts that the model would not have written",
                "Remove it unless lossy answers are fine",
            )

    def parallel(self, values: Values) -> Parallel:
        tensor, pipeline, data = (
            number(values, f"{kind}_parallel_size") for kind in ("tensor", "pipeline", "data")
        )
        # Data-parallel ranks of a mixture of experts share its experts, so this is a lower bound.
        gpus = tensor * pipeline * data * number(values, "prefill_context_parallel_size")
        return Parallel(tensor, pipeline, gpus, weight_shards=gpus, attention=tensor)

    def memory(self, setup: Setup, values: Values) -> Memory:
        caching = values.get("enable_prefix_caching", not setup.release.before(0, 28))
        tokens = setup.drafting.tokens if setup.drafting else 0
        return Memory(
            default_fraction=0.92 if setup.release.before(0, 34) else 0.98,
            overhead=4 * GIB,
            state_slots=(2 if caching else 1) + tokens,
            adapter_slots=number(values, "max_loras"),
            shortens_context=str(values.get("max_model_len")) in ("auto", "-1"),
        )

    def adapter_model(self, served: str, adapter: str) -> str:
        return adapter
