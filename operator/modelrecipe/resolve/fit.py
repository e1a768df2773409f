"""Whether the weights and one full sequence fit the GPU."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from modelrecipe.api.base import readable
from modelrecipe.api.findings import Finding, error_if, warning
from modelrecipe.api.reasons import Reason
from modelrecipe.engines.base import Engine, Memory, Setup, Values, number
from modelrecipe.hardware.shape import Shape, adapter_slot, shape_of
from modelrecipe.resolve.checkpoint import context_limit, token_count
from modelrecipe.resolve.sources import Sources

SAFE_UNIFIED_SHARE = 0.8
UNINFORMED_UNIFIED_SHARE = 0.5

_FRACTION = ("serving", "memoryFraction")
# With one of these flags a GPU holds other amounts than the checkpoint's facts say.
_BEYOND_THE_ARITHMETIC = {
    "config",
    "cpu_offload_gb",
    "dcp_size",
    "decode_context_parallel_size",
    "hf_overrides",
    "json_model_override_args",
    "kv_cache_memory_bytes",
    "offload_group_size",
}
# Vision and MTP weights are in the files, and may go unloaded.
_UNLOADED_SHARE = 0.05


@dataclass(frozen=True)
class Fit:
    """Bytes on one GPU."""

    total: int
    weights: int
    adapters: int
    host_adapters: int
    """The engine's copies of all adapters in ordinary memory."""
    memory: Memory
    shape: Shape | None
    context: int
    mtp: bool
    stages: int
    is_exact: bool

    def sequence(self, tokens: int) -> int:
        if self.shape is None:
            return 0
        whole = self.shape.sequence(tokens, mtp=self.mtp, slots=self.memory.state_slots)
        return whole // self.stages

    def pool(self, fraction: float) -> int:
        """What is left for sequences."""
        return int(self.total * fraction) - self.weights - self.adapters - self.memory.overhead

    def longest(self, fraction: float) -> int:
        low, high = 0, self.context
        while low < high:
            middle = (low + high + 1) // 2
            fits = self.sequence(middle) <= self.pool(fraction)
            low, high = (middle, high) if fits else (low, middle - 1)
        return low

    def share_for(self, sequences: int) -> float:
        needed = sequences * self.sequence(self.context) - self.pool(0)
        return math.ceil(100 * needed / self.total) / 100


def estimate(engine: Engine, setup: Setup, values: Values, sources: Sources) -> Fit | None:
    facts = sources.model.facts
    if not (facts and facts.weights and setup.gpu.memory_mib):
        return None
    parallel, memory = engine.parallel(values), engine.memory(setup, values)
    draft = sources.draft.facts.weights if sources.draft and sources.draft.facts else 0
    kv_type = str(values.get("kv_cache_dtype", "auto"))
    narrow = "8" in kv_type or (kv_type == "auto" and facts.fp8_kv)
    kv_bytes = 1 if narrow else 2 if kv_type in ("auto", "bf16", "bfloat16", "float16") else 0.375
    adapters = [source.adapter for source in sources.adapters.values() if source.adapter]
    modules = [module for adapter in adapters for module in adapter.modules or ()]
    largest = max((adapter.size or 0 for adapter in adapters), default=0)
    rank = number(values, "max_lora_rank", setup.adapter_rank or 0)
    # An adapter that names the experts' projections may still touch only the shared expert.
    slot = max(largest, min(adapter_slot(facts.config, rank, modules) or 0, 8 * largest))
    asked = token_count(engine.serving_value(setup.release, values, "context_length"))
    requantized = bool(values.get("quantization")) and not facts.quantization
    narrowed = "32" in str(facts.config.get("dtype") or facts.config.get("torch_dtype"))
    return Fit(
        total=setup.gpu.memory_mib * 2**20,
        weights=(facts.weights + (draft or 0)) // parallel.weight_shards,
        adapters=slot * memory.adapter_slots // parallel.weight_shards,
        host_adapters=sum(adapter.size or 0 for adapter in adapters),
        memory=memory,
        shape=shape_of(facts.config, tensor_parallel=parallel.attention, kv_bytes=kv_bytes),
        context=asked or context_limit(facts.config) or 0,
        mtp=setup.drafting is not None and setup.drafting.method == "mtp",
        stages=parallel.pipeline,
        is_exact=not (requantized or narrowed or values.keys() & _BEYOND_THE_ARITHMETIC),
    )


def unified_share(fit: Fit | None) -> float:
    """Room for four full sequences where that is safe, and for one in any case."""
    if fit is None:
        return UNINFORMED_UNIFIED_SHARE
    safe = math.floor(100 * (SAFE_UNIFIED_SHARE - fit.host_adapters / fit.total)) / 100
    roomy = round(fit.share_for(4) + 0.1, 2)
    return min(0.9, max(round(fit.share_for(1) + 0.01, 2), min(roomy, safe)))


def fit_findings(fit: Fit, gpu: str, fraction: float, sequences: int | None) -> Iterator[Finding]:
    if fit.shape is None:
        message = "this architecture's KV cache is not known, so only the weights were counted"
        yield warning(
            Reason.UNKNOWN_ARCHITECTURE, ("model",), message, "The engine's start will tell"
        )
    pool, sequence = fit.pool(fraction), fit.sequence(fit.context)
    if sequence <= pool:
        room = pool // max(1, fit.sequence(1024))
        if sequences and room < sequences:
            message = f"{gpu} has room for about {room} short sequences, not {sequences}"
            fix = "The others will queue"
            yield warning(Reason.TIGHT_FIT, ("serving", "maxSequences"), message, fix)
        return
    terms = {
        "weights": fit.weights,
        "adapters": fit.adapters,
        f"one sequence of {fit.context} tokens": sequence,
        "activations (assumed)": fit.memory.overhead,
    }
    arithmetic = " + ".join(f"{what} {readable(size)}" for what, size in terms.items() if size)
    message = (
        f"{arithmetic} = {readable(sum(terms.values()))} a GPU, but {fraction:.2f} of {gpu}'s"
        f" {readable(fit.total)} is {readable(fit.total * fraction)}"
    )
    # The activations are an assumption, so they alone never refuse a recipe.
    least = fit.sequence(1) if fit.memory.shortens_context else sequence
    sure = fit.is_exact and least > pool + max(fit.memory.overhead, _UNLOADED_SHARE * fit.weights)
    field = ("serving", "contextLength") if fit.longest(fraction) >= 1024 else ("model",)
    code = Reason.DOES_NOT_FIT if sure else Reason.TIGHT_FIT
    yield error_if(sure, code, field, message, _what_would_fit(fit, fraction))


def _what_would_fit(fit: Fit, fraction: float) -> str:
    ways = []
    if longest := fit.longest(fraction) // 1024 * 1024:
        ways.append(f"serving.contextLength {longest}")
    if (share := fit.share_for(1)) <= 0.95:
        ways.append(f"serving.memoryFraction {share:.2f}")
    shared = fit.weights + fit.adapters
    room = fit.pool(fraction) + shared - fit.sequence(fit.context)
    if room > 0:
        ways.append(f"{2 ** math.ceil(math.log2(shared / room))} times the serving.tensorParallel")
    return (
        f"It would fit with {' or '.join(ways)}" if ways else "Use a larger GPU or a smaller model"
    )


def unified_findings(fit: Fit | None, gpu: str, fraction: float) -> Iterator[Finding]:
    copies = fit.host_adapters / fit.total if fit else 0
    if fraction + copies > SAFE_UNIFIED_SHARE:
        beside = f", and its copies of the adapters {copies:.2f} more" if copies else ""
        yield error_if(
            fraction + copies >= 1,
            Reason.HIGH_MEMORY_SHARE,
            _FRACTION,
            f"{gpu} shares its memory with the system; the engine takes {fraction:.2f}{beside}",
            f"Above {SAFE_UNIFIED_SHARE} the machine can freeze: lower it, or run nothing else",
        )
